"""A digest of a function or class that was given from Python, and so may have no file of its own.

It covers the object's code, and the values, functions and classes that the code refers to. The
rest of the program may change, as it does when a script raises its number of rounds.
"""

import dataclasses
import dis
import enum
import functools
import hashlib
import importlib.util
import sys
import types
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath

import numpy as np

from fedsim.base import user_imports

_PLAIN = (type(None), type(...), int, float, complex, str, bytes, range, slice, PurePath, enum.Enum)
# What Python keeps in a class about its place in a file and its instances.
_BOOKKEEPING = {"__dict__", "__doc__", "__firstlineno__", "__module__", "__weakref__", "_abc_impl"}


class _OpaqueError(Exception):
    """The object refers to a value whose content cannot be read off, such as an open file."""


def digest(flag: str, target: object) -> str | None:
    """Returns None if a change in the object could go unnoticed."""
    try:
        description = _Describer(flag).describe(target)
    except (_OpaqueError, RecursionError):
        return None
    return hashlib.sha256(repr(description).encode()).hexdigest()


class _Describer:
    """Turns a value into nested lists of text that are the same in every process."""

    def __init__(self, flag: str):
        self._flag = flag
        self._definitions: list[object] = []

    def describe(self, value: object) -> object:
        match value:
            case _ if isinstance(value, _PLAIN):
                return repr(value)
            case np.ndarray() | np.generic() if not value.dtype.hasobject:
                return [value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
            case list() | tuple():
                return [self.describe(item) for item in value]
            case set() | frozenset():
                return sorted(repr(self.describe(item)) for item in value)
            case Mapping():
                return self.describe(list(value.items()))
            case functools.partial():
                return self.describe([value.func, value.args, value.keywords])
            case staticmethod() | classmethod():
                return self.describe(value.__func__)
            case types.MethodType():
                return self.describe([value.__func__, value.__self__])
            case property():
                return self.describe(value.fget)
            case types.CodeType():
                return self.describe([value.co_code, value.co_consts, value.co_names])
            case types.ModuleType():
                return self._module(value.__name__, vars(value).get("__file__"))
            case types.FunctionType() | types.BuiltinFunctionType() | type():
                return self._definition(value)
            case types.SimpleNamespace():
                return self.describe(vars(value))
        if _is_users(type(value)) and hasattr(value, "__dict__"):
            return self.describe([type(value), vars(value)])
        raise _OpaqueError

    def _module(self, name: str, file: str | None) -> object:
        if not file or not file.endswith(".py") or user_imports.is_installed(Path(file)):
            return name
        files = [Path(file), *user_imports.find(self._flag, Path(file)).values()]
        return [user_imports.digest(self._flag, path) for path in files]

    def _definition(
        self, definition: types.FunctionType | types.BuiltinFunctionType | type
    ) -> object:
        if any(definition is earlier for earlier in self._definitions):
            return definition.__qualname__
        self._definitions.append(definition)
        if isinstance(definition, types.FunctionType):
            return self._function(definition)
        if not isinstance(definition, type) or not _is_users(definition):
            return f"{definition.__module__}.{definition.__qualname__}"
        members = {
            name: member
            for name, member in vars(definition).items()
            if name not in _BOOKKEEPING and not _is_written_by_dataclasses(definition, name)
        }
        return self.describe([definition.__bases__, members])

    def _function(self, function: types.FunctionType) -> object:
        try:
            closure = [cell.cell_contents for cell in function.__closure__ or ()]
        except ValueError as error:  # A variable of the enclosing function is not yet set.
            raise _OpaqueError from error
        if not _is_users(function):
            # A library's decorator keeps the user's function in its closure.
            wrapped = [value for value in closure if callable(value) and _is_users(value)]
            return [function.__module__, function.__qualname__, self.describe(wrapped)]
        known = function.__globals__
        used = {name: known[name] for name in _names_in(function.__code__) if name in known}
        imported = [self._module(name, _file_of(name)) for name in _imports_in(function.__code__)]
        defaults = [function.__defaults__, function.__kwdefaults__]
        return self.describe([function.__code__, defaults, closure, used, imported])


def _is_users(definition: object) -> bool:
    """Whether a class or function comes from the user's program, and not from a library."""
    if isinstance(definition, types.FunctionType):
        module_name = definition.__globals__.get("__name__", "")
    else:
        module_name = getattr(definition, "__module__", None) or "builtins"
    if module_name in sys.builtin_module_names:
        return False
    file = getattr(sys.modules.get(module_name), "__file__", None)
    return module_name == "__main__" or file is None or not user_imports.is_installed(Path(file))


def _is_written_by_dataclasses(owner: type, name: str) -> bool:
    is_special = name.startswith("__") and name not in ("__call__", "__post_init__")
    return name == "__annotations__" or (is_special and dataclasses.is_dataclass(owner))


def _code_within(code: types.CodeType) -> Iterator[types.CodeType]:
    """Yields the code, and that of every function which it defines."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _code_within(constant)


def _names_in(code: types.CodeType) -> list[str]:
    """Returns the names that the code may look up among its globals."""
    return [name for part in _code_within(code) for name in part.co_names]


def _imports_in(code: types.CodeType) -> list[str]:
    """Returns the modules that the code imports when it runs."""
    steps = [step for part in _code_within(code) for step in dis.get_instructions(part)]
    return [step.argval for step in steps if step.opname == "IMPORT_NAME"]


def _file_of(module_name: str) -> str | None:
    """Returns the file of a module that is not in a package. Nothing is imported to find it."""
    package = module_name.partition(".")[0]
    spec = importlib.util.find_spec(package) if package else None
    if spec is None:
        raise _OpaqueError
    if spec.submodule_search_locations is None:
        return spec.origin
    if all(user_imports.is_installed(Path(folder)) for folder in spec.submodule_search_locations):
        return None
    raise _OpaqueError  # Which modules of the user's package it takes is not known.
