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
from fedsim.training.outputs import tensorboard_log
from fedsim.training.rows import Row

_MOST_CHECKBOXES = 20


def start_log(
    folder: Path, hparams: Mapping[str, object], rows: Sequence[Row] = ()
) -> tensorboard_log.TensorBoardLog:
    """Starts a run's log. If the tab's columns are declared, they widen so as not to hide it."""
    log = tensorboard_log.TensorBoardLog(folder, hparams, rows)
    if tensorboard_log.event_files(folder.parent):
        declare(folder.parent, [hparams])
    return log


def declare(
    logdir: Path,
    runs: Iterable[Mapping[str, Any]],
    metrics: Sequence[str] = (),
    intervals: Collection[str] = (),
) -> None:
    """Adds runs' hyperparameters. The numbers named in `intervals` may take any value between."""
    with files.writing(logdir), filelock.FileLock(logdir.parent / ".locks" / ".columns"):
        stored = tensorboard_log.read_file(logdir)
        if stored:
            before = stored.opening.experiment
        else:
            before = api_pb2.Experiment()
            runs = [*runs, *_runs_in(logdir)]
        tags = dict.fromkeys([*(info.name.tag for info in before.metric_infos), *metrics])
        after = api_pb2.Experiment(
            hparam_infos=_widened(before.hparam_infos, runs, intervals),
            metric_infos=[{"name": {"tag": tag}} for tag in tags],
        )
        if after != before:
            data = HParamsPluginData(experiment=after)
            event = tensorboard_log.hparams_event({metadata.EXPERIMENT_TAG: data})
            tensorboard_log.start_file(logdir, event)


def _widened(
    declared: Iterable[api_pb2.HParamInfo],
    runs: Iterable[Mapping[str, Any]],
    intervals: Collection[str],
) -> list[api_pb2.HParamInfo]:
    """Returns columns that admit all that the `declared` ones did, and these runs too."""
    domains: dict[str, set[Any]] = collections.defaultdict(set)
    intervals = set(intervals)
    for info in declared:
        if info.HasField("domain_interval"):
            intervals.add(info.name)
            domains[info.name] = {info.domain_interval.min_value, info.domain_interval.max_value}
        else:
            domains[info.name] = set(info.domain_discrete)
    for hparams in runs:
        for name, value in hparams.items():
            domains[name].add(value)
    domains["status"] |= {tensorboard_log.STARTED, *tensorboard_log.ENDINGS}
    columns = [_column(name, values, name in intervals) for name, values in domains.items()]
    # The tab starts with the first five ticked, so those that differ between runs come first.
    return sorted(columns, key=lambda info: (not info.differs, info.name))


def _runs_in(logdir: Path) -> Iterable[dict[str, Any]]:
    for folder in logdir.glob("*/"):
        if stored := tensorboard_log.read_file(folder):
            hparams = stored.opening.session_start_info.hparams
            yield {
                name: getattr(value, value.WhichOneof("kind")) for name, value in hparams.items()
            }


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
        info.domain_interval.min_value = min(values)
        info.domain_interval.max_value = max(values)
    else:
        info.domain_discrete.extend(
            sorted(values, key=lambda value: (isinstance(value, str), value))
        )
    return info
