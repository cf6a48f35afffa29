"""Folders of images: `class/image.png`, or `client/class/image.png`."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data.arrays import conversion
from fedsim.data.files import streams
from fedsim.data.reader_interface import Batch, Build

OPTIONS = ()

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")


def matches(name: str) -> bool:
    return name.endswith(_SUFFIXES)


def read(build: Build) -> Iterator[Batch]:
    # The headers first: one colour image makes all colour, and a wrong size is refused at once.
    size = None
    modes = set()
    for one in build.inputs:
        if one.name.count("/") not in (1, 2):
            raise InputError(
                f"{one.path} has no place among classes. Lay images out as class/image.png or "
                "client/class/image.png, with two classes or more."
            )
        with opened(one.path) as image:
            size = size or image.size
            conversion.check_shape((len(build.inputs), *size), 1, one.path)
            check(image, one.path, build.inputs[0].path, size)
            modes.add("L" if image.mode in ("1", "L", "LA") else "RGB")
            if image.mode in ("LA", "RGBA"):
                build.note("The images' transparency is left out.")
    if len(modes) > 1:
        build.note("Some images are in colour, so the grey ones get three channels too.")
    build.found_in["inputs"] = "the image files"
    build.found_in["label"] = "the names of the images' folders"
    if build.inputs[0].name.count("/") == 2:
        build.found_in["clients"] = "the names of the folders above the classes"
    else:
        build.found_in.pop("clients", None)
    for one in build.inputs:
        *client, label, _ = one.name.split("/")
        with opened(one.path) as image:
            pixels = np.asarray(image.convert("RGB" if "RGB" in modes else "L"))
        yield Batch(pixels[None], [label], client[0] if client else None, one.split)


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Any]:
    from PIL import Image

    with (
        streams.reading(path, "an image", Image.DecompressionBombError, SyntaxError),
        Image.open(path, formats=_FORMATS) as image,
    ):
        yield image


def check(image: Any, path: Path, first: Path, size: tuple[int, int]) -> None:
    """Refuses an image that is too deep, or not of the size of the first."""
    if image.size != size:
        raise InputError(
            f"{path} is {image.width}x{image.height} pixels but {first} is "
            f"{size[0]}x{size[1]}. Resize the images to one size."
        )
    if image.mode.startswith(("I", "F")):
        raise InputError(f"{path} has over 8 bits a channel. Save it with 8.")
