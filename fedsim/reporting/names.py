"""What a report calls axes, values and metrics, and in which order it shows values."""

import dataclasses
import functools
from collections.abc import Collection, Sequence

from fedsim.base.errors import InputError, did_you_mean
from fedsim.base.options import options_of
from fedsim.data.names import listed
from fedsim.reporting import selection, vocabulary
from fedsim.reporting.defaults import option_of
from fedsim.reporting.metrics import Metric, column_named
from fedsim.reporting.run_files import HparamValue
from fedsim.reporting.runs import Run
from fedsim.reporting.settings import RUN_NAME, can_be_axis, hparams_of, is_argument, is_full_batch
from fedsim.training.config import RunConfig

_Value = tuple[str, HparamValue]  # An axis, and one of its values.


def plain(text: str) -> str:
    """Returns users' text on one line, with nothing that a terminal or a renderer would act on."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def capitalized(text: str) -> str:
    """Returns the text as it begins a heading or a sentence."""
    return text[:1].upper() + text[1:]


class FlagNames:
    """Names that stay close to the flags, as in "fedavg, client lr=0.1". CSV files have these."""

    # A value of these axes needs no name before it: "fedavg", and not "algorithm=fedavg".
    self_explanatory: Collection[str] = ("data", "model", "partition", "algorithm", RUN_NAME)

    def value(self, axis: str, value: HparamValue, digits: int = 6) -> str:
        """Returns the text of a value, with so many significant digits if it is a float."""
        if value is None:
            return "default" if is_argument(axis) else "none"
        if is_full_batch(axis, value):
            return "∞"
        if isinstance(value, float):
            return str(float(f"{value:.{digits}g}")).removesuffix(".0")
        return plain(str(value))

    def term(self, axis: str, value: HparamValue, digits: int = 6) -> str:
        """Returns a value with as much of its axis's name as it needs to be understood."""
        text = self.value(axis, value, digits)
        if axis in self.self_explanatory:
            return text
        short = {"client_epochs_per_round": "E", "client_batch_size": "B"}.get(axis)
        return f"{short or _spaced(axis.replace('learning_rate', 'lr'))}={text}"


