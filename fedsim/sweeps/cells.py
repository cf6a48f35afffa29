"""A cell: one run of a grid or a sweep, and what can be known of it before it starts."""

import collections
import contextlib
import dataclasses
import hashlib
import logging
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fedsim.base.errors import InputError
from fedsim.base.options import options_of
from fedsim.data import inspection
from fedsim.data.config import CorpusConfig
from fedsim.data.corpus import Corpus
from fedsim.data.loading import load_corpus
from fedsim.sweeps.values import flag_of, one_by_one
from fedsim.training import opening
from fedsim.training.config import RunConfig, UncheckedConfig, resolve
from fedsim.training.flag_writing import arguments, flag_text
from fedsim.training.layout import Layout

_MAX_NAME_BYTES = 180
_NAME_DIGEST_LENGTH = 8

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
        return self.label_on(self.varied)

    def label_on(self, axes: Iterable[str]) -> str:
        """Returns the part of its label that is about these axes."""
        names = sorted(name for name in axes if name in self.varied)
        return ",".join(f"{name}={flag_text(self.varied[name])}" for name in names)

    @property
    def flags(self) -> list[str]:
        """Its options, as arguments of `fedsim train`."""
        return arguments(self.options)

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


# Raises `InputError` if a cell does not suit some purpose.
Check = Callable[[ResolvedCell], None]


def of_grid(prefix: str, fixed: Mapping[str, Any], varied: Mapping[str, Any]) -> Cell:
    """Returns a cell of the grid that is called `prefix`, with its name."""
    cell = Cell.of({"experiment_name": prefix, **fixed}, varied)
    return cell.named(_name(prefix, cell.label))


def distinct(cells: Iterable[Cell]) -> list[Cell]:
    """Returns one cell for each label. An axis that has no effect in some cells repeats them."""
    return list({cell.label: cell for cell in cells}.values())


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


def _name(prefix: str, label: str) -> str:
    """Names a cell by its own values alone, so that a grid can be reordered or extended."""
    full_name = f"{prefix}-{label}"
    safe_name = f"{prefix}-" + re.sub(r"[^\w.,=+-]", "_", label)
    safe_name = safe_name.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
    if safe_name == full_name:
        return full_name
    # Replacing or cutting characters could give two cells one name.
    digest = hashlib.sha256(full_name.encode()).hexdigest()
    return f"{safe_name}-{digest[:_NAME_DIGEST_LENGTH]}"
