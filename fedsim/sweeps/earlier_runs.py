"""Finds a grid's cells among the runs that its folder holds already."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

from fedsim.base import user_code
from fedsim.base.options import options_of
from fedsim.data.config import CorpusConfig
from fedsim.data.corpus import Corpus
from fedsim.sweeps.cells import Cell
from fedsim.training import resuming
from fedsim.training.config import RunConfig, hyperparameters
from fedsim.training.layout import Layout
from fedsim.training.outputs import checkpoints, recorder, results, status
from fedsim.training.outputs.status import Status

_HPARAMS = ".hparams.csv"


class EarlierRuns:
    """A cell is named for its axes, so with another axis the same run has another name."""

    def __init__(self, prefix: str, cells: Sequence[Cell]):
        root = cells[0].layout.root
        names = {path.name.removesuffix(_HPARAMS) for path in root.glob(f"*{_HPARAMS}")}
        self._unclaimed: dict[Any, list[tuple[Layout, dict[str, str]]]]
        self._unclaimed = collections.defaultdict(list)
        for name in sorted(names - {cell.layout.name for cell in cells}):
            if name.startswith(f"{prefix}-"):
                recorded = resuming.recorded_hparams(layout := Layout(root, name))
                self._unclaimed[_identity(recorded)].append((layout, recorded))

    def find(self, cell: Cell, config: RunConfig, corpus: Corpus) -> tuple[Cell, Status | None]:
        """Returns the cell under the name of its run, and how that ended if it is finished.

        It refuses a cell whose name holds another run.
        """
        digests = resuming.digests(config, corpus)
        expected = recorder.as_recorded(hyperparameters(config, corpus) | digests)
        if not cell.layout.existing():
            cell = self._adopted(cell, expected, digests)
        recorded = resuming.recorded_hparams(cell.layout)
        if _is_same(expected, recorded, ["total_rounds"]) and (ending := _ending(cell.layout)):
            return cell, ending
        resuming.starting_point(config, corpus, cell.layout)
        return cell, None

    def _adopted(self, cell: Cell, expected: dict[str, str], digests: dict[str, str]) -> Cell:
        candidates = self._unclaimed[_identity(expected)]
        options = options_of(RunConfig)
        told_apart_by = [name for name in cell.varied if not options[name].defines_run]
        for layout, recorded in candidates:
            is_done = _is_same(expected, recorded, ["total_rounds"]) and _ending(layout)
            # A default that is spelt out makes the same run, but not one that can be resumed.
            goes_on = not user_code.differing(digests, recorded) and (
                checkpoints.newest_round(layout.checkpoints) <= int(expected["total_rounds"])
            )
            if _is_same(expected, recorded, told_apart_by) and (is_done or goes_on):
                candidates.remove((layout, recorded))
                return cell.named(layout.name)
        return cell


def _identity(hparams: Mapping[str, str]) -> frozenset[tuple[str, str]]:
    """What decides a run's results. The corpus's digest stands for the options that divide it."""
    options = options_of(RunConfig)
    defaults = recorder.as_recorded({name: declared.default for name, declared in options.items()})
    deciding = {name for name in options if options[name].defines_run} - {*options_of(CorpusConfig)}
    deciding |= {"seed", "corpus_digest", "model_digest", "algorithm_digest"}
    return frozenset(
        (name, resuming.placeless(value))
        for name, value in hparams.items()
        if name in deciding and value != defaults.get(name)
    )


def _is_same(expected: dict[str, str], recorded: dict[str, str], also: list[str]) -> bool:
    more = {n: value for n, value in expected.items() if n in also or user_code.is_of_imports(n)}
    return _identity(expected) == _identity(recorded) and not user_code.differing(more, recorded)


def _ending(layout: Layout) -> Status | None:
    """A run whose results have been cut short is not finished: resuming it writes them again."""
    found = status.read(layout)
    if not found or not found.is_final:
        return None
    last_round = results.last_row(layout.results).get("round_num", -1)
    return found if last_round >= checkpoints.newest_round(layout.checkpoints) else None
