"""The workloads' models for FedJAX: the peers' own, and the ResNet."""

import functools
from unittest import mock

import fedjax_peer
import jax
import jax.numpy as jnp
import resnet
from workload import L2_PENALTY, NORM_EPSILON, NORM_GROUPS


class Layers:
    relu = staticmethod(jax.nn.relu)

    def standardize(self, x):
        deviation = jnp.maximum(x.std((1, 2, 3), keepdims=True), x[0].size ** -0.5)
        return (x - x.mean((1, 2, 3), keepdims=True)) / deviation

    def stem(self, x, kernel):
        return self.convolve(x, kernel, stride=2)

    def convolve(self, x, kernel, stride=1):
        return jax.lax.conv_general_dilated(
            x, kernel, (stride, stride), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )

    def group_norm(self, x, scale, offset):
        groups = x.reshape(*x.shape[:3], NORM_GROUPS, -1)
        groups = jax.nn.standardize(groups, (1, 2, 4), epsilon=NORM_EPSILON)
        return groups.reshape(x.shape) * scale + offset

    def max_pool(self, x):
        return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")

    def head(self, x, kernel, bias):
        return x.mean((1, 2)) @ kernel + bias


fedjax_peer.MODELS["resnet"] = functools.partial(resnet.logits, Layers())


def example_losses(name, weights, x, y, unroll=1):
    # The peers' LSTM has no argument for unrolling its loop.
    with mock.patch.object(jax.lax, "scan", functools.partial(jax.lax.scan, unroll=unroll)):
        return fedjax_peer.example_losses(name, weights, x, y)


def resnet_penalty(weights):
    pairs = zip(weights, resnet.PENALIZED, strict=True)
    return L2_PENALTY * sum(jnp.sum(weight**2) for weight, penalized in pairs if penalized)
