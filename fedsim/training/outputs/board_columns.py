"""The columns of TensorBoard's HParams tab: their order, types and domains.

A log folder has one declaration, and TensorBoard hides the runs that fall outside it. So it only
ever widens. Without one, TensorBoard infers the columns from the runs.
"""

import collections
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
from tensorboard.plugins.hparams import api_pb2, metadata
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

from fedsim.base import files
from fedsim.training.outputs import board

_MOST_CHECKBOXES = 20


def are_declared(logdir: Path) -> bool:
    return bool(board.event_files(logdir))


def declare(
    logdir: Path,
    runs: Iterable[Mapping[str, Any]],
    metrics: Sequence[str] = (),
    intervals: Collection[str] = (),
) -> None:
    """Adds runs' hyperparameters. The numbers named in `intervals` may take any value between."""
    with files.writing(logdir), filelock.FileLock(logdir.parent / ".locks" / ".columns"):
        stored = board.read_file(logdir)
        before = stored[0].experiment if stored else api_pb2.Experiment()
        domains: dict[str, set[Any]] = collections.defaultdict(set)
        intervals = set(intervals)
        for info in before.hparam_infos:
            if info.HasField("domain_interval"):
                intervals.add(info.name)
                domains[info.name] = {
                    info.domain_interval.min_value,
                    info.domain_interval.max_value,
                }
            else:
                domains[info.name] = set(info.domain_discrete)
        for hparams in (*runs, *(() if stored else _runs_in(logdir))):
            for name, value in hparams.items():
                domains[name].add(value)
        domains["status"] |= {board.STARTED, *board.ENDINGS}
        # The tab starts with the first five of each kind ticked.
        columns = [_column(name, values, name in intervals) for name, values in domains.items()]
        columns.sort(key=lambda info: (not info.differs, info.name))
        tags = dict.fromkeys([*(info.name.tag for info in before.metric_infos), *metrics])
        after = api_pb2.Experiment(
            hparam_infos=columns, metric_infos=[{"name": {"tag": tag}} for tag in tags]
        )
        if after != before:
            data = HParamsPluginData(experiment=after)
            board.start_file(logdir, board.hparams_event({metadata.EXPERIMENT_TAG: data}))


def _runs_in(logdir: Path) -> Iterable[dict[str, Any]]:
    for folder in logdir.glob("*/"):
        if stored := board.read_file(folder):
            hparams = stored[0].session_start_info.hparams
            yield {name: getattr(v, v.WhichOneof("kind")) for name, v in hparams.items()}


def _column(name: str, values: set[Any], is_interval: bool) -> api_pb2.HParamInfo:
    info = api_pb2.HParamInfo(name=name)
    if any(isinstance(value, str) for value in values):
        info.type = api_pb2.DATA_TYPE_STRING
    elif all(isinstance(value, bool) for value in values):
        info.type = api_pb2.DATA_TYPE_BOOL
    else:
        info.type = api_pb2.DATA_TYPE_FLOAT64
    info.differs = len(values) > 1
    if info.type == api_pb2.DATA_TYPE_FLOAT64 and (is_interval or len(values) > _MOST_CHECKBOXES):
        info.domain_interval.min_value, info.domain_interval.max_value = min(values), max(values)
    else:
        info.domain_discrete.extend(sorted(values, key=lambda v: (isinstance(v, str), v)))
    return info
