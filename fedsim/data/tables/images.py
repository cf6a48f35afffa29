"""A table's column of images, each given as a path or as the bytes of its file."""

import contextlib
import io
import os
import re
import urllib.parse
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedsim.base.errors import InputError
from fedsim.data import limits
from fedsim.data.files import streams
from fedsim.data.reader_interface import Build, Input
from fedsim.data.store import linked
from fedsim.data.tables import cells
from fedsim.data.tables.spool import Spool

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_SUFFIX = r"(?i)\.(png|jpe?g|bmp|gif|tiff?|webp|p[gp]m)$"
# Kaggle's tables name an image without its suffix.
_SUFFIXES_TRIED = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".PNG", ".JPG", ".JPEG")
_SPARK_FIELDS = {"height", "width", "nChannels", "mode", "data"}
# For each of OpenCV's types of 8 bits a channel: Pillow's mode, and the order of the bytes.
_SPARK_MODES = {0: ("L", "L"), 16: ("RGB", "BGR"), 24: ("RGB", "BGRX")}
_MOST_SUBFOLDERS = 100  # Of a folder in which an image is looked for.


def holds_bytes(column: Any) -> bool:
    """Whether this is Hugging Face's or Spark's struct for an image, or a column of image files."""
    from PIL import Image

    if _is_spark(column):
        return True
    if _is_struct(column):
        column = column.field("bytes")
        if column.null_count == len(column):
            return True
    if not _is_binary(column) or not len(column := column.drop_null()):
        return False
    try:
        Image.open(io.BytesIO(column[0].as_py()), formats=_FORMATS).close()
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError, SyntaxError):
        return False
    return True


def holds_paths(column: Any) -> bool:
    if not cells.is_text(column):
        return False
    if len(column) > 1 and not holds_paths(column[:1]):  # Most columns show it at once.
        return False
    names = cells.present(column).drop_null()
    # A few names that repeat, such as those of icons, are categories.
    is_varied = len(pc.unique(names)) > len(names) / 2
    return is_varied and len(cells.matching(names, _SUFFIX)) == len(names)


def _is_struct(column: Any) -> bool:
    return pa.types.is_struct(column.type) and {"bytes", "path"} <= {f.name for f in column.type}


def _is_spark(column: Any) -> bool:
    return pa.types.is_struct(column.type) and {f.name for f in column.type} >= _SPARK_FIELDS


def _spark_file(cell: dict[str, Any], row: int) -> bytes:
    """Spark's image source saves bare pixels, blue first. Returns them as an image file."""
    from PIL import Image

    size = (cell["width"] or 0, cell["height"] or 0)
    mode, order = _SPARK_MODES.get(cell["mode"], ("", ""))
    if not mode or min(size) < 1 or len(cell["data"] or b"") != size[0] * size[1] * len(order):
        raise cells.BadCell(
            row, "there is no image of 8 bits a channel", " Load it with Spark's dropInvalid."
        )
    file = io.BytesIO()
    Image.frombytes(mode, size, cell["data"], "raw", order).save(file, "PPM")
    return file.getvalue()


def _is_binary(column: Any) -> bool:
    kinds = (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_fixed_size_binary)
    return any(is_kind(column.type) for is_kind in kinds)


class _Image(NamedTuple):
    content: Path | range  # A file, or a place in the spool.
    table: Path
    row: int

    def __str__(self) -> str:
        if isinstance(self.content, Path):
            return str(self.content)
        return f"the image in data row {self.row} of {self.table}"


