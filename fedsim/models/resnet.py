"""ResNet-18 with group norm, and its treatment of images, as in TFF's CIFAR-100 task.

Like TFF's, it normalises before each convolution, and only its stem reduces the image.
"""

import tensorflow as tf
import tf_keras

from fedsim.base.errors import InputError
from fedsim.base.model import Model
from fedsim.base.task import Task
from fedsim.models import layers
from fedsim.models.config import ModelConfig
from fedsim.models.keras.adapter import KerasModel

_BLOCK_FILTERS = (64, 64, 128, 128, 256, 256, 512, 512)
_WEIGHT_DECAY = tf_keras.regularizers.L2(1e-4)


def resnet18(task: Task, config: ModelConfig) -> Model:
    """Builds ResNet-18 behind a layer that crops the images."""
    image_shape = layers.image_shape(task)
    height, width, _ = image_shape
    crop_height = config.crop_height or height
    crop_width = config.crop_width or width
    if crop_height > height or crop_width > width:
        raise InputError(
            f"--crop_height and --crop_width must fit the images, which are {height} by {width}."
        )

    def build() -> tf_keras.Model:
        images = tf_keras.Input(image_shape, dtype=task.input_dtype)
        x = Crop(crop_height, crop_width, config.distort_train_images)(images)
        x = _stem(x)
        for number, filters in enumerate(_BLOCK_FILTERS, start=1):
            x = _residual_block(x, filters, f"block_{number}", follows_stem=number == 1)
        return tf_keras.Model(images, _head(x, task.num_outputs))

    return KerasModel(build, task, config)


class Crop(tf_keras.layers.Layer):
    """Cuts out the centre of each image, and standardises it.

    With `distort`, training cuts out a random part instead, and mirrors half of the images.
    """

    def __init__(self, height: int, width: int, distort: bool):
        super().__init__()
        self._height = height
        self._width = width
        self._distort = distort

    def call(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        images = tf.cast(images, tf.float32)
        spare_rows = images.shape[1] - self._height
        spare_columns = images.shape[2] - self._width
        if training and self._distort:
            images = self._random_crop(images, spare_rows, spare_columns)
        else:
            top = spare_rows // 2
            left = spare_columns // 2
            images = images[:, top : top + self._height, left : left + self._width]
        images = tf.ensure_shape(images, [None, self._height, self._width, None])
        return tf.image.per_image_standardization(images)

    def _random_crop(self, images: tf.Tensor, spare_rows: int, spare_columns: int) -> tf.Tensor:
        num_choices = [spare_rows + 1, spare_columns + 1, 2]
        choices = tf.random.uniform([tf.shape(images)[0], 3]) * num_choices
        # A GPU cannot split int32, so the cast comes second.
        top, left, mirror = (tf.cast(part, tf.int32) for part in tf.split(choices, 3, axis=1))
        columns = tf.where(mirror > 0, tf.range(self._width)[::-1], tf.range(self._width))
        images = tf.gather(images, top + tf.range(self._height), axis=1, batch_dims=1)
        return tf.gather(images, left + columns, axis=2, batch_dims=1)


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
