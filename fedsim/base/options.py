"""Options, each declared once as a field of a frozen config.

The flag, its help, its validation and its hyperparameter all follow from the declaration.
"""

import contextlib
import dataclasses
import functools
import math
import numbers
import operator
import os
import reprlib
import types
import typing
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeVar

from fedsim.base import keywords, specs, user_code
from fedsim.base.errors import InputError, did_you_mean

KERAS_PREFIX = "keras:"

_LARGEST_INT = 2**31 - 1
_KIND_NAMES = {
    int: "a whole number",
    float: "a finite number",
    bool: "true or false",
    str: "text",
    tuple: "a list of texts",
}


@dataclasses.dataclass(frozen=True)
class Condition:
    """What must hold of a config for an option to have an effect."""

    text: str
    holds: Callable[[Any], bool]


def when(name: str, *values: str) -> Condition:
    """The condition that the option `name` has one of these values."""
    return Condition(f"--{name}={'|'.join(values)}", lambda config: config.setting(name) in values)


def when_given(name: str) -> Condition:
    """The condition that the option `name` has a value."""
    return Condition(f"--{name}", lambda config: getattr(config, name) not in (None, ()))


@dataclasses.dataclass(frozen=True)
class Option:
    """All that is declared about one option."""

    help: str
    choices: Collection[str] = ()  # For a list, these are the choices of each item.
    or_code: bool = False  # Whether it also takes the user's own code. See `base/parts.py`.
    or_keras: bool = False  # Whether it also takes one of Keras's classes, as in keras:Huber.
    or_other: Condition | None = None  # Further values that it takes. This is a test of one.
    or_data: bool = False  # Whether it also takes examples from Python, such as a DataFrame.
    or_dict: bool = False  # Whether a list also takes a dict, as the texts KEY=VALUE.
    # Whether it holds keyword arguments. Its flag is repeated for each. See `base/keywords.py`.
    is_keywords: bool = False
    # Turns a value from Python or JSON, such as a list, into the text that the flag would have.
    as_text: Callable[[object], object] | None = None
    at_least: float | None = None
    above: float | None = None
    at_most: float | None = None
    below: float | None = None
    only: Condition | None = None  # Where this does not hold, the option is refused.
    alias: str | None = None
    # False for options that say where or how a run executes, and may change on resuming.
    defines_run: bool = True
    # These three are filled in from the field.
    name: str = ""
    kind: type = str
    default: Any = None

    def clean(self, value: object) -> Any:
        """Returns `value` as this option's type, or refuses it."""
        if value is None and self.default is None:
            return None
        if self.is_keywords:
            return keywords.as_texts(self.name, value)
        if isinstance(value, Iterable) and getattr(value, "ndim", 0) == 1 and not self.or_data:
            value = list(value)  # It is an array, or an index such as `frame.columns`.
        if self.as_text:
            value = self.as_text(value)
        if self.or_dict and isinstance(value, Mapping):
            value = [f"{key}={item}" for key, item in value.items()]
        if self.or_data and not isinstance(value, str | os.PathLike):
            return user_code.ObjectReference(value, type(value).__name__)
        if self.or_code:
            value = self._with_objects_named(value)
        cleaned = _as_kind(value, self.kind)
        if cleaned is None:
            raise InputError(
                f"--{self.name} must be {_KIND_NAMES[self.kind]}, not {reprlib.repr(value)}."
            )
        if self.choices:
            self._check_choices(cleaned)
        self._check_bounds(cleaned)
        return cleaned

    def references(self, value: object) -> list[str]:
        """Returns the items of a value that name the user's own code."""
        if not self.or_code:
            return []
        items = value if isinstance(value, tuple | list) else [value]
        return [item for item in items if isinstance(item, str) and user_code.is_reference(item)]

    @property
    def listed_choices(self) -> str:
        """The choices, as help and messages list them."""
        own_code = ["path.py:name"] if self.or_code else []
        of_keras = [f"{KERAS_PREFIX}Name"] if self.or_keras else []
        others = [self.or_other.text] if self.or_other else []
        return ", ".join([*self.choices, *of_keras, *others, *own_code])

    def applies(self, config: "Config") -> bool:
        """Whether the option has an effect in this config."""
        return self.only is None or self.only.holds(config)

    def _with_objects_named(self, value: object) -> object:
        """Replaces each function or class by a reference that carries it."""
        if isinstance(value, list | tuple):
            return [user_code.ObjectReference(item) if callable(item) else item for item in value]
        if not callable(value):
            return value
        reference = user_code.ObjectReference(value)
        return [reference] if self.kind is tuple else reference

    def _check_choices(self, value: str | tuple[str, ...]) -> None:
        for item in value if isinstance(value, tuple) else [value]:
            is_of_keras = self.or_keras and item.startswith(KERAS_PREFIX)
            is_other = self.or_other and self.or_other.holds(item)
            if item not in self.choices and not (is_of_keras or is_other or self.references(item)):
                raise InputError(
                    f'--{self.name} cannot be "{item}". Choose from: {self.listed_choices}.'
                    + did_you_mean(item, self.choices)
                )

    def _check_bounds(self, value: float) -> None:
        at_most = self.at_most
        if self.kind is int and at_most is None:
            at_most = _LARGEST_INT
        for words, bound, holds in (
            ("at least", self.at_least, operator.ge),
            ("above", self.above, operator.gt),
            ("at most", at_most, operator.le),
            ("below", self.below, operator.lt),
        ):
            if bound is not None and not holds(value, bound):
                raise InputError(f"--{self.name} must be {words} {bound}, not {value}.")


