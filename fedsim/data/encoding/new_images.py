"""New images, from files or a table's column, at the size and in the colours of training."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from fedsim.base.errors import InputError
from fedsim.data.encoding import new_files
from fedsim.data.files import image_files
from fedsim.data.reader_interface import Build
from fedsim.data.tables.chunks import Chunk, Cursor
from fedsim.data.tables.images import Images
from fedsim.data.tables.spool import Spool


def files_in(data: object, build: Build) -> list[Path]:
    """Returns the image files that `data` is or lists, or that its folder holds in name order."""
    if isinstance(data, str | os.PathLike):
        paths = [file.path for file in build.roots[0].files]
    elif isinstance(data, list) and all(isinstance(item, str | os.PathLike) for item in data):
        return [Path(item).expanduser() for item in data]
    else:
        return []
    return [path for path in paths if path.suffix.lower() in image_files.SUFFIXES]


def of_files(paths: Sequence[Path], shape: Sequence[int], build: Build) -> np.ndarray:
    """Returns the pixels of image files, in the shape of an example."""
    column = pa.array([str(path.absolute()) for path in paths])
    chunk = Chunk(new_files.GIVEN, {"image": column}, len(paths))
    return of_column([Cursor(chunk, 0)], "image", shape, build)


def of_column(rows: Iterable[Cursor], name: str, shape: Sequence[int], build: Build) -> np.ndarray:
    """Returns the pixels of the images that a column holds or names."""
    num_images = 0
    with tempfile.TemporaryFile(dir=build.scratch) as file:
        images = Images(build, Spool(file, build.scratch))
        for cursor in rows:
            with cursor.reading(name, " Correct it.") as column:
                images.add(column, cursor.chunk.source, cursor.rows_before)
            num_images += cursor.chunk.rows
        if not num_images:
            return np.empty((0, *shape), np.uint8)
        height, width, *channels = shape
        if images.shape[:2] != (height, width):
            raise InputError(
                f"The images are {images.shape[1]}x{images.shape[0]} pixels, and the model's were "
                f"{width}x{height}. Resize them."
            )
        is_colour = channels == [3]
        if len(images.shape) == 3 and not is_colour:
            build.note("The images are made grey, as the model's were.")
        images.shape = (height, width, 3) if is_colour else (height, width)
        return images.take(np.arange(num_images))
