"""Keyword arguments for a user's function or class, as --model_arg and --algorithm_arg give them.

An option holds them as texts NAME=VALUE. Each value gets its type from the function's signature.
"""

import ast
import contextlib
import inspect
import math
import reprlib
import types
import typing
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fedsim.base.errors import InputError, did_you_mean

_WORDS = {"true": True, "false": False, "none": None}
_MOST_CHARACTERS = 10_000
_NOT_LITERAL = (ValueError, SyntaxError, TypeError, MemoryError, RecursionError)
_TYPE_NAMES = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}


def as_texts(flag: str, given: object) -> tuple[str, ...]:
    """Returns a dict, a text or several texts as NAME=VALUE, sorted. A name's last value counts."""
    if isinstance(given, Mapping):
        given = [f"{name}={text_of(flag, value)}" for name, value in given.items()]
    items = given if isinstance(given, list | tuple) else [given]
    by_name = {}
    for item in items:
        name, equals, value = str(item).partition("=")
        if not (equals and name.strip().isidentifier()) or len(value) > _MOST_CHARACTERS:
            raise InputError(
                f"--{flag} must be NAME=VALUE, of at most {_MOST_CHARACTERS:,} characters, not "
                f"{reprlib.repr(item)}. Repeat the flag for each argument."
            )
        by_name[name.strip()] = value.strip()
    return tuple(f"{name}={by_name[name]}" for name in sorted(by_name))


def text_of(flag: str, value: object) -> str:
    """Returns the text that stands for a Python value."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, str) and literal(value) == value == value.strip():
        return value
    text = repr(value)
    if literal(text) != value:
        raise InputError(
            f"--{flag} takes numbers, texts, True, False, None and lists of those, not "
            f"{reprlib.repr(value)}. Bind any other value with functools.partial."
        )
    return text


def literal(text: str) -> Any:
    """Returns what a text is by itself: a number, a truth value, None, a list, or else text."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    with contextlib.suppress(*_NOT_LITERAL):
        value = ast.literal_eval(text)
        if not isinstance(value, complex | bytes | set | types.EllipsisType):
            return value
    return text


def by_name(texts: Iterable[str]) -> dict[str, str]:
    """Returns the text of each value."""
    return dict(text.split("=", 1) for text in texts)


def as_hyperparameters(flag: str, texts: Iterable[str]) -> dict[str, Any]:
    """Returns each argument as FLAG.NAME, in one form however it was spelt: 1e-1 is 0.1."""
    values = {name: literal(text) for name, text in by_name(texts).items()}
    return {
        f"{flag}.{name}": value if isinstance(value, int | float | str) else _spelt(value)
        for name, value in values.items()
    }


def _spelt(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def bind(
    flag: str, function: Callable[..., object], texts: Sequence[str], taken: Collection[str] = ()
) -> dict[str, Any]:
    """Returns the keyword arguments for `function`, each of the type that its signature asks for.

    `taken` names the parameters that fedsim itself fills.
    """
    signature = _signature(function)
    parameters = {
        name: parameter
        for name, parameter in signature.parameters.items()
        if name not in taken
        and parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    }
    takes_any = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
    owner = getattr(getattr(function, "func", function), "__name__", "it")
    arguments = {}
    for name, text in by_name(texts).items():
        if name in parameters:
            arguments[name] = _typed(f"--{flag}={name}", text, parameters[name])
        elif takes_any and name not in taken:
            arguments[name] = literal(text)
        else:
            known = f"It takes: {', '.join(parameters)}." if parameters else "It takes none."
            raise InputError(
                f'--{flag}: {owner} has no parameter "{name}". {known}'
                + did_you_mean(name, parameters)
            )
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in arguments:
            raise InputError(f'{owner} needs a value for "{name}". Add --{flag}={name}=VALUE.')
    return arguments


def _signature(function: Callable[..., object]) -> inspect.Signature:
    try:
        return inspect.signature(function, eval_str=True)
    except NameError:  # An annotation names what is imported only for type checkers.
        return inspect.signature(function)


def _typed(what: str, text: str, parameter: inspect.Parameter) -> Any:
    hint = parameter.annotation
    if hint is parameter.empty or isinstance(hint, str):
        hint = _hint_of(parameter.default)
        if text == "None":  # A default shows one type that is allowed, and not all of them.
            return None
    elif parameter.default is None:
        hint = typing.Optional[hint]  # noqa: UP045 (not every annotation supports |)
    try:
        return _convert(text, hint)
    except ValueError:
        raise InputError(f"{what} must be {_in_words(hint)}, not {reprlib.repr(text)}.") from None


def _hint_of(default: object) -> Any:
    """Returns the type that a default value suggests."""
    if type(default) is int:  # People write `dropout=0`, and mean any number.
        return int | float
    if type(default) in (float, bool, str):
        return type(default)
    if type(default) in (list, tuple):
        return type(default)
    return Any


def _convert(text: str, hint: Any) -> Any:
    """Raises ValueError if the text is no value of this type."""
    value = literal(text)
    origin = typing.get_origin(hint) or hint
    members = typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        for member in sorted(members, key=lambda member: member is str):  # Anything is text.
            with contextlib.suppress(ValueError):
                return _convert(text, member)
    elif origin is typing.Literal:
        for choice in members:
            if choice in (text, value):
                return choice
    elif origin in (list, tuple, Sequence):
        return _convert_items(text, members, list if origin is list else tuple)
    elif hint is str:
        return value if isinstance(value, str) else text
    elif hint in (int, float):
        is_number = type(value) is int or (type(value) is float and math.isfinite(value))
        if is_number and hint(value) == value:
            return hint(value)
    elif hint is bool:
        if value in (True, False):
            return bool(value)
    elif hint is not types.NoneType or value is None:
        return value
    raise ValueError(text)


def _convert_items(text: str, members: tuple[Any, ...], container: type) -> Any:
    value = literal(text)
    if isinstance(value, list | tuple):
        items = [repr(item) for item in value]
    else:
        items = [item.strip() for item in text.split(",") if item.strip()]
    is_fixed = len(members) > 1 and members[1] is not ...
    hints = members if is_fixed else [members[0] if members else Any] * len(items)
    return container(_convert(item, hint) for item, hint in zip(items, hints, strict=True))


def _in_words(hint: Any) -> str:
    origin = typing.get_origin(hint) or hint
    members = typing.get_args(hint)
    if hint == int | float:
        return _TYPE_NAMES[float]
    if origin is typing.Literal:
        return "one of " + ", ".join(map(str, members))
    if origin in (typing.Union, types.UnionType):
        return " or ".join(map(_in_words, members))
    return _TYPE_NAMES.get(hint, "None" if hint is types.NoneType else f"a {hint}")
