"""A table's column of images, each given as a path or as the bytes of its file."""

import contextlib
import io
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedsim.base.errors import InputError
from fedsim.data import limits
from fedsim.data.files import streams
from fedsim.data.files.image_files import DEEP_MODE_PREFIXES, FORMATS, GREY_MODES
from fedsim.data.reader_interface import Build, Input
from fedsim.data.store import linked
from fedsim.data.tables import cells
from fedsim.data.tables.image_paths import IMAGE_SUFFIX, ImageFinder
from fedsim.data.tables.spool import Spool

if TYPE_CHECKING:
    import PIL.Image

_HUGGING_FACE_FIELDS = {"bytes", "path"}
_SPARK_FIELDS = {"height", "width", "nChannels", "mode", "data"}


class _PixelFormat(NamedTuple):
    mode: str  # Pillow's mode for the image.
    byte_order: str  # It has a letter for each byte of a pixel.


# Spark's modes are OpenCV's types. These are the ones with 8 bits a channel.
_SPARK_PIXEL_FORMATS = {
    0: _PixelFormat("L", "L"),
    16: _PixelFormat("RGB", "BGR"),
    24: _PixelFormat("RGB", "BGRX"),
}


def holds_bytes(column: pa.Array) -> bool:
    """Returns whether a column holds image files, or Hugging Face's or Spark's image structs."""
    if _has_fields(column, _SPARK_FIELDS):
        return True
    if _has_fields(column, _HUGGING_FACE_FIELDS):
        column = column.field("bytes")
        if column.null_count == len(column):  # The structs give only paths.
            return True
    if not _is_binary(column):
        return False
    files = column.drop_null()
    return len(files) > 0 and _is_image_file(files[0].as_py())


def holds_paths(column: pa.Array) -> bool:
    """Returns whether a column holds the names of image files."""
    if not cells.is_text(column):
        return False
    if len(column) > 1 and not holds_paths(column[:1]):  # One cell rules out most columns.
        return False
    names = cells.with_nulls(column).drop_null()
    # A few names that repeat, such as those of icons, are categories.
    is_varied = len(pc.unique(names)) > len(names) / 2
    return is_varied and len(cells.matching(names, IMAGE_SUFFIX)) == len(names)


