"""The built-in losses. Like a user's own, each is a function of the labels and the outputs.

Integer labels are classes, and the outputs their logits. Other labels have the outputs' shape.
"""

import tensorflow as tf

_FOCAL_GAMMA = 2
_HUBER_DELTA = 1.0


def cross_entropy(y_true: tf.Tensor, y_pred: tf.Tensor, smoothing: float = 0.0) -> tf.Tensor:
    """Minus the log of the label's probability, with the smoothing of Szegedy et al. (2016)."""
    if not y_true.dtype.is_integer:
        smoothed = (1 - smoothing) * y_true + smoothing / 2
        return tf.nn.sigmoid_cross_entropy_with_logits(smoothed, y_pred)
    num_classes = y_pred.shape[-1]
    smoothed = (1 - smoothing) * tf.one_hot(y_true, num_classes) + smoothing / num_classes
    return -tf.reduce_sum(smoothed * tf.nn.log_softmax(y_pred), 1)


def focal(y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
    """The focal loss of Lin et al. (2017), which gives less weight to what is already learnt."""
    losses = cross_entropy(y_true, y_pred)
    probability_of_label = tf.exp(-losses)
    return (1 - probability_of_label) ** _FOCAL_GAMMA * losses


def squared_error(y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
    return tf.square(y_pred - y_true)


def absolute_error(y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
    return tf.abs(y_pred - y_true)


def huber(y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
    """Half the squared error while it is small, and then a straight line."""
    error = tf.abs(y_pred - y_true)
    near_part = tf.minimum(error, _HUBER_DELTA)
    return near_part * (error - near_part / 2)
