"""A user's own function, named as `path.py:function`."""

import ast
import contextlib
import hashlib
import logging
import runpy
import sys
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from fedsim.base import user_imports
from fedsim.base.errors import FedsimError, InputError, did_you_mean

_OF_IMPORTS = "_imports_digest"

_log = logging.getLogger(__name__)
_loaded: dict[str, tuple[Path, bytes]] = {}  # The file and text of each of the user's modules.
_folders: list[str] = []  # Those that were added to the import path, the latest first.


def is_reference(text: str) -> bool:
    path, _, name = text.rpartition(":")
    return path.endswith(".py") and name.isidentifier()


def _path(reference: str) -> Path:
    return Path(reference.rpartition(":")[0]).expanduser().resolve()


def digests(flag: str, reference: str) -> dict[str, str]:
    """Of the file's syntax tree, and those of the user's modules that it imports, if any.

    So comments and layout may change. Nothing is run.
    """
    path = _path(reference)
    found = {f"{flag}_digest": _digest(flag, path)}
    if modules := user_imports.find(flag, path):
        listing = repr(sorted((name, _digest(flag, file)) for name, file in modules.items()))
        found[f"{flag}{_OF_IMPORTS}"] = hashlib.sha256(listing.encode()).hexdigest()
    return found


def differing(found: Mapping[str, str], stored: Mapping[str, Any]) -> list[str]:
    """Names the digests that are not as stored. Early releases stored none of imports."""
    comparable = [name for name in found if name in stored or not is_of_imports(name)]
    return [name for name in comparable if found[name] != stored.get(name)]


def is_of_imports(digest_name: str) -> bool:
    return digest_name.endswith(_OF_IMPORTS)


def _digest(flag: str, path: Path) -> str:
    return hashlib.sha256(ast.unparse(user_imports.parse(flag, path)).encode()).hexdigest()


def _forget_stale(modules: dict[str, Path]) -> None:
    """Python keeps a module after its file has changed, and takes it for another folder's too."""
    now = {name: (file, file.read_bytes()) for name, file in modules.items()}
    if any(_loaded.get(name, state) != state for name, state in now.items()):
        packages = {name.partition(".")[0] for name in now}
        for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
            del sys.modules[name]
    _loaded.update(now)


def _warn_of_unwatched(flag: str, names: Iterable[str], watched: Collection[Path]) -> None:
    files = (getattr(sys.modules[name], "__dict__", {}).get("__file__") for name in names)
    installed = [Path(sys.base_prefix), Path(sys.prefix), Path(__file__).parents[1]]
    installed += [Path(entry) for entry in sys.path if any(Path(entry).glob("*.dist-info"))]
    for file in sorted({Path(file).resolve() for file in files if file} - set(watched)):
        if not any(file.is_relative_to(folder.resolve()) for folder in installed):
            _log.warning(
                "--%s imports %s, in which resuming and grids would not notice a change. Import "
                "it by name, from beside the file or from PYTHONPATH.",
                flag,
                file,
            )
            return


def load(flag: str, reference: str) -> Callable[..., Any]:
    """Runs the file, with its folder on the import path as a script's is."""
    path, name = _path(reference), reference.rpartition(":")[2]
    modules = user_imports.find(flag, path)
    _forget_stale(modules)
    # The folders of earlier files stay, for their imports within functions, but come after it.
    sys.path[:] = [entry for entry in sys.path if entry not in _folders]
    if str(path.parent) not in sys.path:
        _folders[:] = dict.fromkeys([str(path.parent), *_folders])
    sys.path.extend(_folders)
    before = set(sys.modules)
    with blamed(flag, reference):
        found = runpy.run_path(str(path), run_name=path.stem)
    _warn_of_unwatched(flag, sys.modules.keys() - before, [path, *modules.values()])
    if not callable(found.get(name)):
        functions = [other for other, value in found.items() if callable(value)]
        raise InputError(
            f'--{flag}: {path} has no function "{name}".{did_you_mean(name, functions)}'
        )
    return found[name]


@contextlib.contextmanager
def blamed(flag: str, reference: str) -> Iterator[None]:
    """Reports a failure of the user's code in one message, with its line."""
    try:
        yield
    except FedsimError:
        raise
    except Exception as error:
        path = str(_path(reference))
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == path]
        where = f" in line {lines[-1]}" if lines else ""
        raise InputError(
            f"--{flag}={reference} failed{where}: {type(error).__name__}: {error}"
        ) from error
