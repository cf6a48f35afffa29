"""A digest of a function or class that was given from Python, and so may have no file of its own.

It covers the object's code, and the values, functions and classes that the code refers to. The
rest of the program may change, as it does when a script raises its number of rounds.
"""

import dis
import enum
import functools
import hashlib
import importlib.util
import inspect
import re
import sys
import types
from collections.abc import Mapping
from pathlib import Path, PurePath

import numpy as np

from fedsim.base import user_imports

_PLAIN = (type(None), type(...), int, float, complex, str, bytes, range, slice, PurePath, enum.Enum)
# What Python keeps in a class about its place in a file and its instances.
_BOOKKEEPING = {"__dict__", "__doc__", "__firstlineno__", "__module__", "__weakref__", "_abc_impl"}


class _OpaqueError(Exception):
    """The object refers to a value whose content cannot be read off, such as an open file."""


def name_of(target: object) -> str:
    """Returns the name of a function or class, or the one that a Keras loss or metric was given."""
    target = getattr(target, "func", target)  # A `functools.partial` has no name of its own.
    if hasattr(target, "__name__"):
        return target.__name__
    class_name = type(target).__name__
    given = getattr(target, "name", None)
    if not isinstance(given, str):
        return class_name
    # Keras makes a name from the class's, and numbers it by how many there have been.
    is_made_up = re.fullmatch(rf"{class_name.lower()}\d*", given.replace("_", ""))
    return class_name if is_made_up else given


def is_keras_own(part: object) -> bool:
    """Whether a class, an instance or a function is defined by Keras, and not by the user."""
    module = getattr(getattr(part, "func", part), "__module__", None) or ""
    return module.partition(".")[0] in ("keras", "tf_keras")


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
        if _is_keras_loss_or_metric(value):
            settings = value.get_config() | {"name": name_of(value)}  # type: ignore[attr-defined]
            if _is_users(type(value)):  # Its config may leave out its own arguments.
                settings |= _plain_attributes(value)
            return self.describe([type(value), settings])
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
            if name not in _BOOKKEEPING and not _is_generated(name, member)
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
        code = function.__code__
        known = function.__globals__
        names = _operands(code, "LOAD_GLOBAL", "LOAD_NAME")
        used = {name: known[name] for name in names if name in known}
        imported = [self._module(name, _file_of(name)) for name in _operands(code, "IMPORT_NAME")]
        attributes = _module_attributes(code, [*used.values(), *closure])
        defaults = [function.__defaults__, function.__kwdefaults__]
        return self.describe([code, defaults, closure, used, imported, attributes, vars(function)])


def _is_keras_loss_or_metric(value: object) -> bool:
    return any(
        base.__name__ in ("Loss", "Metric") and base.__module__.startswith(("keras.", "tf_keras."))
        for base in type(value).__mro__
    )


def _plain_attributes(value: object) -> dict[str, object]:
    """Returns the settings of a user's subclass of Keras, without what Keras itself keeps there."""
    own = type(value).__init__.__code__.co_names
    return {
        name: member
        for name, member in vars(value).items()
        if name in own and not hasattr(member, "assign")  # A metric's variables hold no setting.
    }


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


def _is_generated(name: str, member: object) -> bool:
    """Whether a member of a class only repeats its declarations, as a dataclass's methods do."""
    if name in ("__annotations__", "__dataclass_fields__", "__dataclass_params__"):
        return True
    code = getattr(inspect.unwrap(member), "__code__", None) if callable(member) else None
    return code is not None and code.co_qualname.startswith("__create_fn__")


def _operands(code: types.CodeType, *operations: str) -> list[str]:
    """Returns the names that these operations take in the code, and in functions within it."""
    names = [step.argval for step in dis.get_instructions(code) if step.opname in operations]
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            names += _operands(constant, *operations)
    return names


def _module_attributes(code: types.CodeType, values: list[object]) -> list[object]:
    """Returns what the code may read of the user's modules, which a program can set as it runs."""
    names = _operands(code, "LOAD_ATTR", "LOAD_METHOD")
    modules = [vars(value) for value in values if isinstance(value, types.ModuleType)]
    return [
        module[name]
        for module in modules
        if module.get("__file__") and not user_imports.is_installed(Path(module["__file__"]))
        for name in names
        if name in module
    ]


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
