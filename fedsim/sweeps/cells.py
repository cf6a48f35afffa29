"""A cell: one run of a grid or a sweep, and what can be known of it before it starts."""

import collections
import contextlib
import dataclasses
import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fedsim.base.errors import InputError
from fedsim.base.options import options_of
from fedsim.data import inspection
from fedsim.data.config import CorpusConfig
from fedsim.data.corpus import Corpus
from fedsim.data.loading import load_corpus
from fedsim.sweeps.values import as_flags, flag_of, flag_text, one_by_one
from fedsim.training import opening
from fedsim.training.config import RunConfig, UncheckedConfig, resolve
from fedsim.training.layout import Layout

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Cell:
    """The options of one run, and what tells it from the other runs of its grid or sweep."""

    options: dict[str, Any]  # The options that `fedsim train` would be given.
    varied: dict[str, Any]  # Its values on the axes or ranges. None is a flag's default.
    ignored: dict[str, InputError]  # The flags left out for having no effect here, and why.

    @classmethod
    def of(cls, fixed: Mapping[str, Any], varied: Mapping[str, Any]) -> "Cell":
        """Combines the shared options with the varied ones, leaving out those without effect."""
        options = _joined(one_by_one(fixed) | dict(varied))
        config = UncheckedConfig(**options)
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
            varied={name: value for name, value in varied.items() if flag_of(name) not in ignored},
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
        return [f"--{name}={text}" for name, text in as_flags(self.options)]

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
    for name, value in one_by_one(fixed).items():
        if name in varied:
            _log.warning("--%s varies, so its plain value %s is not used.", name, flag_text(value))


def resolve_all(cells: Sequence[Cell]) -> Iterator[ResolvedCell]:
    """Checks each cell against its data, which is divided once for all the cells that share it."""
    by_corpus = collections.defaultdict(list)
    for cell in cells:
        with cell.labelling_errors():
            config = RunConfig(**cell.options, resume=True)
        corpus_options = tuple(getattr(config, name) for name in options_of(CorpusConfig))
        by_corpus[corpus_options, config.pretrained].append((cell, config))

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


def remove_output(layouts: Sequence[Layout]) -> None:
    """Removes these runs and their logs, but none if another process has one of them."""
    for layout in layouts:
        with layout.locked():
            pass
    for layout in layouts:
        with layout.locked():
            layout.remove()
            log_path(layout).unlink(missing_ok=True)


def log_path(layout: Layout) -> Path:
    """Returns the file that holds what a worker printed for this run."""
    return layout.root / "logs" / f"{layout.name}.log"


def _joined(entries: Mapping[str, Any]) -> dict[str, Any]:
    """Undoes `one_by_one`, leaves out the entries that are None, and cleans the others."""
    declared = options_of(RunConfig)
    options: dict[str, Any] = {}
    for name, value in entries.items():
        flag, _, argument = name.partition(".")
        if value is not None and argument:
            options.setdefault(flag, []).append(f"{argument}={value}")
        elif value is not None:
            options[flag] = value
    return {name: declared[name].clean(value) for name, value in options.items()}
