"""Pickles are never loaded, since loading one can run any code. Each kind gets a recipe instead."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data.files import streams
from fedsim.data.files.folders import File
from fedsim.data.reader_interface import Root

_TORCH = (".pt", ".pth")
_SUFFIXES = (".pkl", ".pickle", ".pck", ".joblib", *_TORCH)
_STARTS = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")  # Those of the protocols 2 to 5.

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


def is_pickle(file: File) -> bool:
    name = streams.plain_name(file.path.name).lower()
    if "." in name and not name.endswith(".p"):
        return name.endswith(_SUFFIXES)
    return _head(file.path).startswith(_STARTS)


def refusal(root: Root, files: Sequence[File]) -> InputError:
    """For a root whose only data is these pickles."""
    names = {file.path.name: file.path for file in files}
    for name, path in names.items():
        if re.fullmatch(r"data_batch_\d|test_batch", name):
            return _recipe(root, path, "is CIFAR-10's", "pickle", "*_batch*", _SAVE_CIFAR)
        if name in ("train", "test") and ("meta" in names or root.path.is_file()):
            return _recipe(root, path, "is CIFAR-100's", "pickle", "t[re]*[nt]", _SAVE_CIFAR)
    path = max((file.path for file in files), key=lambda path: path.stat().st_size)
    suffix = Path(streams.plain_name(path.name)).suffix
    pattern = f"*{path.name[path.name.rindex(suffix) :]}" if suffix else "*"
    what = "holds an array, an (x, y) pair or a dict of arrays"
    if suffix.lower() in _TORCH:
        load = "d = torch.load(p, 'cpu', weights_only=False); d = getattr(d, 'tensors', d)"
        return _recipe(root, path, what, "torch", pattern, f"{load}; {_SAVE_ARRAYS}")
    if suffix.lower() == ".joblib":
        return _recipe(root, path, what, "joblib", pattern, f"d = joblib.load(p); {_SAVE_ARRAYS}")
    if b"DataFrame" in _head(path):
        save = "pandas.read_pickle(p).rename(columns=str).to_parquet(f'{q}.parquet')"
        return _recipe(root, path, "holds a DataFrame", "pandas", pattern, save)
    # pandas also opens compressed pickles, and those of Python 2.
    save = f"d = pandas.read_pickle(p); {_SAVE_ARRAYS}"
    return _recipe(root, path, what, "pandas", pattern, save)


def refuse_objects(file: IO[bytes], path: Path, name: str, roots: Sequence[Root]) -> None:
    """Refuses an array of Python objects by its header, and leaves `file` at its start."""
    version = np.lib.format.read_magic(file)
    if version == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    if not dtype.hasobject:
        file.seek(0)
        return
    is_npz = path.suffix.lower() == ".npz"
    load = "np.load(p, allow_pickle=True)"
    what = "holds words, or rows of one length"
    if not shape:  # As np.save wraps a dict, and so PFLlib's files.
        what = "holds a dict of arrays, such as x and y"
        save = f"np.savez(f'{{q}}.npz', **{load}{f'[{name!r}]' * is_npz}.item())"
    elif is_npz:
        plain = f"{{k: v.tolist() if v.dtype == object else v for k, v in {load}.items()}}"
        save = f"np.savez(f'{{q}}.npz', **{plain})"
    else:
        save = f"d = {load}; np.save(f'{{q}}.npy', d.tolist() if d.dtype == object else d)"
    holders = (root for root in roots if root.path in (path, *path.parents))
    root = next(holders, roots[0])
    if root.path.is_file() and not is_npz and shape:  # The arrays beside it have to move with it.
        root = Root(path.resolve().parent, path.resolve().parent, root.split, [])
        path = path.resolve()
    raise _recipe(root, path, what, "", f"*{path.suffix}", save)


def _head(path: Path) -> bytes:
    with streams.reading(path, "data"), streams.open_bytes(path) as file:
        return file.read(100)


def _recipe(root: Root, path: Path, what: str, module: str, pattern: str, save: str) -> InputError:
    """The two lines write a new folder beside the old data, which they leave as it is."""
    given = root.given.resolve()
    new = given.with_name(f"{given.name.partition('.')[0]}_converted")
    modules = ", ".join(filter(None, ["numpy as np", "pathlib", module]))
    setup = f"import {modules}; new = pathlib.Path({str(new)!r})"
    if root.given != root.path:
        unpacked = str(new.with_name(f"{given.name.partition('.')[0]}_unpacked"))
        setup += f"; import shutil; shutil.unpack_archive({str(given)!r}, {unpacked!r})"
        setup += f"; old = pathlib.Path({unpacked!r})"
    else:
        setup += f"; old = pathlib.Path({str(given.parent if given.is_file() else given)!r})"
    files = f"[old / {given.name!r}]"
    if root.path.is_dir():
        files = f"filter(pathlib.Path.is_file, old.rglob({pattern!r}))"
    stem = ".with_suffix('')" * (1 if streams.plain_name(path.name) == path.name else 2)
    loop = (
        f"for p in {files}: q = new / p.relative_to(old){stem}; "
        f"q.parent.mkdir(parents=True, exist_ok=True); {save}"
    )
    shown = root.given / path.relative_to(root.path) if root.path.is_dir() else path
    return InputError(
        f"{shown} is pickled, and fedsim loads no pickle, since that can run any code. If you "
        f"trust it and it {what}, run these two lines of Python, and then give {new} as the "
        f"data:\n{setup}\n{loop}"
    )
