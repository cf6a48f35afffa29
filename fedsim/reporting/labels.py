"""Short names for axes, values and settings."""

import collections
from collections.abc import Collection, Sequence

from fedsim.reporting.run_files import HparamValue
from fedsim.reporting.settings import (
    RUN_NAME,
    Setting,
    chosen_by_algorithm,
    default_of,
    is_argument,
    is_full_batch,
)

_SHORT_HEADINGS = {"client_epochs_per_round": "E", "client_batch_size": "B", RUN_NAME: "run"}
# A value of these axes needs no name before it: "fedavg", and not "algorithm=fedavg".
_SELF_EXPLANATORY = ("data", "model", "partition", "algorithm", RUN_NAME)
_MAX_AXES_IN_FULL = 4
_MIN_DIGITS = 3
_MAX_DIGITS = 17  # These tell any two floats apart.


def plain(text: str) -> str:
    """Returns users' text on one line, with nothing that a terminal or a renderer would act on."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def heading(axis: str) -> str:
    """Returns the short name of an axis, such as "client lr", or "model units"."""
    if is_argument(axis):
        axis = axis.replace("_arg.", " ", 1)
    return _SHORT_HEADINGS.get(axis) or axis.replace("learning_rate", "lr").replace("_", " ")


class Labels:
    """Names the settings of one report.

    Attributes:
      is_sparse: Whether there are so many axes, as in an ablation, that a label gives only the
        values that depart from the usual ones.
    """

    def __init__(self, axes: Sequence[str], settings: Sequence[Setting]):
        self.is_sparse = len(axes) > _MAX_AXES_IN_FULL
        self._axes = list(axes)
        self._digits: dict[str, int] = {}
        self._usual: dict[str, HparamValue] = {}
        for axis in axes:
            values = [setting.values[axis] for setting in settings if axis in setting.values]
            self._digits[axis] = _digits_to_tell_apart(values)
            [(commonest, count)] = collections.Counter(values).most_common(1)
            if count > len(values) / 2 and axis not in _SELF_EXPLANATORY:
                default = default_of(axis)
                self._usual[axis] = default if default in values else commonest

    def value(self, axis: str, setting: Setting) -> str:
        """Returns the text of the setting's value on the axis, which is empty if it has none."""
        if axis not in setting.values:
            return ""
        return self._value_text(axis, setting.values[axis])

    def of(self, setting: Setting, axes: Sequence[str] | None = None) -> str:
        """Returns the setting's label, such as "fedavg, B=10", on the given axes or on all."""
        if not self._axes:
            return plain(setting.runs[0].name) if len(setting.runs) == 1 else "all seeds"
        if axes is None:
            axes = self._axes
        terms = [
            self._term(axis, setting.values[axis])
            for axis in axes
            if axis in setting.values and not self._is_left_out(axis, setting)
        ]
        return ", ".join(terms) or "usual values"

    @property
    def usual(self) -> str:
        """The text of the usual values, if labels leave them out."""
        if not self.is_sparse:
            return ""
        return ", ".join(
            self._term(axis, value) for axis, value in self._usual.items() if value is not None
        )

    def _value_text(self, axis: str, value: HparamValue) -> str:
        if value is None:
            return "default" if is_argument(axis) else "none"
        if is_full_batch(axis, value):
            return "∞"
        if isinstance(value, float):
            rounded = float(f"{value:.{self._digits[axis]}g}")
            return str(rounded).removesuffix(".0")
        return plain(str(value))

    def _term(self, axis: str, value: HparamValue) -> str:
        text = self._value_text(axis, value)
        return text if axis in _SELF_EXPLANATORY else f"{plain(heading(axis))}={text}"

    def _is_left_out(self, axis: str, setting: Setting) -> bool:
        value = setting.values[axis]
        if not self.is_sparse:
            return value is None
        expected = chosen_by_algorithm(setting.runs[0]).get(axis, self._usual.get(axis))
        return value == expected


def _digits_to_tell_apart(values: Collection[HparamValue]) -> int:
    """Returns the significant digits with which no two floats among the values read the same."""
    floats = {value for value in values if isinstance(value, float)}
    for digits in range(_MIN_DIGITS, _MAX_DIGITS):
        if len({f"{value:.{digits}g}" for value in floats}) == len(floats):
            return digits
    return _MAX_DIGITS
