"""Convolutions and pooling, with the channels last.

Each lane has kernels of its own, which libraries of convolutions are not made for. So the image is
cut into patches, and a convolution is one matrix product for each lane. In the equations, n is a
patch, p a position within it, g a group, c a channel of that group, and f one of its filters.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fedsim.runtime.lanes.operations.matmul import MatmulPrecision
from fedsim.runtime.lanes.operations.table import linear_gradient, operation
from fedsim.runtime.lanes.padded import Array, Tensor, entries, layout, require


@dataclasses.dataclass(frozen=True)
class SlidingWindow:
    """How a window slides over the spatial axes, which lie between the examples and channels."""

    sizes: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    margins: Sequence[tuple[int, int]]  # What is added before and after each axis of the image.

    @classmethod
    def of(
        cls, image_shape: Sequence[int], sizes: Sequence[int], attributes: Mapping[str, Any]
    ) -> "SlidingWindow":
        """Reads the attributes that TensorFlow's convolutions and poolings share."""
        require(attributes["data_format"].endswith("C"), "an image with its channels first")
        strides = attributes["strides"][1:-1]
        dilations = attributes.get("dilations", [1] * len(image_shape))[1:-1]
        margins = [(0, 0)] * len(sizes)
        if attributes["padding"] == "SAME":
            spans = [(size - 1) * gap + 1 for size, gap in zip(sizes, dilations, strict=True)]
            margins = jax.lax.padtype_to_pads(image_shape[1:-1], spans, strides, "SAME")
        elif attributes["padding"] == "EXPLICIT":
            amounts = attributes["explicit_paddings"][2:-2]
            margins = list(zip(amounts[::2], amounts[1::2], strict=True))
        return cls(sizes, strides, dilations, margins)

    def views(self, x: Array, margin_value: float = 0) -> list[Array]:
        """Returns, for each position in the window, what it sees as the window slides."""
        x = jnp.pad(x, [(0, 0), *self.margins, (0, 0)], constant_values=margin_value)
        reach = np.multiply(np.subtract(self.sizes, 1), self.dilations)
        views: list[Array] = []
        for position in itertools.product(*map(range, self.sizes)):
            spatial_start = np.multiply(position, self.dilations)
            spatial_limit = spatial_start + x.shape[1:-1] - reach
            start = [0, *spatial_start.tolist(), 0]
            limit = [x.shape[0], *spatial_limit.tolist(), x.shape[-1]]
            views.append(jax.lax.slice(x, start, limit, [1, *self.strides, 1]))
        return views

    def patches(self, x: Array) -> Array:
        """Returns [examples, the output's spatial axes..., positions in the window, channels]."""
        return jnp.stack(self.views(x), axis=-2)


