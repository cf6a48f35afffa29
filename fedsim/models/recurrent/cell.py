"""What a recurrent cell is, and the loops over time that the cells share.

A cell's inputs are always projected: the layer has multiplied them by its input kernel and added
its bias, for all times at once. So they are as wide as the cell's gates together.
"""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

TensorTuple = tuple[tf.Tensor, ...]
Step = Callable[[tf.Tensor, TensorTuple, tf.Tensor], TensorTuple]
Gradient = Callable[[tf.Tensor], TensorTuple]


class Cell(NamedTuple):
    """One kind of recurrence.

    Attributes:
      name: The name of its layers, which are numbered as in "lstm_1".
      keras_layer: The name of the Keras class that computes the same.
      gate_biases: The first value of each gate's bias.
      num_states: The number of tensors that it carries from one step to the next.
      step: Maps the recurrent kernel, the states and one time's inputs to the next states, of which
        the output is the first, and then to whatever else the gradient needs. The last result is
        as wide as the inputs, and the others are as wide as the output.
      run: Maps inputs [time, rows, gates * units] and the recurrent kernel to the outputs
        [time, rows, units], starting from states of zeros.
    """

    name: str
    keras_layer: str
    gate_biases: tuple[float, ...]
    num_states: int
    step: Step
    run: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


def scan(
    step: Callable[[TensorTuple, TensorTuple], tuple[TensorTuple, TensorTuple]],
    sequences: TensorTuple,
    initial_state: TensorTuple,
    reverse: bool = False,
) -> TensorTuple:
    """Runs `step` along `sequences`, whose first axis is time, and returns them as they are then.

    `step` maps a state and one time's entries to the next state, and to new entries for the first
    few sequences. Writing over what was just read needs no new memory, and finds it in the cache.
    """
    length = sequences[0].shape[0]

    def body(
        num_done: tf.Tensor, state: TensorTuple, sequences: TensorTuple
    ) -> tuple[tf.Tensor, TensorTuple, TensorTuple]:
        time = length - 1 - num_done if reverse else num_done
        entries = tuple(tf.gather(sequence, time) for sequence in sequences)
        state, new_entries = step(state, entries)
        written = [
            _with_entry(sequence, time, entry)
            for sequence, entry in zip(sequences, new_entries, strict=False)
        ]
        return num_done + 1, state, (*written, *sequences[len(written) :])

    _, _, sequences = tf.while_loop(
        lambda num_done, *_: num_done < length,
        body,
        (0, initial_state, tuple(map(tf.convert_to_tensor, sequences))),
        parallel_iterations=1,
    )
    return sequences


def _with_entry(sequence: tf.Tensor, time: tf.Tensor, entry: tf.Tensor) -> tf.Tensor:
    return tf.tensor_scatter_nd_update(sequence, tf.reshape(time, [1, 1]), tf.expand_dims(entry, 0))


def run_forward(
    step: Step, inputs: tf.Tensor, kernel: tf.Tensor, num_states: int, num_results: int
) -> TensorTuple:
    """Runs a cell from states of zeros. Returns each result of `step` for all times."""

    def advance(states: TensorTuple, entries: TensorTuple) -> tuple[TensorTuple, TensorTuple]:
        *_, inputs_now = entries
        results = step(kernel, states, inputs_now)
        return results[:num_states], results

    length = inputs.shape[0]
    rows = tf.shape(inputs)[1]
    units = kernel.shape[0]
    # The last result is written over the inputs, and each other one over zeros.
    blanks = [tf.zeros([length, rows, units]) for _ in range(num_results - 1)]
    initial_states = (tf.zeros([rows, units]),) * num_states
    return scan(advance, (*blanks, inputs), initial_states)


def previous(states: tf.Tensor) -> tf.Tensor:
    """Given a state after each step, returns the state before each step."""
    return tf.pad(states[:-1], [[1, 0], [0, 0], [0, 0]])


def kernel_gradient(h_previous: tf.Tensor, d_products: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Returns the recurrent kernel's gradient from that of `h_previous @ kernel` at all times."""
    units, width = kernel.shape
    h_previous = tf.reshape(h_previous, [-1, units])
    d_products = tf.reshape(d_products, [-1, width])
    return tf.matmul(h_previous, d_products, transpose_a=True)


def through_sigmoid(output: tf.Tensor, d_output: tf.Tensor) -> tf.Tensor:
    """Returns the gradient of a sigmoid's input, from its output and that output's gradient."""
    return tf.raw_ops.SigmoidGrad(y=output, dy=d_output)


def through_tanh(output: tf.Tensor, d_output: tf.Tensor) -> tf.Tensor:
    """Returns the gradient of a tanh's input, from its output and that output's gradient."""
    return tf.raw_ops.TanhGrad(y=output, dy=d_output)
