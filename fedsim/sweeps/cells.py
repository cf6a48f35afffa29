"""A cell: one run of a grid or a sweep, and what can be known of it before it starts."""

import collections
import contextlib
import dataclasses
import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from fedsim.base.errors import InputError
from fedsim.base.options import options_of
from fedsim.data import inspection
from fedsim.data.config import CorpusConfig
from fedsim.data.corpus import Corpus
from fedsim.data.loading import load_corpus
from fedsim.metrics.config import column_names
from fedsim.sweeps.values import flag_text
from fedsim.training import opening
from fedsim.training.config import RunConfig, resolve
from fedsim.training.layout import Layout

_log = logging.getLogger(__name__)


class _UncheckedConfig(RunConfig):
    """A config that may hold options without effect, so that it can be asked which those are."""

    def __post_init__(self) -> None:
        pass


@dataclasses.dataclass(frozen=True)
class Cell:
    """The options of one run, and what tells it from the other runs of its grid or sweep."""

    options: dict[str, Any]  # The options that `fedsim train` would be given.
    varied: dict[str, Any]  # Its values on the axes or ranges. None is a flag's default.
    ignored: dict[str, InputError]  # The flags left out for having no effect here, and why.

    @classmethod
    def of(cls, fixed: Mapping[str, Any], varied: Mapping[str, Any]) -> "Cell":
        """Combines the shared options with the varied ones, leaving out those without effect."""
        declared = options_of(RunConfig)
        options = {
            name: declared[name].clean(value)
            for name, value in {**fixed, **varied}.items()
            if value is not None
        }
        config = _UncheckedConfig(**options)
        ignored = {}
        for name, value in options.items():
            if not flag_text(value).isprintable():
                raise InputError(f"--{name} holds a control character: {value!r}. Remove it.")
            try:
                config.refuse_ignored([name])
            except InputError as error:
                ignored[name] = error.with_traceback(None)
        return cls(
            options={name: value for name, value in options.items() if name not in ignored},
            varied={name: value for name, value in varied.items() if name not in ignored},
            ignored=ignored,
        )

    def named(self, name: str) -> "Cell":
        """Returns the same cell with another experiment name."""
        return dataclasses.replace(self, options=self.options | {"experiment_name": name})

    @property
    def layout(self) -> Layout:
        """Where its run's files are."""
        return Layout.of(self.options["root_output_dir"], self.options["experiment_name"])

    @property
    def label(self) -> str:
        """Its varied values in the order of their names, as in "model=cnn,seed=1"."""
        return ",".join(f"{name}={flag_text(self.varied[name])}" for name in sorted(self.varied))

    @property
    def flags(self) -> list[str]:
        """Its options, as arguments of `fedsim train`."""
        return [f"--{name}={flag_text(value)}" for name, value in self.options.items()]

    @contextlib.contextmanager
    def labelling_errors(self) -> Iterator[None]:
        """Adds the cell's label to the message of any `InputError` raised inside."""
        try:
            yield
        except InputError as error:
            raise InputError(f"With {self.label}: {error}") from error


class ResolvedCell(NamedTuple):
    """A cell with its corpus, and with its config as the data completes it."""

    cell: Cell
    config: RunConfig
    corpus: Corpus


def refuse_unused(cells: Sequence[Cell], fixed: Mapping[str, Any], varied: Collection[str]) -> None:
    """Refuses a flag that applies to no cell, and warns of one that applies to only some."""
    used = {name for cell in cells for name in cell.options}
    ignored = {name: error for cell in cells for name, error in cell.ignored.items()}
    for name, error in ignored.items():
        if name not in used:
            raise error
    for name in ignored:
        _log.warning("--%s is left out of the runs that it does not apply to.", name)
    for name in varied:
        if name in fixed:
            plain_value = flag_text(fixed[name])
            _log.warning("--%s varies, so its plain value %s is not used.", name, plain_value)


def resolve_all(cells: Sequence[Cell]) -> Iterator[ResolvedCell]:
    """Checks each cell against its data, which is divided once for all the cells that share it."""
    by_corpus = collections.defaultdict(list)
    for cell in cells:
        with cell.labelling_errors():
            config = RunConfig(**cell.options, resume=True)
        corpus_options = tuple(getattr(config, name) for name in options_of(CorpusConfig))
        by_corpus[corpus_options].append((cell, config))

    has_warned = False
    for group in by_corpus.values():
        corpus = None
        for cell, config in group:
            with cell.labelling_errors():
                corpus = corpus or load_corpus(config)
                config = resolve(config, corpus)
            if not has_warned:  # Each run warns too, but only in its log.
                opening.warn(config, corpus, inspection.inspect(corpus))
                has_warned = True
            yield ResolvedCell(cell, config, corpus)


def metrics_of(config: RunConfig, corpus: Corpus) -> list[str]:
    """Returns the columns of the results that are worth comparing runs by, the best first."""
    held_out = ("validation", "unseen_validation", "unseen_test")
    splits = [name for name in held_out if getattr(corpus, name) is not None]
    splits.append("eval")
    if config.finetune_epochs:
        splits.append("personalized")
    metrics = [corpus.task.score_name, "loss"]
    if corpus.task.kind == "text":
        metrics.append("bits_per_character")
    metrics += column_names(config.eval_metrics)

    first_split, *other_splits = splits
    columns = [f"{first_split}/{name}" for name in metrics]
    columns.append("round_num")
    columns += [f"{split}/{name}" for split in other_splits for name in metrics]
    for split in splits:
        columns += [f"{split}/by_client/{name}" for name in ("mean", "p10", "worst")]
    # These come late, since a diverged run has none and would drop out of TensorBoard's parallel
    # coordinates.
    columns += [f"train/{name}" for name in metrics]
    if config.is_private:
        columns.append("privacy/epsilon")
    return columns
