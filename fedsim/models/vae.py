"""A sequence autoencoder (Bowman et al., 2016), made of LSTMs.

The encoder's output after a row's last token gives a Gaussian, the posterior. A draw from it sets
the initial output of each layer of the decoder, which is a language model and shares its
embedding with the encoder.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from fedsim.base import seeds
from fedsim.base.model import Forward, Place, WeightNames
from fedsim.base.task import Task
from fedsim.models import initializers, layers, random_draws
from fedsim.models.config import ModelConfig
from fedsim.models.features import NO_TAP, Tap, TappedModel
from fedsim.models.language import LanguageModel
from fedsim.models.layers import KernelAndBias, Tensors

_NUM_EVALUATION_DRAWS = 1021  # A prime, so that a hash of the tokens spreads over them.
_SMALLEST_UNIFORM = 2.0**-24  # The normal quantile of 0 is infinite.


class Posterior(NamedTuple):
    """A diagonal Gaussian over the latent, for each row."""

    mean: tf.Tensor
    log_variance: tf.Tensor


class _Parts(NamedTuple):
    """The model's flat list of weights, taken apart."""

    decoder: Tensors
    encoder: Tensors
    to_posterior: KernelAndBias
    from_latent: KernelAndBias

    @property
    def embeddings(self) -> tf.Tensor:
        return self.decoder[0]


class Vae(TappedModel):
    """The model `vae`."""

    variational = True

    def __init__(self, task: Task, config: ModelConfig):
        self.latent_size = config.latent_size
        self.kl_warmup_rounds = config.kl_warmup_rounds
        self._embedding_size = config.embedding_size
        self._decoder = LanguageModel(task, config)
        self._stack = self._decoder.stack  # The encoder has the same form, and its own weights.

    def initial_weights(self, seed: int) -> Tensors:
        weights = self._decoder.initial_weights(seed)
        weights += self._stack.initial_weights(self._embedding_size, seed, len(weights))
        to_posterior = (self._stack.units, 2 * self.latent_size)
        from_latent = (self.latent_size, self._stack.num_layers * self._stack.units)
        for shape in (to_posterior, from_latent):
            weights += [initializers.kernel(shape, seed, len(weights)), tf.zeros(shape[-1])]
        return weights

    def weight_names(self) -> WeightNames:
        embeddings, *decoder = self._decoder.weight_names().trainable
        names = [embeddings]
        names += [f"decoder/{name}" for name in decoder]
        names += [f"encoder/{name}" for name in self._stack.weight_names()]
        names += layers.kernel_and_bias_names(["encoder/to_posterior", "decoder/from_latent"])
        return WeightNames(names, non_trainable=[])

    def weights_in_order_of_use(self) -> list[str]:
        stages = ("embedding/", "encoder/", "decoder/from_latent/", "decoder/")
        names = self.weight_names().trainable
        in_order = [name for stage in stages for name in names if name.startswith(stage)]
        return list(dict.fromkeys(in_order))

    def forward(
        self, weights: Tensors, non_trainable: Tensors, x: tf.Tensor, place: Place | None
    ) -> Forward:
        # Each half names its layers without "encoder/" or "decoder/", so each has its own tap.
        half, _, layer = (self._feature_layer or "").partition("/")
        taps = {"encoder": NO_TAP, "decoder": NO_TAP, half: Tap(layer)}
        mean, log_variance = self.encode(weights, x, taps["encoder"])
        latent = mean + tf.exp(log_variance / 2) * self._noise(x, place)
        taps["decoder"].show("from_latent", latent)
        initial_outputs = self._initial_outputs(weights, latent)
        decoder = self._parts(weights).decoder
        logits = self._decoder.predict(decoder, x, place, taps["decoder"], initial_outputs)
        kl = tf.reduce_sum(tf.square(mean) + tf.exp(log_variance) - log_variance - 1) / 2
        return Forward(logits, statistics=[], penalty=None, kl=kl, features=taps[half].features)

    def encode(self, weights: Tensors, x: tf.Tensor, tap: Tap = NO_TAP) -> Posterior:
        """Returns the posterior of each row of tokens. Padding, which is token 0, is not read."""
        parts = self._parts(weights)
        rows = tf.shape(x)[0]
        outputs = self._stack.run(parts.encoder, parts.embeddings, x, tap=tap)
        last_time = tf.maximum(tf.math.count_nonzero(x, axis=1, dtype=tf.int32) - 1, 0)
        last_outputs = tf.gather(outputs, last_time * rows + tf.range(rows))
        tap.show("to_posterior", last_outputs)
        return Posterior(*tf.split(layers.dense(last_outputs, parts.to_posterior), 2, axis=1))

    def initial_states(self, weights: Tensors, latent: tf.Tensor) -> Tensors:
        """Returns the states from which `step` decodes each row of `latent`."""
        states = []
        for output in self._initial_outputs(weights, latent):
            memory = tf.zeros_like(output)
            states += [output, memory]
        return states

    def step(
        self, weights: Tensors, tokens: tf.Tensor, states: Tensors
    ) -> tuple[tf.Tensor, Tensors]:
        """Takes one step of the decoder, as `LanguageModel.step` does."""
        return self._decoder.step(self._parts(weights).decoder, tokens, states)

    def _parts(self, weights: Tensors) -> _Parts:
        encoder_start = len(self._decoder.weight_names().trainable)
        encoder_end = encoder_start + len(self._stack.weight_names())
        to_posterior, from_latent = layers.by_layer(weights[encoder_end:])
        return _Parts(
            weights[:encoder_start], weights[encoder_start:encoder_end], to_posterior, from_latent
        )

    def _initial_outputs(self, weights: Tensors, latent: tf.Tensor) -> Tensors:
        of_all_layers = tf.tanh(layers.dense(latent, self._parts(weights).from_latent))
        return tf.split(of_all_layers, self._stack.num_layers, axis=1)

    def _noise(self, x: tf.Tensor, place: Place | None) -> tf.Tensor:
        """Returns a standard normal draw of the latent's size for each row."""
        if place is not None:
            uniform = random_draws.uniform(tf.shape(x)[0], self.latent_size, place, stream=0)
            return tf.math.ndtri(tf.maximum(uniform, _SMALLEST_UNIFORM))
        # In evaluation a row's tokens choose its draw, so its score is the same in any batch.
        shape = (_NUM_EVALUATION_DRAWS, self.latent_size)
        draws = seeds.generator(0, "latent").standard_normal(shape, np.float32)
        positions = tf.range(1, tf.shape(x, tf.int64)[1] + 1)
        hashes = tf.reduce_sum(tf.cast(x, tf.int64) * positions, axis=1)
        return tf.gather(draws, hashes % _NUM_EVALUATION_DRAWS)