class Images:
    """Checks every header before it decodes any image, since one in colour makes all colour."""

    def __init__(self, build: Build, spool: Spool):
        self._build = build
        self._spool = spool
        self._images: list[_Image] = []
        self._finders: dict[Input, _Finder] = {}
        self.shape: tuple[int, ...] = ()

    def add(self, column: Any, source: Input, rows_before: int) -> None:
        is_spark = _is_spark(column)
        if not (is_spark or _is_struct(column) or _is_binary(column)):
            column = cells.words(column)
        added = []
        for row, cell in enumerate(column.to_pylist()):
            if isinstance(cell, dict):
                cell = _spark_file(cell, row) if is_spark else cell["bytes"] or cell["path"]
            if not cell:
                raise cells.BadCell(row, "there is no image")
            if isinstance(cell, bytes):
                content: Path | range = self._spool.put(cell)
            else:
                content = self._find(cell, source, row)
            added.append(_Image(content, source.path, rows_before + row + 1))
        linked.add(self._build.scratch, (i.content for i in added if isinstance(i.content, Path)))
        for image in added:
            self._images.append(image)
            self._check(image)

    def pixels(self, rows: np.ndarray) -> np.ndarray:
        pixels = np.empty((len(rows), *self.shape), np.uint8)
        for place, row in enumerate(rows):
            with self._open(self._images[row]) as opened:
                pixels[place] = opened.convert("RGB" if len(self.shape) == 3 else "L")
        return pixels

    def _find(self, name: str, source: Input, row: int) -> Path:
        if source not in self._finders:
            self._finders[source] = _Finder(source, self._build)
        try:
            return self._finders[source].find(name)
        except LookupError as error:
            raise cells.BadCell(row, str(error)) from error

    def _check(self, image: _Image) -> None:
        with self._open(image) as opened:
            size = (opened.height, opened.width)
            mode = opened.mode
        self.shape = self.shape or size
        if size != self.shape[:2]:
            raise InputError(
                f"The images differ in size: {image} is {size[1]}x{size[0]} pixels but "
                f"{self._images[0]} is {self.shape[1]}x{self.shape[0]}. Resize them to one size."
            )
        if mode.startswith(("I", "F")):
            raise InputError(f"There are over 8 bits a channel in {image}. Save it with 8.")
        if mode not in ("1", "L", "LA"):
            self.shape = (*size, 3)
        values = int(np.prod(self.shape))
        if values > limits.MAX_INPUTS or values * len(self._images) > limits.MAX_BYTES:
            raise InputError(
                f"{image.table} has images of shape {list(self.shape)}. The limits are "
                f"{limits.MAX_INPUTS:,} numbers an example and {limits.MAX_BYTES >> 30} GiB."
            )

    @contextlib.contextmanager
    def _open(self, image: _Image) -> Iterator[Any]:
        from PIL import Image

        content = image.content
        file = content if isinstance(content, Path) else io.BytesIO(self._spool.get(content))
        path = content if isinstance(content, Path) else image.table
        what = "an image" if isinstance(content, Path) else f"images (data row {image.row})"
        with streams.reading(path, what, Image.DecompressionBombError, SyntaxError):
            try:
                with Image.open(file, formats=_FORMATS) as opened:
                    yield opened
            except Image.UnidentifiedImageError as error:
                raise ValueError(f"it is none of {', '.join(_FORMATS)}") from error


class _Finder:
    """Finds the files that one table names, from its own folder or one around or within it."""

    def __init__(self, source: Input, build: Build):
        root = next((r for r in build.roots if source.path.is_relative_to(r.path)), build.roots[0])
        # An archive is someone else's, and is not to reach the files of this machine.
        self._fence = root.path if root.path != root.given else None
        folder = source.path.absolute().parent
        around = [up for up in folder.parents if up.is_relative_to(root.path.absolute())]
        # FedScale's tables lie in a folder beside the files, and may be given by themselves.
        self._folders = [folder, *(around or ([] if self._fence else [folder.parent]))]
        self._searched = list(dict.fromkeys([folder, *around]))
        # train.csv may name the files of train/, and test.csv those of test/.
        own = source.path.name.partition(".")[0]
        self._folders += [folder / own for folder in self._folders]

    def find(self, name: str) -> Path:
        relative = name.replace("\\", "/")
        if relative.startswith("file:"):  # As Spark writes a path.
            relative = urllib.parse.unquote(urllib.parse.urlsplit(relative).path)
        names = [relative]
        if not re.search(_SUFFIX, relative):
            names += [relative + suffix for suffix in _SUFFIXES_TRIED]
        found = self._files(self._folders, names)[:1] or self._files(self._subfolders(), names)
        if len(found) > 1:
            raise LookupError(f"{name} is in both {found[0][0]} and {found[1][0]}")
        if not found:
            raise LookupError(f"there is no file {name[:200]} in or beside {self._folders[0]}")
        folder, relative = found[0]
        if folder not in self._folders:
            self._folders.append(folder)
        return folder / relative

    def _files(self, folders: Iterable[Path], names: list[str]) -> list[tuple[Path, str]]:
        """Each of these folders that has a file by one of the names, with the first such name."""
        found = ((f, next((n for n in names if self._has(f, n)), None)) for f in folders)
        return [(folder, name) for folder, name in found if name]

    def _has(self, folder: Path, relative: str) -> bool:
        path = os.path.normpath(folder / relative)
        is_allowed = self._fence is None or Path(path).is_relative_to(self._fence)
        return is_allowed and os.path.isfile(folder / relative)  # noqa: PTH113 (it never raises)

    def _subfolders(self) -> Iterator[Path]:
        for folder in self._searched:
            inside = sorted(path for path in folder.iterdir() if path.is_dir())
            yield from inside[:_MOST_SUBFOLDERS]
