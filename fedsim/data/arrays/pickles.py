"""Pickles are never loaded, since loading one can run any code. Each kind gets a recipe instead."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data.file_finder import Root, matching_name
from fedsim.data.files import streams
from fedsim.data.files.folders import File

_TORCH = (".pt", ".pth")
_SUFFIXES = (".pkl", ".pickle", ".pck", ".joblib", *_TORCH)
_STARTS = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")  # Those of the protocols 2 to 5.
_HEAD_BYTES = 100  # Enough to hold the name of the pickled class.

# Each recipe is run for a file p, and saves to q, which has no suffix yet.
_SAVE_ARRAYS = (
    "np.save(f'{q}.npy', d) if hasattr(d, 'shape') else "
    "np.savez(f'{q}.npz', **(d if isinstance(d, dict) else dict(x=d[0], y=d[1])))"
)
_SAVE_CIFAR = (
    "d = pickle.loads(p.read_bytes(), encoding='bytes'); "
    "np.savez(q.with_name(q.name.replace('data_', 'train_')), "
    "x=d[b'data'].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), "
    "y=d.get(b'labels', d.get(b'fine_labels')))"
)


class _Recipe(NamedTuple):
    """How the user can convert pickles, in two lines of Python."""

    condition: str  # What the file must be for it to work, in words that follow "if it".
    module: str  # What it imports besides NumPy, if anything.
    pattern: str  # Matches the files to convert.
    convert: str  # The code for one file.


def is_pickle(file: File) -> bool:
    """Returns whether a file is a pickle, by its suffix or, without a clear one, by its start."""
    name = matching_name(file.path)
    if "." in name and not name.endswith(".p"):
        return name.endswith(_SUFFIXES)
    return _head(file.path).startswith(_STARTS)


def refusal(root: Root, files: Sequence[File]) -> InputError:
    """Returns the error for a root whose only data is these pickles."""
    paths = {file.path.name: file.path for file in files}
    for name, path in paths.items():
        if re.fullmatch(r"data_batch_\d|test_batch", name):
            return _error(root, path, _Recipe("is CIFAR-10's", "pickle", "*_batch*", _SAVE_CIFAR))
        if name in ("train", "test") and ("meta" in paths or root.path.is_file()):
            recipe = _Recipe("is CIFAR-100's", "pickle", "t[re]*[nt]", _SAVE_CIFAR)
            return _error(root, path, recipe)
    largest = max((file.path for file in files), key=lambda path: path.stat().st_size)
    return _error(root, largest, _recipe_for_pickle(largest))


def refuse_objects(file: IO[bytes], path: Path, name: str, roots: Sequence[Root]) -> None:
    """Refuses an array of Python objects by its header, and leaves `file` at its start.

    `name` is the array's name, if `path` is an .npz file.
    """
    if np.lib.format.read_magic(file) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    if not dtype.hasobject:
        file.seek(0)
        return
    is_npz = path.suffix.lower() == ".npz"
    is_dict = not shape  # As np.save wraps a dict, and so PFLlib's files.
    recipe = _recipe_for_objects(path, name, is_npz=is_npz, is_dict=is_dict)
    holders = (root for root in roots if root.path in (path, *path.parents))
    root = next(holders, roots[0])
    if root.path.is_file() and not is_npz and not is_dict:
        path = path.resolve()
        root = Root(path.parent, path.parent, root.split, [])  # The arrays beside it must move too.
    raise _error(root, path, recipe)


def _recipe_for_pickle(path: Path) -> _Recipe:
    suffix = Path(streams.plain_name(path.name)).suffix
    pattern = f"*{path.name[path.name.rindex(suffix) :]}" if suffix else "*"
    condition = "holds an array, an (x, y) pair or a dict of arrays"
    if suffix.lower() in _TORCH:
        load = "d = torch.load(p, 'cpu', weights_only=False); d = getattr(d, 'tensors', d)"
        return _Recipe(condition, "torch", pattern, f"{load}; {_SAVE_ARRAYS}")
    if suffix.lower() == ".joblib":
        return _Recipe(condition, "joblib", pattern, f"d = joblib.load(p); {_SAVE_ARRAYS}")
    if b"DataFrame" in _head(path):
        convert = "pandas.read_pickle(p).rename(columns=str).to_parquet(f'{q}.parquet')"
        return _Recipe("holds a DataFrame", "pandas", pattern, convert)
    # pandas also opens compressed pickles, and those of Python 2.
    return _Recipe(condition, "pandas", pattern, f"d = pandas.read_pickle(p); {_SAVE_ARRAYS}")


def _recipe_for_objects(path: Path, name: str, *, is_npz: bool, is_dict: bool) -> _Recipe:
    load = "np.load(p, allow_pickle=True)"
    condition = "holds words, or rows of one length"
    if is_dict:
        condition = "holds a dict of arrays, such as x and y"
        array = f"{load}[{name!r}]" if is_npz else load
        convert = f"np.savez(f'{{q}}.npz', **{array}.item())"
    elif is_npz:
        plain = f"{{k: v.tolist() if v.dtype == object else v for k, v in {load}.items()}}"
        convert = f"np.savez(f'{{q}}.npz', **{plain})"
    else:
        convert = f"d = {load}; np.save(f'{{q}}.npy', d.tolist() if d.dtype == object else d)"
    return _Recipe(condition, "", f"*{path.suffix}", convert)


def _head(path: Path) -> bytes:
    with streams.reading(path, "data"), streams.open_bytes(path) as file:
        return file.read(_HEAD_BYTES)


def _error(root: Root, path: Path, recipe: _Recipe) -> InputError:
    """The two lines write a new folder beside the old data, which they leave as it is."""
    new = _sibling(root, "converted")
    shown = root.given / path.relative_to(root.path) if root.path.is_dir() else path
    return InputError(
        f"{shown} is pickled, and fedsim loads no pickle, since that can run any code. If you "
        f"trust it and it {recipe.condition}, run these two lines of Python, and then give {new} "
        f"as the data:\n{_setup_line(root, new, recipe)}\n{_loop_line(root, path, recipe)}"
    )


def _sibling(root: Root, ending: str) -> Path:
    given = root.given.resolve()
    stem = given.name.partition(".")[0]
    return given.with_name(f"{stem}_{ending}")


def _setup_line(root: Root, new: Path, recipe: _Recipe) -> str:
    """Returns the code that imports the modules, and names the folders `old` and `new`."""
    given = root.given.resolve()
    modules = ", ".join(filter(None, ["numpy as np", "pathlib", recipe.module]))
    statements = [f"import {modules}", f"new = pathlib.Path({str(new)!r})"]
    if root.given != root.path:
        old = _sibling(root, "unpacked")
        statements += ["import shutil", f"shutil.unpack_archive({str(given)!r}, {str(old)!r})"]
    else:
        old = given.parent if given.is_file() else given
    statements.append(f"old = pathlib.Path({str(old)!r})")
    return "; ".join(statements)


def _loop_line(root: Root, path: Path, recipe: _Recipe) -> str:
    if root.path.is_dir():
        files = f"filter(pathlib.Path.is_file, old.rglob({recipe.pattern!r}))"
    else:
        files = f"[old / {root.given.resolve().name!r}]"
    target = "new / p.relative_to(old).with_suffix('')"
    if streams.is_compressed(path):  # It has a second suffix, for compression.
        target += ".with_suffix('')"
    return (
        f"for p in {files}: q = {target}; "
        f"q.parent.mkdir(parents=True, exist_ok=True); {recipe.convert}"
    )
