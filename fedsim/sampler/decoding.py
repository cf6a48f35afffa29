"""A language model in a loop: the next tokens of many rows at once, with their states carried."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
import tensorflow as tf

from fedsim.base.model import Model
from fedsim.base.task import Task
from fedsim.data.atomizers.vocabulary import PAD, Vocabulary
from fedsim.hub.tokenizer import Tokenizer
from fedsim.models.layers import Tensors
from fedsim.models.vae import Vae

States = list[np.ndarray]  # The first axis of each is the row.

NOT_A_TOKEN = -1  # It is drawn from logits that are NaN.

_SMALLEST_TEMPERATURE = 1e-30  # One that float32 does not round to zero.


@runtime_checkable
class _Stepping(Protocol):
    """A model that carries states from one token to the next."""

    def empty_states(self, rows: int) -> Tensors: ...

    def step(
        self, weights: Tensors, tokens: tf.Tensor, states: Tensors
    ) -> tuple[tf.Tensor, Tensors]: ...


class _DrawingLoop(NamedTuple):
    """The variables of the loop that draws tokens."""

    num_steps: tf.Tensor
    last_tokens: tf.Tensor
    states: Tensors
    drawn: tf.TensorArray


class Decoder:
    """Draws tokens from a language model: a built-in or pretrained one, a VAE, or a user's own."""

    def __init__(
        self,
        model: Model,
        weights: Sequence[list[np.ndarray]],
        task: Task,
        vocabulary: Vocabulary | Tokenizer,
        temperature: float,
        top_k: int | None,
    ):
        """`weights` holds the trainable weights, and then the others."""
        trainable, non_trainable = weights
        self.model = model
        self._weights = [tf.convert_to_tensor(weight) for weight in trainable]
        self._non_trainable = [tf.constant(weight) for weight in non_trainable]
        self._sequence_length = task.input_shape[0]
        self._vocabulary = vocabulary
        if temperature:
            self._temperature = max(temperature, _SMALLEST_TEMPERATURE)
            self._top_k = min(top_k or vocabulary.size, vocabulary.size)
        else:  # Always take the likeliest token.
            self._temperature = 1.0
            self._top_k = 1

        states = self._initial_states(rows=1, latents=None)
        # An axis that starts empty grows with each token.
        shapes = [[None, *(size or None for size in state.shape[1:])] for state in states]
        state_specs = list(map(tf.TensorSpec, shapes, [state.dtype for state in states]))
        tokens = tf.TensorSpec([None], tf.int32)
        draws = tf.TensorSpec([None, None], tf.float32)
        self._read = tf.function(self._read_loop, [tokens, state_specs], autograph=False)
        self._draw = tf.function(self._draw_loop, [tokens, state_specs, draws], autograph=False)

    def start(self, rows: int, prompt: np.ndarray, latents: np.ndarray | None) -> States:
        """Returns the states after a prompt that all rows share. A VAE takes a latent a row."""
        distinct_rows = 1 if latents is None else rows
        states = self._read(prompt, self._initial_states(distinct_rows, latents))
        return [np.broadcast_to(state, (rows, *state.shape[1:])) for state in states]

    def draw(
        self, last_tokens: np.ndarray, states: States, draws: np.ndarray
    ) -> tuple[np.ndarray, States]:
        """Takes a step for each column of uniform `draws`. Returns the tokens, and the states."""
        tokens, next_states = self._draw(last_tokens, states, draws)
        return tokens.numpy(), [state.numpy() for state in next_states]

    def latent(self, text: str) -> np.ndarray:
        """Returns a VAE's posterior mean for as much of a text as one example holds."""
        assert isinstance(self.model, Vae)
        tokens = [self._vocabulary.begin, *self._vocabulary.encode(text)]
        x = tf.constant([tokens[: self._sequence_length]], tf.int32)
        return self.model.encode(self._weights, x).mean[0].numpy()

    def _initial_states(self, rows: int, latents: np.ndarray | None) -> Tensors:
        if isinstance(self.model, Vae):
            if latents is None:
                latents = np.zeros((rows, self.model.latent_size), np.float32)
            return self.model.initial_states(self._weights, tf.constant(latents))
        if isinstance(self.model, _Stepping):
            return self.model.empty_states(rows)
        context = tf.fill([rows, self._sequence_length], PAD)
        num_read = tf.zeros(rows, tf.int32)
        return [context, num_read]

    def _step(self, tokens: tf.Tensor, states: Tensors) -> tuple[tf.Tensor, Tensors]:
        """Reads one token for each row. Returns the next token's logits, and the next states."""
        if isinstance(self.model, _Stepping | Vae):
            logits, next_states = self.model.step(self._weights, tokens, states)
        else:
            logits, next_states = self._step_by_rereading(tokens, states)
        # A loop's variables must keep their static shapes.
        pairs = zip(next_states, states, strict=True)
        return logits, [tf.ensure_shape(new, old.shape) for new, old in pairs]

    def _step_by_rereading(self, tokens: tf.Tensor, states: Tensors) -> tuple[tf.Tensor, Tensors]:
        """Steps a Keras model, which has no state to carry, by reading its last tokens again."""
        context, num_read = states
        length = self._sequence_length
        is_full = num_read[0] >= length
        position = tf.minimum(num_read[0], length - 1)
        context = tf.roll(context, shift=-tf.cast(is_full, tf.int32), axis=1)
        context = tf.where(tf.equal(tf.range(length), position), tokens[:, None], context)
        context = tf.ensure_shape(context, [None, length])
        logits = self.model.forward(self._weights, self._non_trainable, context, None).outputs
        return logits[:, position], [context, num_read + 1]

    def _read_loop(self, prompt: tf.Tensor, states: Tensors) -> Tensors:
        rows = tf.shape(states[0])[:1]

        def read_token(index: tf.Tensor, states: Tensors) -> tuple[tf.Tensor, Tensors]:
            _, states = self._step(tf.fill(rows, prompt[index]), states)
            return index + 1, states

        _, states = tf.while_loop(lambda index, _: index < tf.size(prompt), read_token, (0, states))
        return states

    def _draw_loop(
        self, last_tokens: tf.Tensor, states: Tensors, draws: tf.Tensor
    ) -> tuple[tf.Tensor, Tensors]:
        total_steps = tf.shape(draws)[1]

        def draw_token(loop: _DrawingLoop) -> list[_DrawingLoop]:
            logits, states = self._step(tf.maximum(loop.last_tokens, 0), loop.states)
            tokens = tf.ensure_shape(self._choose(logits, draws[:, loop.num_steps]), [None])
            drawn = loop.drawn.write(loop.num_steps, tokens)
            return [_DrawingLoop(loop.num_steps + 1, tokens, states, drawn)]

        start = _DrawingLoop(0, last_tokens, states, tf.TensorArray(tf.int32, total_steps))
        [end] = tf.while_loop(lambda loop: loop.num_steps < total_steps, draw_token, [start])
        return tf.transpose(end.drawn.stack()), end.states

    def _choose(self, logits: tf.Tensor, draws: tf.Tensor) -> tf.Tensor:
        """Turns each row's uniform draw into a token, by the temperature and the top k."""
        all_tokens = np.arange(self._vocabulary.size)
        is_forbidden = np.isin(all_tokens, self._vocabulary.never_drawn)
        logits += np.where(is_forbidden, -np.inf, 0)
        if self._top_k == self._vocabulary.size:
            tokens = self._sample_index(logits, draws)
        else:
            top_logits, top_tokens = tf.math.top_k(logits, self._top_k)
            tokens = tf.gather(top_tokens, self._sample_index(top_logits, draws), batch_dims=1)
        return tf.where(tf.reduce_any(tf.math.is_nan(logits), 1), NOT_A_TOKEN, tokens)

    def _sample_index(self, logits: tf.Tensor, draws: tf.Tensor) -> tf.Tensor:
        logits -= tf.reduce_max(logits, axis=1, keepdims=True)
        cumulative = tf.cumsum(tf.exp(logits / self._temperature), axis=1)
        # A draw is below 1, so it never passes the last token that has a chance.
        thresholds = draws[:, None] * cumulative[:, -1:]
        return tf.math.count_nonzero(cumulative <= thresholds, axis=1, dtype=tf.int32)
