"""A window's texts end to end, so that a short text pays nothing for a long one's padding.

Only attention needs a row for each text. All other layers work on each token by itself, and so
get the real tokens alone. Even attention's rows are cut to the window's longest text.
"""

from collections.abc import Callable

import tensorflow as tf

from fedsim.base import tf_internals
from fedsim.hub.tokenizer import NO_TOKEN


class Packing:
    """Moves values between [texts, positions, size] and [tokens, size].

    Attributes:
      tokens: The texts, cut to the longest of them, with the token 0 in place of padding.
      is_real: Which of those are not padding.
    """

    def __init__(self, x: tf.Tensor):
        num_texts = tf.shape(x)[0]
        self._width = x.shape[1]
        lengths = tf.reduce_sum(tf.cast(tf.not_equal(x, NO_TOKEN), tf.int32), 1)
        self._lengths = tf.maximum(lengths, 1)
        # Lanes need a bound on every size, which each `minimum` tells them.
        longest = tf.minimum(tf.maximum(tf.reduce_max(self._lengths), 1), self._width)
        total = tf.minimum(tf.maximum(tf.reduce_sum(self._lengths), 1), num_texts * self._width)
        self.tokens = tf.maximum(x[:, :longest], 0)
        self.is_real = tf.range(longest) < self._lengths[:, None]

        ends = tf.cumsum(self._lengths)
        self._starts = ends - self._lengths
        self._last = total - 1
        numbers = tf.range(total)
        texts = tf.reduce_sum(tf.cast(numbers[:, None] >= ends, tf.int32), 1)
        self._places = tf.stack([texts, numbers - tf.gather(self._starts, texts)], 1)
        self._numbers = self._numbers_up_to(longest)

    def pack(self, rows: tf.Tensor) -> tf.Tensor:
        """Returns the values of the real tokens."""
        return _with_gradient(self._pack, self._unpack_with_zeros)(rows)

    def unpack(self, packed: tf.Tensor) -> tf.Tensor:
        """Undoes `pack`. Padding gets copies of other tokens' values, which nothing may use."""
        return _with_gradient(self._unpack, self._pack)(packed)

    def unpack_to_full_width(self, packed: tf.Tensor) -> tf.Tensor:
        """The same, with as many positions as the texts had before they were cut."""
        numbers = self._numbers_up_to(self._width)
        rows = _with_gradient(lambda values: tf.gather(values, numbers), self._pack)(packed)
        return tf.ensure_shape(rows, [None, self._width, packed.shape[1]])

    def mean(self, packed: tf.Tensor) -> tf.Tensor:
        """Returns each text's mean over its tokens."""
        sums = tf.reduce_sum(self.unpack(packed) * self._mask, 1)
        return sums / tf.cast(self._lengths, tf.float32)[:, None]

    @property
    def _mask(self) -> tf.Tensor:
        return tf.cast(self.is_real, tf.float32)[:, :, None]

    def _numbers_up_to(self, width: int | tf.Tensor) -> tf.Tensor:
        return tf.minimum(self._starts[:, None] + tf.range(width), self._last)

    def _pack(self, rows: tf.Tensor) -> tf.Tensor:
        return tf.gather_nd(rows, self._places)

    def _unpack(self, packed: tf.Tensor) -> tf.Tensor:
        return tf.gather(packed, self._numbers)

    def _unpack_with_zeros(self, packed: tf.Tensor) -> tf.Tensor:
        return self._unpack(packed) * self._mask


Move = Callable[[tf.Tensor], tf.Tensor]


def _with_gradient(forward: Move, backward: Move) -> Move:
    """The gradient of a move is the move back, which is quicker than TensorFlow's scattering."""
    return tf_internals.custom_gradient(lambda values: (forward(values), backward))
