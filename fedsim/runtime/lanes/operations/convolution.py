"""Convolutions and pooling, with the channels last.

Each lane has kernels of its own, which libraries of convolutions are not made for. So the image is
cut into patches, and a convolution is one matrix product for each lane.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fedsim.runtime.lanes.operations.products import Products
from fedsim.runtime.lanes.operations.table import gradient_of, operation, require
from fedsim.runtime.lanes.padded import Array, Tensor, entries, layout


@dataclasses.dataclass(frozen=True)
class Sliding:
    """How a window slides over the axes between the examples and the channels."""

    sizes: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    margins: Sequence[tuple[int, int]]

    @classmethod
    def of(
        cls, image: Sequence[int], sizes: Sequence[int], attributes: dict[str, Any]
    ) -> "Sliding":
        require(attributes["data_format"].endswith("C"), "an image with its channels first")
        strides = attributes["strides"][1:-1]
        dilations = attributes.get("dilations", [1] * len(image))[1:-1]
        margins = [(0, 0)] * len(sizes)
        if attributes["padding"] == "SAME":
            spans = [(size - 1) * gap + 1 for size, gap in zip(sizes, dilations, strict=True)]
            margins = jax.lax.padtype_to_pads(image[1:-1], spans, strides, "SAME")
        elif attributes["padding"] == "EXPLICIT":
            amounts = attributes["explicit_paddings"][2:-2]
            margins = list(zip(amounts[::2], amounts[1::2], strict=True))
        return cls(sizes, strides, dilations, margins)

    def views(self, x: Array, margin: float = 0) -> list[Array]:
        """Returns, for each place in the window, what it sees as the window slides."""
        x = jnp.pad(x, [(0, 0), *self.margins, (0, 0)], constant_values=margin)
        spans = np.multiply(np.subtract(self.sizes, 1), self.dilations)
        views: list[Array] = []
        for place in itertools.product(*map(range, self.sizes)):
            first = np.multiply(place, self.dilations)
            last = first + x.shape[1:-1] - spans
            start, limit = [0, *first.tolist(), 0], [x.shape[0], *last.tolist(), x.shape[-1]]
            views.append(jax.lax.slice(x, start, limit, [1, *self.strides, 1]))
        return views

    def patches(self, x: Array) -> Array:
        """Returns [examples, positions..., places in the window, channels]."""
        return jnp.stack(self.views(x), axis=-2)


def _only_examples_padded(*tensors: Tensor) -> None:
    require(all(set(x.lengths) <= {0} for x in tensors), "an image whose size depends on the data")


def _grouped(kernel: Sequence[int], channels: int, is_depthwise: bool) -> tuple[int, ...]:
    """The kernel's shape as [places in the window, channels of a group, groups, its filters]."""
    if is_depthwise:
        return math.prod(kernel[:-2]), 1, channels, kernel[-1]
    groups = channels // kernel[-2]
    return math.prod(kernel[:-2]), kernel[-2], groups, kernel[-1] // groups


def _einsum(equation: str, a: Array, b: Array, products: Products) -> Array:
    return products(functools.partial(jnp.einsum, equation), a, b)


def _patch_rows(x: Array, sliding: Sliding, grouped: tuple[int, ...]) -> tuple[Array, tuple]:
    patches = sliding.patches(x)
    places, channels, groups, _ = grouped
    return patches.reshape(-1, places, groups, channels), patches.shape[:-2]


def _convolve(
    is_depthwise: bool, x: Tensor, kernel: Tensor, *, attributes: dict[str, Any], products: Products
) -> Tensor:
    _only_examples_padded(x)
    sliding = Sliding.of(x.shape, kernel.shape[:-2], attributes)
    grouped = _grouped(kernel.shape, x.shape[-1], is_depthwise)
    rows, positions = _patch_rows(x.array, sliding, grouped)
    y = _einsum("npgc,pcgf->ngf", rows, kernel.array.reshape(grouped), products)
    return x.like(y.reshape(*positions, -1))


