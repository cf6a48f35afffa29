"""Crops the images of any model: about their centre, or in training at random, with mirroring."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import tensorflow as tf

from fedsim.base.model import Forward, Model, Place, WeightNames
from fedsim.base.task import Task
from fedsim.models import random_draws
from fedsim.models.config import ModelConfig
from fedsim.models.layers import Tensors

if TYPE_CHECKING:
    import keras
    import tf_keras

DRAWS_PER_IMAGE = 3  # The top, the left, and whether to mirror.
_STREAM = 2**15  # Far beyond those of the model's own draws, which count from 0.


class Cropping(NamedTuple):
    """How images are cropped. They have axes of examples, rows, columns and perhaps channels."""

    height: int
    width: int
    distort: bool
    padding: int = 0
    mirror: bool = True

    @classmethod
    def of(cls, config: ModelConfig, task: Task) -> Self:
        return cls(
            height=config.crop_height or task.input_shape[0],
            width=config.crop_width or task.input_shape[1],
            distort=config.distort_train_images,
            padding=config.crop_padding,
            mirror=config.mirror,
        )

    def centred(self, images: tf.Tensor) -> tf.Tensor:
        """Cuts out the centre of each image."""
        top = (images.shape[1] - self.height) // 2
        left = (images.shape[2] - self.width) // 2
        return images[:, top : top + self.height, left : left + self.width]

    def at_random(self, images: tf.Tensor, draws: tf.Tensor) -> tf.Tensor:
        """Cuts a part out of each image, as its row of `draws`, from 0 to 1, chooses."""
        if self.padding:
            border = [self.padding, self.padding]
            images = tf.pad(images, [[0, 0], border, border, [0, 0]][: len(images.shape)])
        spare_rows = images.shape[1] - self.height
        spare_columns = images.shape[2] - self.width
        choices = draws * [spare_rows + 1, spare_columns + 1, 2 if self.mirror else 1]
        # A GPU cannot split int32, so the cast comes second.
        top, left, mirror = (tf.cast(part, tf.int32) for part in tf.split(choices, 3, axis=1))
        columns = tf.where(mirror > 0, tf.range(self.width)[::-1], tf.range(self.width))
        images = tf.gather(images, top + tf.range(self.height), axis=1, batch_dims=1)
        return tf.gather(images, left + columns, axis=2, batch_dims=1)


class Cropped(Model):
    """A model behind a crop.

    Attributes:
      inner: The model itself, which was built for images of the cropped size.
    """

    def __init__(self, build: Callable[[Task], Model], task: Task, config: ModelConfig):
        self._cropping = Cropping.of(config, task)
        self._shape = (self._cropping.height, self._cropping.width, *task.input_shape[2:])
        self._keeps_size = self._shape == task.input_shape
        self.inner = build(dataclasses.replace(task, input_shape=self._shape))
        for attribute in Model.__annotations__:
            setattr(self, attribute, getattr(self.inner, attribute))

    def initial_weights(self, seed: int) -> Tensors:
        return self.inner.initial_weights(seed)

    def initial_non_trainable(self, seed: int) -> Tensors:
        return self.inner.initial_non_trainable(seed)

    def weight_names(self) -> WeightNames:
        return self.inner.weight_names()

    def forward(
        self, weights: Tensors, non_trainable: Tensors, x: tf.Tensor, place: Place | None
    ) -> Forward:
        if place is not None and self._cropping.distort:
            draws = random_draws.uniform(tf.shape(x)[0], DRAWS_PER_IMAGE, place, _STREAM)
            x = tf.ensure_shape(self._cropping.at_random(x, draws), [None, *self._shape])
        else:
            x = self._centred(x)
        return self.inner.forward(weights, non_trainable, x, place)

    def with_features(self, layer: str) -> Self:
        model = copy.copy(self)
        model.inner = self.inner.with_features(layer)
        return model

    def merged(self, weights: list[np.ndarray]) -> tuple[Self, list[np.ndarray]]:
        model = copy.copy(self)
        model.inner, weights = self.inner.merged(weights)
        return model, weights

    def infer(self, weights: Tensors, non_trainable: Tensors, x: tf.Tensor) -> tf.Tensor:
        return self.inner.infer(weights, non_trainable, self._centred(x))

    def to_keras(
        self, weights: list[np.ndarray], non_trainable: list[np.ndarray]
    ) -> keras.Model | tf_keras.Model | None:
        return self.inner.to_keras(weights, non_trainable) if self._keeps_size else None

    def check_examples(self, x: np.ndarray, y: np.ndarray) -> None:
        self.inner.check_examples(self._centred(x), y)

    def blamed(self) -> contextlib.AbstractContextManager[None]:
        return self.inner.blamed()

    def _centred(self, x: tf.Tensor) -> tf.Tensor:
        return x if self._keeps_size else self._cropping.centred(x)
