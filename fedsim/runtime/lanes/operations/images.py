"""What Keras's layers that resize, augment and dilate do to images, with channels last."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from fedsim.runtime.lanes.operations.reshaping import reshape, reshape_padded
from fedsim.runtime.lanes.operations.table import linear_gradient, operation
from fedsim.runtime.lanes.padded import (
    Array,
    Tensor,
    entries,
    layout,
    require,
    require_unpadded,
    select_lengths,
)

_HEIGHT, _WIDTH = 1, 2  # The axes of a batch of images.
_TRANSFORM_COEFFICIENTS = 8

# Takes images, an axis, where the new pixels lie along it, and the offset of a pixel's centre.
Interpolation = Callable[[Array, int, np.ndarray, np.float32], Array]


@operation("AdjustContrastv2")
def adjust_contrast(x: Tensor, factor: Tensor) -> Tensor:
    require_unpadded(x, -3, -2)
    mean = jnp.mean(x.array, (-3, -2), keepdims=True)
    return x.with_array((x.array - mean) * factor.array + mean)


def _bilinear(x: Array, axis: int, centres: np.ndarray, centre_offset: np.float32) -> Array:
    coordinates = centres - centre_offset
    x = x.astype(np.float32)
    below = jnp.take(x, np.floor(coordinates).astype(np.int32), axis, mode="clip")
    above = jnp.take(x, np.ceil(coordinates).astype(np.int32), axis, mode="clip")
    fraction = coordinates - np.floor(coordinates)
    return below + (above - below) * fraction.reshape(-1, *[1] * (x.ndim - 1 - axis))


def _nearest(x: Array, axis: int, centres: np.ndarray, centre_offset: np.float32) -> Array:
    return jnp.take(x, np.floor(centres).astype(np.int32), axis, mode="clip")


def _resize(
    interpolate: Interpolation,
    x: Tensor,
    size: Tensor,
    *,
    align_corners: bool,
    half_pixel_centers: bool,
) -> Tensor:
    require(not align_corners, "a resizing that aligns corners")
    require_unpadded(x, _HEIGHT, _WIDTH)
    height, width = size.constant().tolist()
    centre_offset = np.float32(0.5 if half_pixel_centers else 0)
    array = x.array
    for axis, new_size in ((_WIDTH, width), (_HEIGHT, height)):
        scale = np.float32(x.shape[axis] / new_size)
        centres = (np.arange(new_size, dtype=np.float32) + centre_offset) * scale
        array = interpolate(array, axis, centres, centre_offset)
    return x.with_array(array)


def _resize_gradient(
    interpolate: Interpolation,
    dy: Tensor,
    source: Tensor,
    *,
    align_corners: bool,
    half_pixel_centers: bool,
) -> Tensor:
    """`source` is the image that was resized, or its height and width."""
    old_size = source.shape[1:3] if source.rank == 4 else layout(entries(source)).shape
    num_examples, *new_size, channels = dy.shape

    def forward(x: Array) -> Array:
        return _resize(
            interpolate,
            Tensor(x),
            Tensor(np.array(new_size)),
            align_corners=align_corners,
            half_pixel_centers=half_pixel_centers,
        ).array

    return dy.with_array(linear_gradient(forward, (num_examples, *old_size, channels), dy.array))


operation("ResizeBilinear")(functools.partial(_resize, _bilinear))
operation("ResizeBilinearGrad")(functools.partial(_resize_gradient, _bilinear))
operation("ResizeNearestNeighbor")(functools.partial(_resize, _nearest))
operation("ResizeNearestNeighborGrad")(functools.partial(_resize_gradient, _nearest))


@operation("ImageProjectiveTransformV3")
def projective_transform(
    x: Tensor,
    transforms: Tensor,
    size: Tensor,
    fill: Tensor,
    *,
    interpolation: str,
    fill_mode: str,
) -> Tensor:
    """Rotates, zooms or shifts. Each transform maps a pixel of the result to a point in `x`."""
    require_unpadded(x, _HEIGHT, _WIDTH)
    require(x.dtype.kind == "f", "a transform of images that are integers")
    row, column = np.indices(size.constant().tolist(), np.float32)
    fill_value = float(fill.constant())
    spline_order = 1 if interpolation == "BILINEAR" else 0

    def transform_image(image: Array, coefficients: Array) -> Array:
        a0, a1, a2, b0, b1, b2, c0, c1 = coefficients  # As TensorFlow's documentation names them.
        scale = c0 * column + c1 * row + 1
        coordinates = [
            _within_image((b0 * column + b1 * row + b2) / scale, x.shape[_HEIGHT], fill_mode),
            _within_image((a0 * column + a1 * row + a2) / scale, x.shape[_WIDTH], fill_mode),
        ]

        def sample(channel: Array) -> Array:
            return jax.scipy.ndimage.map_coordinates(
                channel, coordinates, spline_order, cval=fill_value
            )

        return jax.vmap(sample, in_axes=2, out_axes=2)(image)

    # There is a transform for each image, or one for all.
    num_images = x.shape[0]
    by_image = jnp.broadcast_to(
        transforms.array[:num_images], (num_images, _TRANSFORM_COEFFICIENTS)
    )
    return x.with_array(jax.vmap(transform_image)(x.array, by_image))


def _within_image(coordinates: Array, size: int, fill_mode: str) -> Array:
    """Brings coordinates beyond the edge back into the image, as the fill mode says."""
    if fill_mode == "CONSTANT":
        return coordinates
    if fill_mode == "REFLECT":
        in_period = jnp.mod(coordinates, 2 * size)
        coordinates = jnp.where(in_period >= size, 2 * size - 1 - in_period, in_period)
    elif fill_mode == "WRAP":
        is_outside = (coordinates < 0) | (coordinates > size - 1)
        wraps = jnp.where(coordinates < 0, 1, 0) - jnp.trunc(coordinates / max(1, size - 1))
        coordinates = jnp.where(is_outside, coordinates + size * wraps, coordinates)
    return jnp.clip(coordinates, 0, size - 1)


@operation("SpaceToBatchND")
def space_to_batch(x: Tensor, block: Tensor, margins: Tensor) -> Tensor:
    """Makes an image of each position in a block, which is how TensorFlow dilates a convolution."""
    block_shape = block.constant().tolist()
    rank = len(block_shape)
    require_unpadded(x, *range(1, x.rank))
    trailing_shape = x.shape[1 + rank :]
    no_margins = [(0, 0)] * len(trailing_shape)
    array = jnp.pad(x.array, [(0, 0), *margins.constant().tolist(), *no_margins])

    # Each spatial axis becomes two, [blocks, positions in a block], and the positions go first.
    split_shape = []
    for axis, size in enumerate(block_shape, 1):
        split_shape += [array.shape[axis] // size, size]
    array = array.reshape(x.shape[0], *split_shape, *trailing_shape)
    array = jnp.moveaxis(array, _position_axes(rank), range(rank))

    by_position = Tensor(array, select_lengths(x.lengths, [*[None] * rank, 0]))
    return reshape(by_position, Tensor(np.array([-1, *array.shape[rank + 1 :]])))


@operation("BatchToSpaceND")
def batch_to_space(x: Tensor, block: Tensor, crops: Tensor) -> Tensor:
    """Undoes `space_to_batch`."""
    block_shape = block.constant().tolist()
    rank = len(block_shape)
    require_unpadded(x, *range(1, x.rank))
    num_positions = math.prod(block_shape)
    lengths = {rank: x.lengths[0] // num_positions} if x.lengths else {}
    shape = (*block_shape, x.shape[0] // num_positions, *x.shape[1:])
    by_position = reshape_padded(x, shape, lengths)

    array = jnp.moveaxis(by_position.array, range(rank), _position_axes(rank))
    spatial_shape = [x.shape[axis] * size for axis, size in enumerate(block_shape, 1)]
    array = array.reshape(array.shape[0], *spatial_shape, *x.shape[1 + rank :])
    kept = [
        slice(before, size - after)
        for (before, after), size in zip(crops.constant(), spatial_shape, strict=True)
    ]
    return Tensor(array[:, *kept], select_lengths(lengths, [rank]))


def _position_axes(rank: int) -> range:
    """Returns the axes of positions in [examples, blocks, positions, blocks, positions...]."""
    return range(2, 2 * rank + 1, 2)