def _by_kernel(
    is_depthwise: bool,
    x: Tensor,
    sizes: Tensor,
    dy: Tensor,
    *,
    attributes: dict[str, Any],
    products: Products,
) -> Tensor:
    _only_examples_padded(x, dy)
    shape = sizes.constant().tolist()
    examples = min(x.shape[0], dy.shape[0])
    x, dy = (t.cropped([examples, *t.shape[1:]]) for t in (x, dy))
    grouped = _grouped(shape, x.shape[-1], is_depthwise)
    sliding = Sliding.of(x.shape, shape[:-2], attributes)
    rows, _ = _patch_rows(x.masked(), sliding, grouped)
    by_rows = dy.masked().reshape(-1, *grouped[2:])
    return Tensor(_einsum("npgc,ngf->pcgf", rows, by_rows, products).reshape(shape))


def _by_input(
    is_depthwise: bool,
    sizes: Tensor,
    kernel: Tensor,
    dy: Tensor,
    *,
    attributes: dict[str, Any],
    products: Products,
) -> Tensor:
    _only_examples_padded(dy)
    shape = (dy.shape[0], *layout(entries(sizes))[0][1:])
    sliding = Sliding.of(shape, kernel.shape[:-2], attributes)
    grouped = _grouped(kernel.shape, shape[-1], is_depthwise)
    by_rows = dy.array.reshape(-1, *grouped[2:])
    by_patches = _einsum("ngf,pcgf->npgc", by_rows, kernel.array.reshape(grouped), products)
    by_patches = by_patches.reshape(*dy.shape[:-1], grouped[0], shape[-1])
    return dy.like(gradient_of(sliding.patches, shape, by_patches))


def _add_convolution(forward: str, by_kernel: str, by_input: str, is_depthwise: bool) -> None:
    operation(forward)(functools.partial(_convolve, is_depthwise))
    operation(by_kernel)(functools.partial(_by_kernel, is_depthwise))
    operation(by_input)(functools.partial(_by_input, is_depthwise))


_add_convolution("Conv2D", "Conv2DBackpropFilter", "Conv2DBackpropInput", False)
_add_convolution("Conv3D", "Conv3DBackpropFilterV2", "Conv3DBackpropInputV2", False)
_add_convolution(
    "DepthwiseConv2dNative",
    "DepthwiseConv2dNativeBackpropFilter",
    "DepthwiseConv2dNativeBackpropInput",
    is_depthwise=True,
)


def _pooling(x: Tensor, shape: Sequence[int], attributes: dict[str, Any]) -> Sliding:
    _only_examples_padded(x)
    sizes = attributes["ksize"]
    require(sizes[0] == sizes[-1] == 1, "a pooling over channels")
    return Sliding.of(shape, sizes[1:-1], attributes)


@operation("MaxPool", "MaxPool3D")
def max_pool(x: Tensor, *, attributes: dict[str, Any]) -> Tensor:
    views = _pooling(x, x.shape, attributes).views(x.array, margin=-np.inf)
    return x.like(functools.reduce(jnp.maximum, views))


@operation("MaxPoolGrad", "MaxPool3DGrad")
def max_pool_gradient(x: Tensor, y: Tensor, dy: Tensor, *, attributes: dict[str, Any]) -> Tensor:
    """The gradient goes to the first of a window's largest entries, as in TensorFlow."""
    sliding = _pooling(x, x.shape, attributes)
    left = dy.cropped(y.shape).array
    by_views = []
    for view in sliding.views(x.array, margin=-np.inf):
        by_views.append(jnp.where(view == y.array, left, 0))
        left = jnp.where(view == y.array, 0, left)
    pull_back = jax.vjp(sliding.views, x.array)[1]
    return x.like(pull_back(by_views)[0])


def _average(sliding: Sliding, x: Array) -> Array:
    counts = sum(sliding.views(jnp.ones((1, *x.shape[1:-1], 1), x.dtype)))
    return functools.reduce(jnp.add, sliding.views(x)) / counts


@operation("AvgPool", "AvgPool3D")
def average_pool(x: Tensor, *, attributes: dict[str, Any]) -> Tensor:
    return x.like(_average(_pooling(x, x.shape, attributes), x.array))


@operation("AvgPoolGrad", "AvgPool3DGrad")
def average_pool_gradient(sizes: Tensor, dy: Tensor, *, attributes: dict[str, Any]) -> Tensor:
    shape = (dy.shape[0], *layout(entries(sizes))[0][1:])
    forward = functools.partial(_average, _pooling(dy, shape, attributes))
    return dy.like(gradient_of(forward, shape, dy.array))
