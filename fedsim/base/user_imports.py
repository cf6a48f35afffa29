"""The user's own modules that a file of theirs imports, found without running any of them."""

import ast
import functools
import hashlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path

from fedsim.base.errors import InputError

_IMPORTING_CALLS = ("import_module", "__import__")


def find(flag: str, path: Path) -> dict[str, Path]:
    """Returns the modules by name, at any depth. They lie beside the file, or in PYTHONPATH."""
    listed = [Path(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    folders = [folder for folder in listed if not _holds_packages(folder)]
    folders.append(path.parent)
    PathFinder.invalidate_caches()
    found: dict[str, Path] = {}
    unread = [("", path)]  # Each file, with the package in which its relative imports start.
    while unread:
        package, file = unread.pop()
        for name in _imported_names(_parse(flag, file), package):
            for module, source in _sources(name, folders):
                if module in found or source == path:
                    continue
                found[module] = source
                is_package = source.name == "__init__.py"
                unread.append((module if is_package else module.rpartition(".")[0], source))
    return found


def digest(flag: str, path: Path) -> str:
    """Returns a digest of the file's syntax tree, which comments and layout are no part of."""
    return hashlib.sha256(ast.unparse(_parse(flag, path)).encode()).hexdigest()


def is_installed(file: Path) -> bool:
    """Whether a module's file is Python's, fedsim's or an installed package's."""
    file = file.resolve()
    return any(file.is_relative_to(folder) for folder in _installed_folders(tuple(sys.path)))


@functools.lru_cache(maxsize=1)
def _installed_folders(import_path: tuple[str, ...]) -> list[Path]:
    folders = [Path(sys.base_prefix), Path(sys.prefix), Path(__file__).parents[1]]
    folders += [Path(entry) for entry in import_path if _holds_packages(Path(entry))]
    return [folder.resolve() for folder in folders]


def _holds_packages(folder: Path) -> bool:
    return any(folder.glob("*.dist-info"))


def _parse(flag: str, path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes())
    except OSError as error:
        raise InputError(f"--{flag}: cannot read {path}: {error.strerror}.") from error
    except (SyntaxError, ValueError, RecursionError) as error:
        raise InputError(f"--{flag}: {path} is not valid Python: {error}.") from error


def _imported_names(tree: ast.Module, package: str) -> Iterator[str]:
    """Yields each name that may be a module. In `from a import b`, that is `a.b`."""
    depth = len(package.split(".")) if package else 0
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module=module, names=names, level=level) if level <= depth:
                parent = importlib.util.resolve_name("." * level + (module or ""), package)
                yield from (f"{parent}.{alias.name}" for alias in names)
            case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_]):
                if ast.unparse(function).endswith(_IMPORTING_CALLS):
                    yield name


def _sources(name: str, folders: list[Path]) -> Iterator[tuple[str, Path]]:
    """Yields the module and the packages above it, as far as they are Python files in `folders`."""
    parts = name.split(".")
    if parts[0] == "fedsim":
        return
    places = [str(folder) for folder in folders]
    for depth, part in enumerate(parts, 1):
        spec = PathFinder.find_spec(part, places) if part else None
        if spec is None:
            return
        if spec.origin and spec.origin.endswith(".py"):
            yield ".".join(parts[:depth]), Path(spec.origin).resolve()
        places = [str(Path(place, part)) for place in places if Path(place, part).is_dir()]