class _Image(NamedTuple):
    """Where an image is, and which row names it."""

    content: Path | range  # A file, or a place in the spool.
    table: Path
    row: int  # It is counted from 1, for messages.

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
        self._finders: dict[Input, ImageFinder] = {}
        self.shape: tuple[int, ...] = ()  # The height and the width, and then 3 for colour.

    def add(self, column: pa.Array, source: Input, rows_before: int) -> None:
        """Locates and checks the images of a chunk that has `rows_before` above it in its file."""
        images = []
        for row, cell in enumerate(_files_or_paths(column)):
            if not cell:
                raise cells.BadCell(row, "there is no image")
            if isinstance(cell, bytes):
                content: Path | range = self._spool.put(cell)
            else:
                content = self._find(cell, source, row)
            images.append(_Image(content, source.path, rows_before + row + 1))
        paths = (image.content for image in images if isinstance(image.content, Path))
        linked.add(self._build.scratch, paths)
        for image in images:
            self._images.append(image)
            self._check(image)

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Decodes the images of some rows, which are counted within the whole table."""
        mode = "RGB" if len(self.shape) == 3 else "L"
        pixels = np.empty((len(rows), *self.shape), np.uint8)
        for index, row in enumerate(rows):
            with self._open(self._images[row]) as opened:
                pixels[index] = np.asarray(opened.convert(mode))
        return pixels

    def _find(self, name: str, source: Input, row: int) -> Path:
        if source not in self._finders:
            self._finders[source] = ImageFinder(source, self._build)
        try:
            return self._finders[source].find(name)
        except LookupError as error:
            raise cells.BadCell(row, str(error)) from error

    def _check(self, image: _Image) -> None:
        """Reads an image's header, refuses an image that does not fit, and updates `shape`."""
        with self._open(image) as opened:
            width, height = opened.size
            mode = opened.mode
        if not self.shape:
            self.shape = (height, width)
        first_height, first_width, *_ = self.shape
        if (height, width) != (first_height, first_width):
            raise InputError(
                f"The images differ in size: {image} is {width}x{height} pixels but "
                f"{self._images[0]} is {first_width}x{first_height}. Resize them to one size."
            )
        if mode.startswith(DEEP_MODE_PREFIXES):
            raise InputError(f"There are over 8 bits a channel in {image}. Save it with 8.")
        if mode not in GREY_MODES:
            self.shape = (height, width, 3)
        image_bytes = math.prod(self.shape)
        if image_bytes > limits.MAX_INPUTS or image_bytes * len(self._images) > limits.MAX_BYTES:
            raise InputError(
                f"{image.table} has images of shape {list(self.shape)}. The limits are "
                f"{limits.MAX_INPUTS:,} numbers an example and {limits.MAX_BYTES >> 30} GiB."
            )

    @contextlib.contextmanager
    def _open(self, image: _Image) -> Iterator["PIL.Image.Image"]:
        """Opens an image, and turns a failure to read or decode it into an InputError."""
        from PIL import Image

        if isinstance(image.content, Path):
            file: Path | io.BytesIO = image.content
            path = image.content
            what = "an image"
        else:
            file = io.BytesIO(self._spool.get(image.content))
            path = image.table
            what = f"images (data row {image.row})"
        with streams.reading(path, what, Image.DecompressionBombError, SyntaxError):
            try:
                with Image.open(file, formats=FORMATS) as opened:
                    yield opened
            except Image.UnidentifiedImageError as error:
                raise ValueError(f"it is none of {', '.join(FORMATS)}") from error


def _files_or_paths(column: pa.Array) -> Iterator[bytes | str | None]:
    """Yields the bytes of each row's image file, or its path, however the column holds them."""
    if _has_fields(column, _SPARK_FIELDS):
        for row, struct in enumerate(column.to_pylist()):
            yield None if struct is None else _spark_image_to_file(struct, row)
    elif _has_fields(column, _HUGGING_FACE_FIELDS):
        for struct in column.to_pylist():
            yield None if struct is None else struct["bytes"] or struct["path"]
    elif _is_binary(column):
        yield from column.to_pylist()
    else:
        yield from cells.trimmed(column).to_pylist()


def _spark_image_to_file(struct: dict[str, Any], row: int) -> bytes:
    """Returns the bare pixels that Spark's image source saves, blue first, as an image file."""
    from PIL import Image

    width = struct["width"] or 0
    height = struct["height"] or 0
    pixels = struct["data"] or b""
    pixel_format = _SPARK_PIXEL_FORMATS.get(struct["mode"])
    if (
        pixel_format is None
        or min(width, height) < 1
        or len(pixels) != width * height * len(pixel_format.byte_order)
    ):
        raise cells.BadCell(
            row, "there is no image of 8 bits a channel", " Load it with Spark's dropInvalid."
        )
    image = Image.frombytes(
        pixel_format.mode, (width, height), pixels, "raw", pixel_format.byte_order
    )
    file = io.BytesIO()
    image.save(file, "PPM")
    return file.getvalue()


def _is_image_file(content: bytes) -> bool:
    from PIL import Image

    try:
        Image.open(io.BytesIO(content), formats=FORMATS).close()
    except Image.DecompressionBombError:
        return True  # It is refused when it is read, with a message about its size.
    except (OSError, ValueError, SyntaxError):
        return False
    return True


def _has_fields(column: pa.Array, names: set[str]) -> bool:
    return pa.types.is_struct(column.type) and names <= {field.name for field in column.type}


def _is_binary(column: pa.Array) -> bool:
    tests = (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_fixed_size_binary)
    return any(test(column.type) for test in tests)