class _GroupedShape(NamedTuple):
    """The shape in which a kernel enters the products, whether it is plain or depthwise."""

    positions: int
    channels: int  # Of one group.
    groups: int
    filters: int  # Of one group.

    @classmethod
    def of(cls, kernel: Sequence[int], image_channels: int, is_depthwise: bool) -> "_GroupedShape":
        *window, channels, filters = kernel
        if is_depthwise:
            return cls(math.prod(window), 1, image_channels, filters)
        groups = image_channels // channels
        return cls(math.prod(window), channels, groups, filters // groups)

    def patch_rows(self, patches: Array) -> Array:
        return patches.reshape(-1, self.positions, self.groups, self.channels)

    def output_rows(self, y: Array) -> Array:
        return y.reshape(-1, self.groups, self.filters)


def _require_fixed_image_size(*images: Tensor) -> None:
    is_fixed = all(set(image.lengths) <= {0} for image in images)
    require(is_fixed, "an image whose size depends on the data")


def _input_shape(sizes: Tensor, dy: Tensor) -> tuple[int, ...]:
    """Returns the shape that a gradient is asked for in, with the examples padded as in `dy`."""
    return (dy.shape[0], *layout(entries(sizes)).shape[1:])


def _einsum(equation: str, a: Array, b: Array, precision: MatmulPrecision) -> Array:
    return precision.multiply(functools.partial(jnp.einsum, equation), a, b)


def _convolve(
    is_depthwise: bool,
    x: Tensor,
    kernel: Tensor,
    *,
    attributes: Mapping[str, Any],
    precision: MatmulPrecision,
) -> Tensor:
    _require_fixed_image_size(x)
    window = SlidingWindow.of(x.shape, kernel.shape[:-2], attributes)
    grouped = _GroupedShape.of(kernel.shape, x.shape[-1], is_depthwise)
    patches = window.patches(x.array)
    rows = grouped.patch_rows(patches)
    y = _einsum("npgc,pcgf->ngf", rows, kernel.array.reshape(grouped), precision)
    return x.with_array(y.reshape(*patches.shape[:-2], -1))


def _kernel_gradient(
    is_depthwise: bool,
    x: Tensor,
    kernel_sizes: Tensor,
    dy: Tensor,
    *,
    attributes: Mapping[str, Any],
    precision: MatmulPrecision,
) -> Tensor:
    _require_fixed_image_size(x, dy)
    kernel_shape = kernel_sizes.constant().tolist()
    num_examples = min(x.shape[0], dy.shape[0])
    x = x.cropped([num_examples, *x.shape[1:]])
    dy = dy.cropped([num_examples, *dy.shape[1:]])
    grouped = _GroupedShape.of(kernel_shape, x.shape[-1], is_depthwise)
    window = SlidingWindow.of(x.shape, kernel_shape[:-2], attributes)
    rows = grouped.patch_rows(window.patches(x.masked()))
    dkernel = _einsum("npgc,ngf->pcgf", rows, grouped.output_rows(dy.masked()), precision)
    return Tensor(dkernel.reshape(kernel_shape))


def _input_gradient(
    is_depthwise: bool,
    x_sizes: Tensor,
    kernel: Tensor,
    dy: Tensor,
    *,
    attributes: Mapping[str, Any],
    precision: MatmulPrecision,
) -> Tensor:
    _require_fixed_image_size(dy)
    x_shape = _input_shape(x_sizes, dy)
    window = SlidingWindow.of(x_shape, kernel.shape[:-2], attributes)
    grouped = _GroupedShape.of(kernel.shape, x_shape[-1], is_depthwise)
    dy_rows = grouped.output_rows(dy.array)
    dpatches = _einsum("ngf,pcgf->npgc", dy_rows, kernel.array.reshape(grouped), precision)
    dpatches = dpatches.reshape(*dy.shape[:-1], grouped.positions, x_shape[-1])
    return dy.with_array(linear_gradient(window.patches, x_shape, dpatches))


def _register_convolution(
    forward: str, kernel_gradient: str, input_gradient: str, is_depthwise: bool = False
) -> None:
    operation(forward)(functools.partial(_convolve, is_depthwise))
    operation(kernel_gradient)(functools.partial(_kernel_gradient, is_depthwise))
    operation(input_gradient)(functools.partial(_input_gradient, is_depthwise))


_register_convolution("Conv2D", "Conv2DBackpropFilter", "Conv2DBackpropInput")
_register_convolution("Conv3D", "Conv3DBackpropFilterV2", "Conv3DBackpropInputV2")
_register_convolution(
    "DepthwiseConv2dNative",
    "DepthwiseConv2dNativeBackpropFilter",
    "DepthwiseConv2dNativeBackpropInput",
    is_depthwise=True,
)


def _pooling_window(image_shape: Sequence[int], attributes: Mapping[str, Any]) -> SlidingWindow:
    sizes = attributes["ksize"]
    require(sizes[0] == sizes[-1] == 1, "a pooling over channels")
    return SlidingWindow.of(image_shape, sizes[1:-1], attributes)


@operation("MaxPool", "MaxPool3D")
def max_pool(x: Tensor, *, attributes: Mapping[str, Any]) -> Tensor:
    _require_fixed_image_size(x)
    views = _pooling_window(x.shape, attributes).views(x.array, margin_value=-np.inf)
    return x.with_array(functools.reduce(jnp.maximum, views))


@operation("MaxPoolGrad", "MaxPool3DGrad")
def max_pool_gradient(x: Tensor, y: Tensor, dy: Tensor, *, attributes: Mapping[str, Any]) -> Tensor:
    """The gradient goes to the first of a window's largest entries, as in TensorFlow."""
    _require_fixed_image_size(x)
    window = _pooling_window(x.shape, attributes)
    unassigned = dy.cropped(y.shape).array
    dviews = []
    for view in window.views(x.array, margin_value=-np.inf):
        is_maximum = view == y.array
        dviews.append(jnp.where(is_maximum, unassigned, 0))
        unassigned = jnp.where(is_maximum, 0, unassigned)
    _, pull_back = jax.vjp(window.views, x.array)
    [dx] = pull_back(dviews)
    return x.with_array(dx)


def _window_means(window: SlidingWindow, x: Array) -> Array:
    """The margins do not count towards a mean."""
    counts = sum(window.views(jnp.ones((1, *x.shape[1:-1], 1), x.dtype)))
    return functools.reduce(jnp.add, window.views(x)) / counts


@operation("AvgPool", "AvgPool3D")
def average_pool(x: Tensor, *, attributes: Mapping[str, Any]) -> Tensor:
    _require_fixed_image_size(x)
    return x.with_array(_window_means(_pooling_window(x.shape, attributes), x.array))


@operation("AvgPoolGrad", "AvgPool3DGrad")
def average_pool_gradient(x_sizes: Tensor, dy: Tensor, *, attributes: Mapping[str, Any]) -> Tensor:
    x_shape = _input_shape(x_sizes, dy)
    _require_fixed_image_size(dy)
    forward = functools.partial(_window_means, _pooling_window(x_shape, attributes))
    return dy.with_array(linear_gradient(forward, x_shape, dy.array))