class Names(FlagNames):
    """Names as a paper has them, as in "FedAvg, E = 5", with those of --rename in their place."""

    self_explanatory = (*FlagNames.self_explanatory, "aggregator", "attack")

    def __init__(
        self,
        runs: Sequence[Run],
        columns: Sequence[str],
        rename: Sequence[str],
        order: Sequence[str],
    ):
        self._columns = columns
        self._hparams: dict[str, dict[HparamValue, None]] = {}  # Each has an ordered set.
        for run in runs:
            for name, value in hparams_of(run).items():
                self._hparams.setdefault(name, {})[value] = None
        self._own_names: dict[str, str] = {}  # By axis or by column.
        self._own_values: dict[_Value, str] = {}
        for text in rename:
            self._rename(text)
        self._refuse_shared_names()
        self._positions: dict[_Value, int] = {}
        for position, text in enumerate(order):
            meant = self._values_meant(text.strip())
            if not meant:
                raise self._unknown("order", text)
            self._positions = dict.fromkeys(meant, position) | self._positions

    def axis(self, axis: str) -> str:
        """Returns an axis's name in a sentence, such as "batch size"."""
        return self._own_names.get(axis) or vocabulary.OPTIONS.get(axis) or _spaced(axis)

    def heading(self, axis: str) -> str:
        """Returns an axis's name above a table's column: its symbol, if it has one."""
        return self._symbol(axis) or self._as_title(axis)

    def title(self, axis: str) -> str:
        """Returns an axis's name beside a figure, such as "Batch size B"."""
        return f"{self._as_title(axis)} {self._symbol(axis)}".rstrip()

    def value(self, axis: str, value: HparamValue, digits: int = 6) -> str:
        if (axis, value) in self._own_values:
            return self._own_values[axis, value]
        if isinstance(value, bool):
            return "yes" if value else "no"
        return vocabulary.VALUES.get(axis, {}).get(str(value)) or super().value(axis, value, digits)

    def term(self, axis: str, value: HparamValue, digits: int = 6) -> str:
        text = self.value(axis, value, digits)
        if axis in self.self_explanatory or (axis, value) in self._own_values:
            return text
        if value is None and axis in vocabulary.WITHOUT:
            return vocabulary.WITHOUT[axis]
        return f"{self.short(axis)} = {text}"

    def as_heading(self, label: str) -> str:
        """Begins a label with a capital, unless it begins with a symbol or with a user's text."""
        is_own_wording = label.startswith(self._own_beginnings)
        return capitalized(label) if is_own_wording and label[:1].isascii() else label

    @functools.cached_property
    def _own_beginnings(self) -> tuple[str, ...]:
        flags = [name for name in self._hparams if name in options_of(RunConfig)]
        named = [name for name in flags if name not in self._own_names and not self._symbol(name)]
        terms = [f"{self.axis(name)} = " for name in named]
        return (*terms, *vocabulary.WITHOUT.values(), "usual values")

    def short(self, axis: str) -> str:
        """Returns an axis's symbol, or else its name in a sentence."""
        return self._symbol(axis) or self.axis(axis)

    def is_renamed(self, axis: str, value: HparamValue) -> bool:
        return (axis, value) in self._own_values

    def metric(self, metric: Metric) -> Metric:
        """Returns the metric under the name that the user has given it, if any."""
        if metric.column not in self._own_names:
            return metric
        name = self._own_names[metric.column]
        if metric.percent:  # The label adds it again.
            name = name.removesuffix("(%)").rstrip() or name
        return dataclasses.replace(metric, name=name, is_renamed=True)

    def position(self, axis: str, value: HparamValue) -> float:
        """Returns a value's place in --order. Those that it does not list come after all others."""
        return self._positions.get((axis, value), float("inf"))

    def _symbol(self, axis: str) -> str:
        return "" if axis in self._own_names else vocabulary.SYMBOLS.get(axis, "")

    def _as_title(self, axis: str) -> str:
        is_users_own = axis in self._own_names or option_of(axis) is None
        return self.axis(axis) if is_users_own else capitalized(self.axis(axis))

    def _rename(self, text: str) -> None:
        """Takes in OLD=NEW. Either may hold an = of its own, so the longest known OLD counts."""
        signs = [index for index, char in enumerate(text) if char == "="]
        if not signs or not text[signs[-1] + 1 :].strip():
            raise InputError(
                f'--rename takes OLD=NEW, as in --rename=fedavg=Baseline, not "{plain(text)}". '
                "Repeat the flag for each name."
            )
        for index in reversed(signs):
            old = text[:index].strip()
            new = plain(text[index + 1 :].strip())
            name = old if old in self._hparams else column_named(old, self._columns)
            if name in self._hparams or name in self._columns:
                self._own_names[name] = new
                return
            if meant := self._values_meant(old):
                self._own_values |= dict.fromkeys(meant, new)
                return
        raise self._unknown("rename", text[: signs[0]])

    def _values_meant(self, typed: str) -> list[_Value]:
        """Returns the values that AXIS:VALUE means, or a VALUE by itself."""
        axis, colon, rest = typed.partition(":")
        if colon and axis in self._hparams:
            return self._matching(axis, rest.strip())
        found = [value for name in self._hparams for value in self._matching(name, typed)]
        varying = [(name, value) for name, value in found if len(self._hparams[name]) > 1]
        # The value of an axis is meant, or else text such as a data set's name.
        found = varying or [(name, value) for name, value in found if isinstance(value, str)]
        found = [(name, value) for name, value in found if name != RUN_NAME] or found
        if len({name for name, _ in found}) > 1:
            choices = " or ".join(f"{name}:{typed}" for name, _ in found)
            raise InputError(f'"{typed}" is a value of several flags. Write {choices}.')
        return found

    def _matching(self, axis: str, typed: str) -> list[_Value]:
        values = self._hparams[axis]
        exact = [(axis, value) for value in values if str(value) == typed]
        return exact or [(axis, value) for value in values if selection.matches(axis, value, typed)]

    def _unknown(self, flag: str, typed: str) -> InputError:
        texts = [
            value
            for name, values in self._hparams.items()
            if can_be_axis(name) and len(values) > 1
            for value in values
            if isinstance(value, str)
        ]
        what = "value" if flag == "order" else "axis, metric or value"
        known = texts if flag == "order" else [*texts, *self._hparams, *self._columns]
        return InputError(
            f'--{flag}: the runs have no {what} "{plain(typed)}". Give a value as its flag takes '
            f"it, or as AXIS:VALUE. Those that vary include: {plain(listed(texts)) or 'numbers'}."
            + did_you_mean(typed, known)
        )

    def _refuse_shared_names(self) -> None:
        for (axis, value), name in self._own_values.items():
            for other in self._hparams[axis]:
                if other != value and name in (self.value(axis, other), self.term(axis, other)):
                    raise InputError(
                        f'--rename: {value} and {other} of {axis} would both be called "{name}". '
                        "Give each its own name."
                    )


def _spaced(axis: str) -> str:
    """Writes an axis with spaces between its words, as in "model units" for model_arg.units."""
    if is_argument(axis):
        axis = axis.replace("_arg.", " ", 1)
    return plain(axis.replace("_", " "))
