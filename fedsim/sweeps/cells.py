"""A cell: one run of a grid or a sweep, and what can be known of it before it starts."""

import collections
import contextlib
import dataclasses
import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from fedsim.base.errors import InputError
from fedsim.base.options import options_of
from fedsim.data import inspection
from fedsim.data.config import CorpusConfig
from fedsim.data.corpus import Corpus
from fedsim.data.loading import load_corpus
from fedsim.sweeps.values import spell
from fedsim.training import opening
from fedsim.training.config import RunConfig, resolve
from fedsim.training.layout import Layout

_log = logging.getLogger(__name__)


class _Unchecked(RunConfig):
    def __post_init__(self) -> None:
        pass


@dataclasses.dataclass(frozen=True)
class Cell:
    options: dict[str, Any]  # Those that `fedsim train` would be given.
    varied: dict[str, Any]  # What tells it from the other cells. None is a flag's default.
    ignored: dict[str, InputError]  # Flags that were left out for having no effect here.

    @classmethod
    def of(cls, fixed: Mapping[str, Any], varied: Mapping[str, Any]) -> "Cell":
        declared, given = options_of(RunConfig), {**fixed, **varied}
        options = {n: declared[n].clean(value) for n, value in given.items() if value is not None}
        unchecked, ignored = _Unchecked(**options), {}
        for name, value in options.items():
            if not spell(value).isprintable():
                raise InputError(f"--{name} holds a control character: {value!r}. Remove it.")
            try:
                unchecked.refuse_ignored([name])
            except InputError as error:
                ignored[name] = error.with_traceback(None)
        options, varied = ({n: d[n] for n in d if n not in ignored} for d in (options, varied))
        return cls(options, varied, ignored)

    def named(self, name: str) -> "Cell":
        return dataclasses.replace(self, options=self.options | {"experiment_name": name})

    @property
    def layout(self) -> Layout:
        return Layout.of(self.options["root_output_dir"], self.options["experiment_name"])

    @property
    def label(self) -> str:
        return ",".join(f"{name}={spell(value)}" for name, value in sorted(self.varied.items()))

    @property
    def flags(self) -> list[str]:
        return [f"--{name}={spell(value)}" for name, value in self.options.items()]

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"With {self.label}: {error}") from error


def refuse_unused(cells: Sequence[Cell], fixed: Mapping[str, Any], varied: Collection[str]) -> None:
    """A flag may apply to only some cells, as --proximal_strength does, but not to none."""
    used = {name for cell in cells for name in cell.options}
    ignored = {name: error for cell in cells for name, error in cell.ignored.items()}
    for name in ignored.keys() - used:
        raise ignored[name]
    for name in ignored:
        _log.warning("--%s is left out of the runs that it does not apply to.", name)
    for name in (name for name in varied if name in fixed):
        _log.warning("--%s varies, so its plain value %s is not used.", name, spell(fixed[name]))


def resolved(cells: Sequence[Cell]) -> Iterator[tuple[Cell, RunConfig, Corpus]]:
    """Checks each cell against its data, which is divided once for all the cells that share it."""
    by_data = collections.defaultdict(list)
    for cell in cells:
        with cell.blamed():
            config = RunConfig(**cell.options, resume=True)
        by_data[tuple(getattr(config, n) for n in options_of(CorpusConfig))].append((cell, config))
    has_warned = False
    for sharing in by_data.values():
        corpus = None
        for cell, config in sharing:
            with cell.blamed():
                corpus = corpus or load_corpus(config)
                config = resolve(config, corpus)
            if not has_warned:  # Each run warns too, but only in its log.
                opening.warn(config, corpus, inspection.inspect(corpus))
                has_warned = True
            yield cell, config, corpus


def metrics_of(config: RunConfig, corpus: Corpus) -> list[str]:
    """The columns worth comparing runs by, the most telling first."""
    held_out = ("validation", "unseen_validation", "unseen_test")
    splits = [name for name in held_out if getattr(corpus, name) is not None]
    splits += ["eval", *["personalized"] * bool(config.finetune_epochs)]
    means = (corpus.task.score_name, "loss", *["bits_per_character"] * (corpus.task.kind == "text"))
    return [
        *(f"{splits[0]}/{name}" for name in means),
        "round_num",
        *(f"{split}/{name}" for split in splits[1:] for name in means),
        *(f"{split}/by_client/{name}" for split in splits for name in ("mean", "p10", "worst")),
        # Late, since a diverged run has none and so would drop out of the parallel coordinates.
        *(f"train/{name}" for name in means),
        *["privacy/epsilon"] * bool(config.is_private),
    ]
