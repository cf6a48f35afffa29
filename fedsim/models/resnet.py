"""ResNet-18 with group norm, and its treatment of images, as in TFF's CIFAR-100 task.

Like TFF's, it normalises before each convolution, and only its stem reduces the image.
"""

import tensorflow as tf
import tf_keras

from fedsim.base.model import Model
from fedsim.base.task import Task
from fedsim.models import layers
from fedsim.models.config import ModelConfig
from fedsim.models.cropping import DRAWS_PER_IMAGE, Cropping
from fedsim.models.keras.adapter import KerasModel

_BLOCK_FILTERS = (64, 64, 128, 128, 256, 256, 512, 512)
_WEIGHT_DECAY = tf_keras.regularizers.L2(1e-4)


def resnet18(task: Task, config: ModelConfig) -> Model:
    """Builds ResNet-18 behind a layer that crops the images."""
    image_shape = layers.image_shape(task)
    cropping = Cropping.of(config, task)

    def build() -> tf_keras.Model:
        images = tf_keras.Input(image_shape, dtype=task.input_dtype)
        x = Crop(cropping)(images)
        x = _stem(x)
        for number, filters in enumerate(_BLOCK_FILTERS, start=1):
            x = _residual_block(x, filters, f"block_{number}", follows_stem=number == 1)
        return tf_keras.Model(images, _head(x, task.num_outputs))

    return KerasModel(build, task, config)


class Crop(tf_keras.layers.Layer):
    """Crops each image, and then standardises it."""

    def __init__(self, cropping: Cropping):
        super().__init__()
        self._cropping = cropping

    def call(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        cropping = self._cropping
        images = tf.cast(images, tf.float32)
        if training and cropping.distort:
            draws = tf.random.uniform([tf.shape(images)[0], DRAWS_PER_IMAGE])
            images = cropping.at_random(images, draws)
        else:
            images = cropping.centred(images)
        images = tf.ensure_shape(images, [None, cropping.height, cropping.width, None])
        return tf.image.per_image_standardization(images)


def _stem(images: tf.Tensor) -> tf.Tensor:
    x = _convolve(images, filters=64, size=7, stride=2, name="stem_conv")
    x = _norm_and_relu(x, "stem_norm")
    return tf_keras.layers.MaxPool2D(pool_size=3, strides=2, padding="same")(x)


def _residual_block(inputs: tf.Tensor, filters: int, name: str, follows_stem: bool) -> tf.Tensor:
    # The stem has normalised its own outputs.
    x = inputs if follows_stem else _norm_and_relu(inputs, f"{name}_norm_1")
    x = _convolve(x, filters, size=3, name=f"{name}_conv_1")
    x = _norm_and_relu(x, f"{name}_norm_2")
    x = _convolve(x, filters, size=3, name=f"{name}_conv_2")
    shortcut = inputs
    if inputs.shape[-1] != filters:
        shortcut = _convolve(shortcut, filters, size=1, name=f"{name}_shortcut_conv")
        shortcut = tf_keras.layers.GroupNormalization(name=f"{name}_shortcut_norm")(shortcut)
    return tf_keras.layers.add([shortcut, x])


def _head(x: tf.Tensor, num_outputs: int) -> tf.Tensor:
    dense = tf_keras.layers.Dense(
        num_outputs,
        kernel_initializer=tf_keras.initializers.RandomNormal(stddev=0.01),
        kernel_regularizer=_WEIGHT_DECAY,
        bias_regularizer=_WEIGHT_DECAY,
        name="head_dense",
    )
    x = _norm_and_relu(x, "head_norm")
    return dense(tf_keras.layers.GlobalAveragePooling2D()(x))


def _convolve(x: tf.Tensor, filters: int, size: int, name: str, stride: int = 1) -> tf.Tensor:
    convolution = tf_keras.layers.Conv2D(
        filters,
        size,
        stride,
        padding="same",
        use_bias=False,
        kernel_initializer="he_normal",
        kernel_regularizer=_WEIGHT_DECAY,
        name=name,
    )
    return convolution(x)


def _norm_and_relu(x: tf.Tensor, name: str) -> tf.Tensor:
    x = tf_keras.layers.GroupNormalization(name=name)(x)
    return tf_keras.layers.ReLU()(x)
