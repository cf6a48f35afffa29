"""Random numbers for a window of examples, as pure functions of its place in the run.

An example gets the same numbers however its batch is cut into windows. Each draw of a model, such
as each dropout layer's, takes a `stream` number of its own.
"""

from collections.abc import Callable

import tensorflow as tf

from fedsim.base.model import Place

_NUMBERS_PER_COUNT = 4  # Philox gives this many numbers for each value of its counter.
_STREAMS_PER_STEP = 2**16


def uniform(rows: tf.Tensor, width: int | tf.Tensor, place: Place, stream: int) -> tf.Tensor:
    """Draws `width` numbers for each of `rows` examples, uniformly from 0 to 1."""
    return _draw(tf.raw_ops.StatelessRandomUniformV2, rows, width, place, stream)


def normal(rows: tf.Tensor, width: int | tf.Tensor, place: Place, stream: int) -> tf.Tensor:
    """Draws `width` numbers for each of `rows` examples, from the standard normal distribution."""
    return _draw(tf.raw_ops.StatelessRandomNormalV2, rows, width, place, stream)


def _draw(
    operation: Callable[..., tf.Tensor],
    rows: tf.Tensor,
    width: int | tf.Tensor,
    place: Place,
    stream: int,
) -> tf.Tensor:
    counts_per_row = -(-width // _NUMBERS_PER_COUNT)  # Rounded up.
    stride = tf.cast(counts_per_row, tf.int64) if tf.is_tensor(counts_per_row) else counts_per_row
    first_row = tf.cast(place.row, tf.int64)
    step = tf.cast(place.step, tf.int64)
    shape = [rows, _NUMBERS_PER_COUNT * counts_per_row]
    key = tf.bitcast([place.key], tf.uint64)
    # Starting the counter at the window's first row continues the numbers of its batch.
    counter_low = first_row * stride
    # The shuffle of a client's examples has the stream before a model's first.
    counter_high = step * _STREAMS_PER_STEP + (stream + 1)
    counter = tf.bitcast([counter_low, counter_high], tf.uint64)
    numbers = operation(shape=shape, key=key, counter=counter, alg=tf.random.Algorithm.PHILOX.value)
    return numbers[:, :width]
