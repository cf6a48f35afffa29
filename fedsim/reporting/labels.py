"""Labels for settings, made of the names of their values."""

import collections
from collections.abc import Collection, Sequence

from fedsim.reporting.names import FlagNames, Names, plain
from fedsim.reporting.run_files import HparamValue
from fedsim.reporting.settings import Setting, chosen_by_algorithm, default_of

_MAX_AXES_IN_FULL = 4
_MIN_DIGITS = 3
_MAX_DIGITS = 17  # These tell any two floats apart.


class Labels:
    """Names the settings of one report.

    Attributes:
      is_sparse: Whether there are so many axes, as in an ablation, that a label on all of them
        gives only the values that depart from the usual ones.
    """

    def __init__(self, axes: Sequence[str], settings: Sequence[Setting], names: Names):
        self.is_sparse = len(axes) > _MAX_AXES_IN_FULL
        self._axes = list(axes)
        self._names = names
        self._digits: dict[str, int] = {}
        self._usual: dict[str, HparamValue] = {}
        for axis in axes:
            values = [setting.values[axis] for setting in settings if axis in setting.values]
            self._digits[axis] = _digits_to_tell_apart(values)
            [(commonest, count)] = collections.Counter(values).most_common(1)
            if count > len(values) / 2 and axis not in FlagNames.self_explanatory:
                default = default_of(axis)
                self._usual[axis] = default if default in values else commonest

    def value(self, axis: str, setting: Setting) -> str:
        """Returns the text of the setting's value on the axis, which is empty if it has none."""
        if axis not in setting.values:
            return ""
        return self._names.value(axis, setting.values[axis], self._digits[axis])

    def of(self, setting: Setting, axes: Sequence[str] | None = None) -> str:
        """Returns the setting's label, such as "FedAvg, B = 10", on the given axes or on all."""
        axes = self._axes if axes is None else axes
        shown = self._telling_axes(setting, axes)
        partition = setting.values.get("partition")
        if "dirichlet_alpha" in shown and not self._names.is_renamed("partition", partition):
            shown = [axis for axis in shown if axis != "partition"]  # An alpha says as much.
        if not shown and len(axes) <= _MAX_AXES_IN_FULL:  # As in "no attack".
            shown = [axis for axis in axes if axis in setting.values][:1]
        return self._joined(setting, shown, self._names)

    def heading(self, setting: Setting, axes: Sequence[str]) -> str:
        """Returns that label as it heads a column or a panel, or stands in a legend."""
        return self._names.as_heading(self.of(setting, axes))

    def for_csv(self, setting: Setting) -> str:
        """Returns the label that scripts know the setting by, such as "fedavg, B=10"."""
        return self._joined(setting, self._telling_axes(setting, self._axes), FlagNames())

    @property
    def usual(self) -> str:
        """The text of the usual values, if labels leave them out."""
        if not self.is_sparse:
            return ""
        return ", ".join(
            self._names.term(axis, value, self._digits[axis])
            for axis, value in self._usual.items()
            if value is not None
        )

    def _joined(self, setting: Setting, axes: Sequence[str], names: FlagNames) -> str:
        if not self._axes:
            return plain(setting.runs[0].name) if len(setting.runs) == 1 else "all seeds"
        terms = [names.term(axis, setting.values[axis], self._digits[axis]) for axis in axes]
        return ", ".join(terms) or "usual values"

    def _telling_axes(self, setting: Setting, axes: Sequence[str]) -> list[str]:
        """Returns those of the axes on which the setting has a value that is worth stating."""
        expected: dict[str, HparamValue] = {}
        if len(axes) > _MAX_AXES_IN_FULL:
            expected = self._usual | chosen_by_algorithm(setting.runs[0])
        values = setting.values
        return [axis for axis in axes if axis in values and values[axis] != expected.get(axis)]


def _digits_to_tell_apart(values: Collection[HparamValue]) -> int:
    """Returns the significant digits with which no two floats among the values read the same."""
    floats = {value for value in values if isinstance(value, float)}
    for digits in range(_MIN_DIGITS, _MAX_DIGITS):
        if len({f"{value:.{digits}g}" for value in floats}) == len(floats):
            return digits
    return _MAX_DIGITS
