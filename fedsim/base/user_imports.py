"""The user's own modules that a file of theirs imports, found without running any of them."""

import ast
import importlib.util
import os
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path

from fedsim.base.errors import InputError

_IMPORTING_CALLS = ("import_module", "__import__")


def parse(flag: str, path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes())
    except OSError as error:
        raise InputError(f"--{flag}: cannot read {path}: {error.strerror}.") from error
    except (SyntaxError, ValueError, RecursionError) as error:
        raise InputError(f"--{flag}: {path} is not valid Python: {error}.") from error


def find(flag: str, path: Path) -> dict[str, Path]:
    """Returns them by name, at any depth. They lie beside the file, or in PYTHONPATH."""
    listed = [Path(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    # A folder of installed packages is not the user's code.
    folders = [*(folder for folder in listed if not any(folder.glob("*.dist-info"))), path.parent]
    PathFinder.invalidate_caches()
    found: dict[str, Path] = {}
    waiting = [("", path)]
    while waiting:
        package, file = waiting.pop()
        for name in _imported_names(parse(flag, file), package):
            for module, source in _sources(name, folders):
                if module not in found and source != path:
                    found[module] = source
                    is_package = source.name == "__init__.py"
                    waiting.append((module if is_package else module.rpartition(".")[0], source))
    return found


def _imported_names(tree: ast.Module, package: str) -> Iterator[str]:
    """In `from a import b`, b may be a module, so a.b is among them."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module=module, names=names, level=level):
                if level <= len(package.split(".")) * bool(package):
                    parent = importlib.util.resolve_name("." * level + (module or ""), package)
                    yield from (f"{parent}.{alias.name}" for alias in names)
            case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_]):
                if ast.unparse(function).endswith(_IMPORTING_CALLS):
                    yield name


def _sources(name: str, folders: list[Path]) -> Iterator[tuple[str, Path]]:
    """Yields the module and the packages above it, as far as they are Python files in `folders`."""
    parts = name.split(".")
    places = [str(folder) for folder in folders]
    for depth, part in enumerate(parts, 1):
        spec = part and parts[0] != "fedsim" and PathFinder.find_spec(part, places)
        if not spec:
            return
        if spec.origin and spec.origin.endswith(".py"):
            yield ".".join(parts[:depth]), Path(spec.origin).resolve()
        places = [str(Path(place, part)) for place in places if Path(place, part).is_dir()]
