"""Finds a grid's cells among the runs that its folder holds already."""

import collections
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fedsim.base import user_code
from fedsim.base.errors import InputError
from fedsim.base.options import options_of
from fedsim.clock.config import TABLE_OPTIONS
from fedsim.data.config import CorpusConfig
from fedsim.data.corpus import Corpus
from fedsim.sweeps.cells import Cell
from fedsim.sweeps.values import flag_of
from fedsim.training import resuming
from fedsim.training.config import RunConfig, hyperparameters
from fedsim.training.layout import Layout
from fedsim.training.outputs import checkpoints, hparams_file, results, status
from fedsim.training.outputs.status import Status

_HPARAMS_SUFFIX = ".hparams.csv"
_CODE_DIGESTS = {f"{name}_digest" for name, each in options_of(RunConfig).items() if each.or_code}

# The name and the recorded text of each hyperparameter that decides a run's results.
_Identity = frozenset[tuple[str, str]]


class _RecordedRun(NamedTuple):
    layout: Layout
    hparams: dict[str, str]


class EarlierRuns:
    """The runs in a grid's folder that begin with its name, but are named for none of its cells.

    A cell is named for its axes, so once an axis is added the same run has another name. The cell
    then takes the name of the run that exists, and is not trained again.
    """

    def __init__(self, prefix: str, cells: Sequence[Cell]):
        root = cells[0].layout.root
        paths = root.glob(f"*{_HPARAMS_SUFFIX}")
        names = {path.name.removesuffix(_HPARAMS_SUFFIX) for path in paths}
        self._unclaimed: dict[_Identity, list[_RecordedRun]] = collections.defaultdict(list)
        for name in sorted(names - {cell.layout.name for cell in cells}):
            if name.startswith(f"{prefix}-"):
                layout = Layout(root, name)
                recorded = hparams_file.read(layout)
                self._unclaimed[_identity(recorded)].append(_RecordedRun(layout, recorded))

    def find(
        self, cell: Cell, config: RunConfig, corpus: Corpus, overwrite: bool
    ) -> tuple[Cell, Status | None]:
        """Returns the cell under the name of its run, and how that ended if it is finished.

        A run that is to be overwritten does not count as finished.

        Raises:
          InputError: The cell's name belongs to another run.
        """
        digests = resuming.digests(config, corpus)
        expected = hparams_file.as_recorded(hyperparameters(config, corpus) | digests)
        if not cell.layout.existing():
            cell = self._claim(cell, expected, digests)
        if overwrite:
            return cell, None
        run = _RecordedRun(cell.layout, hparams_file.read(cell.layout))
        ending = _final_status(run, expected)
        if not ending:
            _refuse_another_run(config, corpus, cell.layout)
        return cell, ending

    def _claim(self, cell: Cell, expected: dict[str, str], digests: dict[str, str]) -> Cell:
        """Returns the cell under the name of an unclaimed run that equals it, or else unchanged."""
        options = options_of(RunConfig)
        # An axis may vary what does not define a run, such as its length. Those must match too.
        also_compared = [name for name in cell.varied if not options[flag_of(name)].defines_run]
        candidates = self._unclaimed[_identity(expected)]
        for run in candidates:
            # A default that is spelt out makes the same run, but not one that can be resumed.
            is_usable = _final_status(run, expected) or _can_resume(run, expected, digests)
            if is_usable and _is_same_run(expected, run.hparams, also_compared):
                candidates.remove(run)
                return cell.named(run.layout.name)
        return cell


def _refuse_another_run(config: RunConfig, corpus: Corpus, layout: Layout) -> None:
    try:
        resuming.starting_point(config, corpus, layout)
    except InputError as error:
        raise InputError(f"{error} To train all cells anew, pass --overwrite.") from error


def _identity(hparams: Mapping[str, str]) -> _Identity:
    """Returns the hyperparameters that decide a run's results and are not at their defaults."""
    options = options_of(RunConfig)
    defaults = hparams_file.as_recorded(
        {name: declared.default for name, declared in options.items()}
    )
    deciding = {name for name, declared in options.items() if declared.defines_run}
    deciding -= set(options_of(CorpusConfig))  # The corpus's digest stands for these.
    deciding |= {"seed", "corpus_digest", "init_from_digest"}
    deciding |= _CODE_DIGESTS
    for name in TABLE_OPTIONS:
        if f"{name}_digest" in hparams:  # It stands for the table's path.
            deciding = deciding - {name} | {f"{name}_digest"}
    if "base_digest" in hparams:  # It stands for the base model's name.
        deciding = deciding - {"model"} | {"base_digest"}
    lists = {name for name, declared in options.items() if declared.kind is tuple}
    return frozenset(
        (name, resuming.placeless(tuple(value.split(",")) if name in lists else value))
        for name, value in hparams.items()
        if flag_of(name) in deciding and value != defaults.get(name)
    )


def _is_same_run(
    expected: dict[str, str], recorded: dict[str, str], also_compared: Sequence[str]
) -> bool:
    if _identity(expected) != _identity(recorded):
        return False
    others = {
        name: value
        for name, value in expected.items()
        if name in also_compared or name in _CODE_DIGESTS or user_code.is_of_imports(name)
    }
    return not user_code.differing(others, recorded)


def _can_resume(run: _RecordedRun, expected: dict[str, str], digests: dict[str, str]) -> bool:
    if user_code.differing(digests, run.hparams):
        return False
    return checkpoints.newest_round(run.layout.checkpoints) <= int(expected["total_rounds"])


def _final_status(run: _RecordedRun, expected: dict[str, str]) -> Status | None:
    """Returns how the run ended, if it is the expected run and is finished.

    A run whose results have been cut short is not finished: resuming it writes them again.
    """
    if not _is_same_run(expected, run.hparams, also_compared=["total_rounds"]):
        return None
    ending = status.read(run.layout)
    if not ending or not ending.is_final:
        return None
    last_round = results.last_row(run.layout.results).get("round_num", -1)
    if last_round < checkpoints.newest_round(run.layout.checkpoints):
        return None
    return ending
