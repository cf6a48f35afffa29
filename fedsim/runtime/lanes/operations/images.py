"""What Keras's layers that resize, augment and dilate do to images, with channels last."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from fedsim.runtime.lanes.operations.shapes import rearranged, reshape
from fedsim.runtime.lanes.operations.table import gradient_of, operation, require, require_unpadded
from fedsim.runtime.lanes.padded import Array, Tensor, entries, layout, moved

Resize = Callable[[Array, int, np.ndarray, bool], Array]


@operation("AdjustContrastv2")
def adjust_contrast(x: Tensor, factor: Tensor) -> Tensor:
    require_unpadded(x, -3, -2)
    mean = jnp.mean(x.array, (-3, -2), keepdims=True)
    return x.like((x.array - mean) * factor.array + mean)


def _bilinear(x: Array, axis: int, centres: np.ndarray, has_half_pixels: bool) -> Array:
    places = centres - np.float32(0.5 * has_half_pixels)
    below, above = (
        jnp.take(x.astype(np.float32), rounded(places).astype(np.int32), axis, mode="clip")
        for rounded in (np.floor, np.ceil)
    )
    share = (places - np.floor(places)).reshape(-1, *[1] * (x.ndim - 1 - axis))
    return below + (above - below) * share


def _nearest(x: Array, axis: int, centres: np.ndarray, _: bool) -> Array:
    return jnp.take(x, np.floor(centres).astype(np.int32), axis, mode="clip")


def _resize(
    along: Resize, x: Tensor, size: Tensor, *, align_corners: bool, half_pixel_centers: bool
) -> Tensor:
    require(not align_corners, "a resizing that aligns corners")
    require_unpadded(x, 1, 2)
    array = x.array
    for axis, length in zip((2, 1), size.constant().tolist()[::-1], strict=True):
        pixels = np.arange(length, dtype=np.float32) + np.float32(0.5 * half_pixel_centers)
        array = along(array, axis, pixels * np.float32(x.shape[axis] / length), half_pixel_centers)
    return x.like(array)


def _resize_gradient(
    along: Resize, dy: Tensor, source: Tensor, *, align_corners: bool, half_pixel_centers: bool
) -> Tensor:
    """`source` is the image that was resized, or its height and width."""
    size = source.shape[1:3] if source.rank == 4 else layout(entries(source))[0]

    def forward(x: Array) -> Array:
        return _resize(
            *(along, Tensor(x), Tensor(np.array(dy.shape[1:3]))),
            align_corners=align_corners,
            half_pixel_centers=half_pixel_centers,
        ).array

    return dy.like(gradient_of(forward, (dy.shape[0], *size, dy.shape[3]), dy.array))


for _name, _along in (("ResizeBilinear", _bilinear), ("ResizeNearestNeighbor", _nearest)):
    operation(_name)(functools.partial(_resize, _along))
    operation(f"{_name}Grad")(functools.partial(_resize_gradient, _along))


@operation("ImageProjectiveTransformV3")
def transform(
    x: Tensor,
    transforms: Tensor,
    size: Tensor,
    fill: Tensor,
    *,
    interpolation: str,
    fill_mode: str,
) -> Tensor:
    """Rotates, zooms or shifts. Each transform maps a pixel of the result to a place in `x`."""
    require_unpadded(x, 1, 2)
    require(x.dtype.kind == "f", "a transform of images that are integers")
    row, column = np.indices(size.constant().tolist(), np.float32)
    filling = float(fill.constant())
    height, width = x.shape[1:3]

    def one(image: Array, t: Array) -> Array:
        scale = t[6] * column + t[7] * row + 1
        places = [
            _folded((t[3] * column + t[4] * row + t[5]) / scale, height, fill_mode),
            _folded((t[0] * column + t[1] * row + t[2]) / scale, width, fill_mode),
        ]
        order = int(interpolation == "BILINEAR")

        def sample(channel: Array) -> Array:
            return jax.scipy.ndimage.map_coordinates(channel, places, order, cval=filling)

        return jax.vmap(sample, in_axes=2, out_axes=2)(image)

    rows = jnp.broadcast_to(transforms.array[: x.shape[0]], (x.shape[0], 8))
    return x.like(jax.vmap(one)(x.array, rows))


def _folded(places: Array, length: int, fill_mode: str) -> Array:
    """Brings places beyond the edge back into the image."""
    if fill_mode == "CONSTANT":
        return places
    if fill_mode == "REFLECT":
        within = jnp.mod(places, 2 * length)
        places = jnp.where(within >= length, 2 * length - 1 - within, within)
    elif fill_mode == "WRAP":
        is_outside = (places < 0) | (places > length - 1)
        turns = jnp.where(places < 0, 1, 0) - jnp.trunc(places / max(1, length - 1))
        places = jnp.where(is_outside, places + length * turns, places)
    return jnp.clip(places, 0, length - 1)


@operation("SpaceToBatchND")
def space_to_batch(x: Tensor, block: Tensor, margins: Tensor) -> Tensor:
    """With `batch_to_space`, it is how TensorFlow dilates a convolution."""
    sizes = block.constant().tolist()
    rank = len(sizes)
    require_unpadded(x, *range(1, x.rank))
    others = [(0, 0)] * (x.rank - 1 - rank)
    array = jnp.pad(x.array, [(0, 0), *margins.constant().tolist(), *others])
    split = [n for axis, size in enumerate(sizes, 1) for n in (array.shape[axis] // size, size)]
    array = array.reshape(x.shape[0], *split, *x.shape[1 + rank :])
    array = jnp.moveaxis(array, range(2, 2 * rank + 1, 2), range(rank))
    blocks = Tensor(array, moved(x.lengths, [*[None] * rank, 0]))
    return reshape(blocks, Tensor(np.array([-1, *array.shape[rank + 1 :]])))


@operation("BatchToSpaceND")
def batch_to_space(x: Tensor, block: Tensor, crops: Tensor) -> Tensor:
    sizes = block.constant().tolist()
    rank = len(sizes)
    require_unpadded(x, *range(1, x.rank))
    count = math.prod(sizes)
    lengths = {rank: x.lengths[0] // count} if x.lengths else {}
    blocks = rearranged(x, (*sizes, x.shape[0] // count, *x.shape[1:]), lengths)
    array = jnp.moveaxis(blocks.array, range(rank), range(2, 2 * rank + 1, 2))
    spans = [x.shape[axis] * size for axis, size in enumerate(sizes, 1)]
    array = array.reshape(array.shape[0], *spans, *x.shape[1 + rank :])
    kept = (slice(a, span - b) for (a, b), span in zip(crops.constant(), spans, strict=True))
    return Tensor(array[:, *kept], moved(lengths, [rank]))
