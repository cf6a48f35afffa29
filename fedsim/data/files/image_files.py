"""Opening image files with Pillow, which is imported only when there is one to open."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from fedsim.base.errors import InputError
from fedsim.data.files import streams

if TYPE_CHECKING:
    import PIL.Image

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")

FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
GREY_MODES = ("1", "L", "LA")
DEEP_MODE_PREFIXES = ("I", "F")  # Pillow's modes with over 8 bits a channel start with these.


@contextlib.contextmanager
def opened(path: Path) -> Iterator["PIL.Image.Image"]:
    """Opens an image, and turns any failure to decode it into a message for the user."""
    from PIL import Image

    with (
        streams.reading(path, "an image", Image.DecompressionBombError, SyntaxError),
        Image.open(path, formats=FORMATS) as image,
    ):
        yield image


def check(image: "PIL.Image.Image", path: Path, first: Path, size: tuple[int, int]) -> None:
    """Refuses an image that is too deep, or that lacks the `size` of the `first`."""
    if image.size != size:
        width, height = size
        raise InputError(
            f"{path} is {image.width}x{image.height} pixels but {first} is "
            f"{width}x{height}. Resize the images to one size."
        )
    if image.mode.startswith(DEEP_MODE_PREFIXES):
        raise InputError(f"{path} has over 8 bits a channel. Save it with 8.")
