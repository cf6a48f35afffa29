"""ResNet-18 with group norm, and its treatment of images, as in TFF's CIFAR-100 task.

Like TFF's, it normalises before each convolution, and only its stem reduces the image.
"""

import tensorflow as tf
import tf_keras

from fedsim.base.errors import InputError
from fedsim.base.model import Model
from fedsim.base.task import Task
from fedsim.models.config import ModelConfig
from fedsim.models.keras.adapter import KerasModel

L = tf_keras.layers
_DECAY = tf_keras.regularizers.L2(1e-4)


class Crop(tf_keras.layers.Layer):
    """Cuts out the centre, or to distort a random part that may be mirrored, and standardises."""

    def __init__(self, height: int, width: int, distort: bool):
        super().__init__()
        self._size, self._distort = (height, width), distort

    def call(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        images, (height, width) = tf.cast(images, tf.float32), self._size
        spare = [images.shape[1] - height, images.shape[2] - width]
        if training and self._distort:
            choices = tf.random.uniform([tf.shape(images)[0], 3]) * [spare[0] + 1, spare[1] + 1, 2]
            # A GPU cannot split int32, so the cast comes second.
            top, left, mirror = (tf.cast(part, tf.int32) for part in tf.split(choices, 3, axis=1))
            across = tf.where(mirror > 0, tf.range(width)[::-1], tf.range(width))
            images = tf.gather(images, top + tf.range(height), axis=1, batch_dims=1)
            images = tf.gather(images, left + across, axis=2, batch_dims=1)
        else:
            top, left = (pixels // 2 for pixels in spare)
            images = images[:, top : top + height, left : left + width]
        images = tf.ensure_shape(images, [None, height, width, None])
        return tf.image.per_image_standardization(images)


def _convolve(x: tf.Tensor, filters: int, size: int, stride: int = 1) -> tf.Tensor:
    rules = {"kernel_initializer": "he_normal", "kernel_regularizer": _DECAY}
    return L.Conv2D(filters, size, stride, "same", use_bias=False, **rules)(x)


def _activate(x: tf.Tensor) -> tf.Tensor:
    return L.ReLU()(L.GroupNormalization()(x))


def _network(images: tf.Tensor, outputs: int) -> tf.Tensor:
    x = L.MaxPool2D(3, 2, "same")(_activate(_convolve(images, 64, 7, stride=2)))
    for block, filters in enumerate((64, 64, 128, 128, 256, 256, 512, 512)):
        inner = _convolve(_activate(x) if block else x, filters, 3)
        inner = _convolve(_activate(inner), filters, 3)
        if x.shape[-1] != filters:
            x = L.GroupNormalization()(_convolve(x, filters, 1))
        x = L.add([x, inner])
    start = tf_keras.initializers.RandomNormal(stddev=0.01)
    head = L.Dense(
        outputs, kernel_initializer=start, kernel_regularizer=_DECAY, bias_regularizer=_DECAY
    )
    return head(L.GlobalAveragePooling2D()(_activate(x)))


def resnet18(task: Task, config: ModelConfig) -> Model:
    shape = (*task.input_shape, 1)[:3]
    height, width = config.crop_height or shape[0], config.crop_width or shape[1]
    if height > shape[0] or width > shape[1]:
        raise InputError(
            f"--crop_height and --crop_width must fit the images, which are {shape[0]} by "
            f"{shape[1]}."
        )

    def build() -> tf_keras.Model:
        images = tf_keras.Input(shape, dtype=task.input_dtype)
        cropped = Crop(height, width, config.distort_train_images)(images)
        return tf_keras.Model(images, _network(cropped, task.num_outputs))

    return KerasModel(build, task, config)
