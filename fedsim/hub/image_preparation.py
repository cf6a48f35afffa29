"""How a pretrained model wants its images, from the files of timm or of transformers."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from fedsim.base.errors import InputError


class ImagePreparation(NamedTuple):
    """An image is resized to a square, or by its shorter side and then cropped about its centre."""

    size: int  # The side of the square that the model gets.
    crop_share: float | None  # That over the shorter side before cropping. None stretches.
    method: Image.Resampling
    mean: np.ndarray  # Of each colour, for pixels from 0 to 1.
    deviation: np.ndarray

    def matrices(self, sides: tuple[int, ...]) -> list[np.ndarray]:
        """Resizing and cropping are linear: a matrix for the rows, and one for the columns."""
        matrices = []
        for side in sides:
            resized = self.size
            if self.crop_share:
                resized = int(math.floor(self.size / self.crop_share) * side / min(sides))
            # Pillow resizes each single pixel, which gives that pixel's share in each new one.
            single_pixels = Image.fromarray(np.eye(side, dtype=np.float32))
            shares = np.array(single_pixels.resize((resized, side), self.method))
            start = round((resized - self.size) / 2)
            matrices.append(shares[:, start : start + self.size])
        return matrices


def of_timm(config: Mapping[str, Any], flag: str) -> ImagePreparation:
    """Reads the part `pretrained_cfg` of a config."""
    try:
        given = config["pretrained_cfg"]
        _refuse_other_values(given, {"crop_mode": ["center"]}, flag)
        preparation = ImagePreparation(
            int(given["input_size"][1]),
            float(given.get("crop_pct", 0.875)),
            Image.Resampling[given["interpolation"].upper()],
            *(_for_each_colour(given[key]) for key in ("mean", "std")),
        )
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise _unreadable(flag, "the pretrained_cfg of its config.json") from error
    if not 0 < (preparation.crop_share or 0) <= 1:
        raise _unreadable(flag, "the crop_pct of its config.json")
    return preparation


def of_vit(given: Mapping[str, Any], size: int, flag: str) -> ImagePreparation:
    """Reads the settings of an image processor, for a model of images of this size."""
    usual = {
        "size": [size, {"height": size, "width": size}],
        "do_center_crop": [False, None],
        "do_rescale": [True],
        "rescale_factor": [1 / 255],
    }
    _refuse_other_values(given, usual, flag)
    try:
        method = Image.Resampling(given.get("resample", Image.Resampling.BILINEAR))
        moments = [given.get("image_mean", 0.5), given.get("image_std", 0.5)]
        if not given.get("do_normalize", True):
            moments = [0, 1]
        return ImagePreparation(size, None, method, *map(_for_each_colour, moments))
    except (TypeError, ValueError) as error:
        raise _unreadable(flag, "its preprocessor_config.json") from error


def _refuse_other_values(given: Mapping[str, Any], usual: dict[str, Any], flag: str) -> None:
    for key, values in usual.items():
        if key in given and given[key] not in values:
            raise InputError(
                f"{flag} prepares its images with {key} = {given[key]!r}, which fedsim cannot. "
                "Choose another model."
            )


def _for_each_colour(value: Any) -> np.ndarray:
    return np.zeros(3) + value


def _unreadable(flag: str, where: str) -> InputError:
    return InputError(
        f"{flag}: {where} does not say how images are prepared. Save or download it again."
    )