def option(default: object, help: str, **rules: Any) -> Any:
    """Declares a config field. `dataclasses.MISSING` as the default makes it required."""
    return dataclasses.field(default=default, metadata={"option": Option(help, **rules)})


def _as_kind(value: object, kind: type) -> Any:
    """Returns the value as this type, or None if it cannot be one."""
    if isinstance(value, bool):
        return value if kind is bool else None
    if kind is int and isinstance(value, numbers.Integral):
        return int(value)
    if kind is int and isinstance(value, float) and value.is_integer():  # As JSON may have 1e3.
        return int(value)
    if kind is float and isinstance(value, numbers.Real):
        with contextlib.suppress(OverflowError):
            return float(value) if math.isfinite(value) else None
    if kind is str and isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if kind is tuple and isinstance(value, str):  # As its flag is written.
        return tuple(part.strip() for part in value.split(",")) if value else ()
    if kind is tuple and isinstance(value, list | tuple):
        is_flat = not any(isinstance(part, list | tuple | dict) for part in value)
        return tuple(map(str, value)) if is_flat else None
    return None


def _read_options(config_class: type) -> dict[str, Option]:
    hints = typing.get_type_hints(config_class)
    options = {}
    for field in dataclasses.fields(config_class):
        hint = hints[field.name]
        if isinstance(hint, types.UnionType):  # The first type is that of the flag.
            hint = typing.get_args(hint)[0]
        options[field.name] = dataclasses.replace(
            field.metadata["option"],
            name=field.name,
            kind=typing.get_origin(hint) or hint,
            default=field.default,
        )
    return options


# Returns the options of a config class, by name.
options_of: Callable[[type], dict[str, Option]] = functools.cache(_read_options)


ConfigT = TypeVar("ConfigT", bound="Config")


def by_declared_names(
    function: str, declared: Mapping[str, Option], given: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns a function's keyword arguments without aliases, or refuses one that is no option."""
    aliases = {each.alias: name for name, each in declared.items()}
    for name in given:
        if name not in declared and name not in aliases:
            raise InputError(f'{function} has no option "{name}".{did_you_mean(name, declared)}')
    return {aliases.get(name, name): value for name, value in given.items()}


def require_all(config_class: type, given: Collection[str]) -> None:
    """Refuses the first required option that is not among those `given`."""
    for name, declared in options_of(config_class).items():
        if declared.default is dataclasses.MISSING and name not in given:
            raise InputError(f"--{name} is required. {declared.help}")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """A set of options that is valid once constructed. Configs combine by inheritance."""

    def __post_init__(self) -> None:
        options = options_of(type(self))
        for name, declared in options.items():
            object.__setattr__(self, name, declared.clean(getattr(self, name)))
        self.refuse_ignored(changed(self))
        self.check()

    def check(self) -> None:
        """Rules that span options. An override calls `super().check()`."""

    def setting(self, name: str) -> Any:
        """Returns an option's value. An override fills in what follows from other options."""
        return getattr(self, name)

    def refuse_ignored(self, given: Iterable[str]) -> None:
        """Refuses the first of these options that would have no effect."""
        for name in given:
            only = options_of(type(self))[name].only
            if only and not only.holds(self):
                raise InputError(
                    f"--{name} would be ignored: it applies only with {only.text}. "
                    "Remove it, or set that."
                )

    def effective(self) -> dict[str, Any]:
        """Returns the options that have an effect, by name."""
        options = options_of(type(self)).values()
        return {each.name: getattr(self, each.name) for each in options if each.applies(self)}

    @classmethod
    def from_json(cls: type[ConfigT], spec: specs.Spec, **options: Any) -> ConfigT:
        """Makes a config from JSON text or its parsed form. `options` override the spec's."""
        given = with_spec(cls, spec, options)
        require_all(cls, given)
        config = cls(**given)
        config.refuse_ignored(given)
        return config

    def to_json(self) -> dict[str, Any]:
        """Returns the spec of the options that are not at their defaults."""
        return specs.nest(changed(self), self._spec_keys())

    @classmethod
    def _spec_keys(cls) -> specs.Keys:
        """Returns the options that belong in each section of a spec."""
        return {"": list(options_of(cls))}

    @classmethod
    def _completed(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Adds the defaults that hold only where there is a spec."""
        return given


def changed(config: Config) -> dict[str, Any]:
    """Returns the options that are not at their defaults."""
    options = options_of(type(config))
    values = {name: getattr(config, name) for name in options}
    return {name: value for name, value in values.items() if value != options[name].default}


def with_spec(
    config_class: type[Config], spec: specs.Spec, given: dict[str, Any]
) -> dict[str, Any]:
    """Returns the options of a spec, overridden by those that are `given`."""
    return config_class._completed(specs.flatten(spec, config_class._spec_keys()) | given)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SeededConfig(Config):
    """The option that every config with random draws shares."""

    seed: int = option(
        0,
        "Fixes every random draw: partition, initial weights, cohorts, shuffles and dropout.",
        at_least=0,
        at_most=2**63 - 1,
    )
