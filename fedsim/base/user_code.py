"""A user's own function or class: loading it, noticing that it changed, and reporting its errors.

An option holds it as a reference, which is text: `path.py:name`, or `<name>` for an object that
was given from Python.
"""

import contextlib
import hashlib
import logging
import re
import runpy
import sys
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from fedsim.base import user_imports, user_objects
from fedsim.base.errors import FedsimError, InputError, did_you_mean

# Stands for the digest of an object whose changes could go unnoticed. It matches nothing.
NO_DIGEST = "unknown"

_IMPORTS_SUFFIX = "_imports_digest"
_OBJECT_NAME = re.compile(r"<\w+>")

_log = logging.getLogger(__name__)
# The file and text of each of the user's modules, as it was when it was last loaded.
_loaded: dict[str, tuple[Path, bytes]] = {}
# The folders that `load` has added to the import path, the latest first.
_added_folders: list[str] = []


class ObjectReference(str):
    """The text `<name>`, which also carries the object. Files hold the text alone."""

    target: Any

    def __new__(cls, target: object, name: str | None = None) -> Self:
        name = re.sub(r"\W", "", name or user_objects.name_of(target))
        reference = super().__new__(cls, f"<{name}>")
        reference.target = target
        return reference

    def __reduce__(self) -> tuple[type, tuple[object, str]]:
        return type(self), (self.target, name_of(self))

    def __str__(self) -> str:
        return self


def is_reference(text: str) -> bool:
    """Whether an option's value is the user's own code, and not a name from a table."""
    return is_file_reference(text) or is_object_reference(text)


def is_file_reference(text: str) -> bool:
    path, _, name = text.rpartition(":")
    return path.endswith(".py") and name.isidentifier()


def is_object_reference(text: str) -> bool:
    return _OBJECT_NAME.fullmatch(text) is not None


def name_of(reference: str) -> str:
    """Returns the name of the function or class."""
    return reference.rpartition(":")[2].strip("<>")


def load(flag: str, reference: str) -> Callable[..., Any]:
    """Returns the function or class. A file is run with its folder on the import path."""
    if is_object_reference(reference):
        return _target(flag, reference)
    path = _path(reference)
    modules = user_imports.find(flag, path)
    _forget_stale(modules)
    _add_to_import_path(path.parent)
    imported_before = set(sys.modules)
    with blamed(flag, reference):
        defined = runpy.run_path(str(path), run_name=path.stem)
    _warn_of_unwatched(flag, sys.modules.keys() - imported_before, [path, *modules.values()])
    name = name_of(reference)
    if not callable(defined.get(name)):
        functions = [other for other, value in defined.items() if callable(value)]
        raise InputError(
            f'--{flag}: {path} has no class or function "{name}".{did_you_mean(name, functions)}'
        )
    return defined[name]


@contextlib.contextmanager
def import_path_restored() -> Iterator[None]:
    """Takes the folders that `load` added off the import path when the block ends.

    They stay until then, because the user's functions may import when they are called.
    """
    try:
        yield
    finally:
        sys.path[:] = [entry for entry in sys.path if entry not in _added_folders]
        _added_folders.clear()


@contextlib.contextmanager
def blamed(flag: str, reference: str) -> Iterator[None]:
    """Reports a failure of the user's code in one message, with its line."""
    try:
        yield
    except FedsimError:
        raise
    except Exception as error:
        where = ""
        if is_file_reference(reference):
            path = str(_path(reference))
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == path]
            if lines:
                where = f" in line {lines[-1]}"
        raise InputError(
            f"--{flag}={reference} failed{where}: {type(error).__name__}: {error}"
        ) from error


def digests(flag: str, reference: str) -> dict[str, str]:
    """Returns a digest of the code, and one of the user's modules that it imports, if any.

    Nothing is run. Comments and layout may change without changing a digest.
    """
    if is_object_reference(reference):
        digest = user_objects.digest(flag, _target(flag, reference))
        return {f"{flag}_digest": digest or NO_DIGEST}
    path = _path(reference)
    found = {f"{flag}_digest": user_imports.digest(flag, path)}
    if modules := user_imports.find(flag, path):
        listing = sorted((name, user_imports.digest(flag, file)) for name, file in modules.items())
        found[f"{flag}{_IMPORTS_SUFFIX}"] = hashlib.sha256(repr(listing).encode()).hexdigest()
    return found


def differing(found: Mapping[str, str], stored: Mapping[str, object]) -> list[str]:
    """Names the digests that are not as stored. Early releases stored no digest of imports."""
    comparable = [name for name in found if name in stored or not is_of_imports(name)]
    return [
        name for name in comparable if NO_DIGEST in found[name] or found[name] != stored.get(name)
    ]


def is_of_imports(digest_name: str) -> bool:
    return digest_name.endswith(_IMPORTS_SUFFIX)


def _path(reference: str) -> Path:
    return Path(reference.rpartition(":")[0]).expanduser().resolve()


def _target(flag: str, reference: str) -> Callable[..., Any]:
    if not isinstance(reference, ObjectReference):
        raise InputError(
            f"--{flag}={reference} was a Python object in the program that gave it, and is not at "
            f"hand here. Put it in a file, and train with --{flag}=path.py:{name_of(reference)}."
        )
    return reference.target


def _add_to_import_path(folder: Path) -> None:
    """The folders of earlier files stay, for their imports within functions, but come after it."""
    sys.path[:] = [entry for entry in sys.path if entry not in _added_folders]
    if str(folder) not in sys.path:
        _added_folders[:] = dict.fromkeys([str(folder), *_added_folders])
    sys.path.extend(_added_folders)


def _forget_stale(modules: dict[str, Path]) -> None:
    """Python keeps a module after its file has changed, and takes it for another folder's too."""
    current = {name: (file, file.read_bytes()) for name, file in modules.items()}
    if any(_loaded.get(name, state) != state for name, state in current.items()):
        packages = {name.partition(".")[0] for name in current}
        stale = [name for name in sys.modules if name.partition(".")[0] in packages]
        for name in stale:
            del sys.modules[name]
    _loaded.update(current)


def _warn_of_unwatched(flag: str, imported: Iterable[str], watched: Collection[Path]) -> None:
    """Names the first of the user's modules that was imported but is in no digest."""
    # Reading `__dict__` does not wake a module that loads lazily.
    files = (getattr(sys.modules[name], "__dict__", {}).get("__file__") for name in imported)
    for file in sorted({Path(file).resolve() for file in files if file} - set(watched)):
        if not user_imports.is_installed(file):
            _log.warning(
                "--%s imports %s, in which resuming and grids would not notice a change. Import "
                "it by name, from beside the file or from PYTHONPATH.",
                flag,
                file,
            )
            return
