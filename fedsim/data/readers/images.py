"""Folders of images: `class/image.png`, or `client/class/image.png`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data import limits
from fedsim.data.file_finder import Input, Root
from fedsim.data.files import image_files
from fedsim.data.layout import text_files
from fedsim.data.parse_config import ParseConfig
from fedsim.data.reader_interface import Batch, Build, Example, Reader

_TRANSPARENT_MODES = ("LA", "RGBA")


class ImagesReader(Reader):
    """Reads each image as one example, whose class is the name of its folder."""

    suffixes = image_files.SUFFIXES
    has_shards = False
    is_incidental = True

    def find(self, root: Root, config: ParseConfig) -> list[Input]:
        if config.names_a_column and text_files.tables(root, config):
            return []  # The table is the data, and it names the images.
        return super().find(root, config)

    def read(self, build: Build) -> Iterator[Batch]:
        mode = _common_mode(build)
        build.found_in["inputs"] = "the image files"
        build.found_in["label"] = "the names of the images' folders"
        if build.inputs[0].name.count("/") == 2:
            build.found_in["clients"] = "the names of the folders above the classes"
        else:
            build.found_in.pop("clients", None)
        for file in build.inputs:
            *outer_folders, label, _ = file.name.split("/")
            client = outer_folders[0] if outer_folders else None
            with image_files.opened(file.path) as image:
                pixels = np.asarray(image.convert(mode))
            yield Batch(pixels[None], [label], client, file.split)

    def write_examples(self, folder: Path, examples: Sequence[Example]) -> None:
        from PIL import Image

        for client, value, label in examples:
            path = folder / client / str(label) / f"{value}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.new("L", (1, 1), value).save(path)


def _common_mode(build: Build) -> str:
    """Checks every image's place and header, and returns RGB if any is in colour, or else L."""
    size = None
    modes = set()
    for file in build.inputs:
        if file.name.count("/") not in (1, 2):
            raise InputError(
                f"{file.path} has no place among classes. Lay images out as class/image.png or "
                "client/class/image.png, with two classes or more."
            )
        with image_files.opened(file.path) as image:
            size = size or image.size
            limits.check_shape((len(build.inputs), *size), 1, file.path)
            image_files.check(image, file.path, build.inputs[0].path, size)
            modes.add("L" if image.mode in image_files.GREY_MODES else "RGB")
            if image.mode in _TRANSPARENT_MODES:
                build.note("The images' transparency is left out.")
    if len(modes) > 1:
        build.note("Some images are in colour, so the grey ones get three channels too.")
    return "RGB" if "RGB" in modes else "L"
