"""How tokens go through a transformer: to features for a head, or to the next token's logits."""

import functools
from collections.abc import Callable

import keras
import tensorflow as tf

from fedsim.hub.tokenizer import NO_TOKEN
from fedsim.models.layers import Tensors
from fedsim.models.pretrained import linear
from fedsim.models.pretrained.backbone import Backbone
from fedsim.models.pretrained.linear import Adapter, Adapters, Linear
from fedsim.models.pretrained.packing import Packing


class _Transformer:
    """What the two kinds share. Their methods are called within `Backbone.using`."""

    def __init__(self, backbone: Backbone):
        self._backbone = backbone
        self._network = backbone.network
        self._linears = linear.layers_of(backbone)
        inputs = self._network.input
        self._embeddings = keras.Model(
            {name: tensor for name, tensor in inputs.items() if name != "padding_mask"},
            self._network.get_layer("embeddings_dropout").output,
        )

    def _through_blocks(
        self, packing: Packing, adapters: Adapters, **arguments: tf.Tensor | bool
    ) -> tf.Tensor:
        """Returns the last block's outputs, as one sequence of all the real tokens."""
        inputs = dict.fromkeys(self._embeddings.input, tf.zeros_like(packing.tokens))
        embedded = self._embeddings(inputs | {"token_ids": packing.tokens})
        hidden = tf.expand_dims(packing.pack(embedded), 0)
        call_of = functools.partial(_on_packed_tokens, packing=packing)
        with linear.calls_replaced(self._linears, adapters, call_of):
            for block in self._network.transformer_layers:
                hidden = block(hidden, **arguments)
        return hidden

    def _in_keras(
        self, network: keras.Model, outputs: keras.KerasTensor, x: keras.KerasTensor
    ) -> keras.KerasTensor:
        """Returns what `outputs`, which follow from the network's inputs, are for tokens `x`."""
        tokens = keras.ops.maximum(x, 0)
        inputs = {
            "token_ids": tokens,
            "padding_mask": _is_real(x, "int32"),
            "segment_ids": keras.ops.multiply(tokens, 0),
        }
        # A file would hold KerasHub's class by its arguments, without what `reading` corrects.
        layers = keras.Model(network.input, outputs, name="base")
        return layers({name: inputs[name] for name in network.input})


class TextEncoder(_Transformer):
    """BERT and its kin. A text's features are the mean of the last block's outputs."""

    notes = ("The head gets the mean over a text's tokens.",)

    @property
    def num_features(self) -> int:
        return self._network.hidden_dim

    def __call__(self, x: tf.Tensor, adapters: Adapters) -> tf.Tensor:
        packing = Packing(x)
        hidden = self._through_blocks(packing, adapters, attention_mask=packing.is_real[:, None])
        return packing.mean(tf.squeeze(hidden, 0))

    def in_keras(self, network: keras.Model, x: keras.KerasTensor) -> keras.KerasTensor:
        """Does the same with plain layers, and another copy of the network."""
        mask = keras.ops.expand_dims(_is_real(x, "float32"), -1)
        outputs = network.output
        last = outputs["sequence_output"] if isinstance(outputs, dict) else outputs
        return keras.ops.sum(self._in_keras(network, last, x) * mask, 1) / keras.ops.sum(mask, 1)


class TextDecoder(_Transformer):
    """GPT-2. Its logits come from its embeddings, so it needs no new head."""

    notes = ()
    num_features = 0

    def __call__(self, x: tf.Tensor, adapters: Adapters) -> tf.Tensor:
        packing = Packing(x)
        positions = tf.range(tf.shape(packing.tokens)[1])
        # Padding comes last, so no real token sees any.
        is_earlier = (positions[:, None] >= positions)[None]
        hidden = self._through_blocks(
            packing, adapters, decoder_attention_mask=is_earlier, use_causal_mask=False
        )
        return packing.unpack_to_full_width(self._logits(hidden))

    def empty_caches(self, rows: int) -> Tensors:
        """Returns each block's keys and values, of no token yet."""
        network = self._network
        shape = [rows, 2, 0, network.num_heads, network.hidden_dim // network.num_heads]
        return [tf.zeros(shape) for _ in network.transformer_layers]

    def step(self, tokens: tf.Tensor, caches: Tensors) -> tuple[tf.Tensor, Tensors]:
        """Reads one token for each row. Returns the next token's logits, and the longer caches."""
        network = self._network
        tokenizer = self._backbone.base.tokenizer
        num_read = tf.shape(caches[0])[2]
        position = tf.minimum(num_read, tokenizer.longest - 1)
        hidden = network.token_embedding(tokens[:, None])
        hidden += network.position_embedding(hidden, start_index=position)
        longer = []
        for block, cache in zip(network.transformer_layers, caches, strict=True):
            room = tf.pad(cache, [[0, 0], [0, 0], [0, 1], [0, 0], [0, 0]])
            hidden, cache = block(
                hidden, self_attention_cache=room, self_attention_cache_update_index=num_read
            )
            longer.append(cache)
        # A text ends where the model has no further position.
        only_end = tf.math.log(tf.one_hot(tokenizer.end, tokenizer.size))
        return tf.where(num_read < tokenizer.longest, self._logits(hidden), only_end), longer

    def in_keras(self, network: keras.Model, x: keras.KerasTensor) -> keras.KerasTensor:
        """Does what a call does with plain layers, and another copy of the network."""
        return self._in_keras(network, network.token_embedding(network.output, reverse=True), x)

    def _logits(self, hidden: tf.Tensor) -> tf.Tensor:
        network = self._network
        hidden = tf.reshape(network.layer_norm(hidden), [-1, network.hidden_dim])
        return tf.matmul(hidden, network.token_embedding.embeddings, transpose_b=True)


def _is_real(x: keras.KerasTensor, dtype: str) -> keras.KerasTensor:
    return keras.ops.cast(keras.ops.not_equal(x, NO_TOKEN), dtype)


def _on_packed_tokens(
    each: Linear, adapter: Adapter | None, packing: Packing
) -> Callable[..., tf.Tensor]:
    """Returns a layer's call. Only attention, between its four layers, sees a row for each text."""
    num_texts, longest = tf.unstack(tf.shape(packing.tokens))
    num_inputs, _ = each.matrix_shape
    compute = functools.partial(each.of_rows, adapter=adapter)

    def call(x: tf.Tensor, training: bool = False) -> tf.Tensor:
        if each.role == "output":
            rows = tf.reshape(x, [num_texts, longest, num_inputs])
            return tf.expand_dims(compute(packing.pack(rows)), 0)
        y = compute(tf.squeeze(x, 0))
        if each.role == "mlp":
            return tf.expand_dims(y, 0)
        return tf.reshape(packing.unpack(y), [num_texts, longest, *each.output_shape])

    return call
