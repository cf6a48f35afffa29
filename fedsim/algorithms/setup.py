"""What an algorithm is built from."""

import collections
import dataclasses
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from fedsim.algorithms import objective
from fedsim.algorithms.config import AlgorithmConfig
from fedsim.base.errors import InputError
from fedsim.base.model import Model
from fedsim.base.task import NO_LABEL, Task


@dataclasses.dataclass(frozen=True)
class Setup:
    config: AlgorithmConfig
    model: Model
    task: Task
    num_clients: int
    _num_examples: int
    clients_per_round: int
    noise_multiplier: float = 0.0

    @property
    def num_examples(self) -> int:
        """Of all clients together."""
        if self.config.is_private:
            raise InputError(
                "Privacy would not cover setup.num_examples, which changes with every client's "
                "data. Let the --algorithm use setup.num_clients, or a constant."
            )
        return self._num_examples

    @property
    def element_spec(self) -> tuple[tf.TensorSpec, tf.TensorSpec]:
        """A batch (x, y) of the datasets that a process over sequences is given."""
        x, y = tuple(objective.client_data_type(self.task))[:2]
        return tf.TensorSpec(x.shape, x.dtype), tf.TensorSpec(y.shape, y.dtype)

    def functional_model(self) -> tff.learning.models.FunctionalModel:
        """`--model` for TFF's own builders, which give it no seed: so it runs without dropout."""
        model, task, seed = self.model, self.task, self.config.seed
        if model.statistics or model.variational:
            held = "a VAE's KL term" if model.variational else "batch norm"
            raise InputError(f"TFF's functional models cannot hold {held}. Use another --model.")

        @tf.function(autograph=False)
        def predict(weights: Any, x: tf.Tensor, training: bool = True) -> tf.Tensor:
            return model.forward(list(weights[0]), list(weights[1]), x, None).outputs

        def loss(output: tf.Tensor, label: tf.Tensor, sample_weight: Any = None) -> tf.Tensor:
            if task.kind == "regression":
                return tf.reduce_mean(tf.square(tf.reshape(output, tf.shape(label)) - label))
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.maximum(label, 0), output)
            real = tf.cast(tf.not_equal(label, NO_LABEL), tf.float32)
            return tf.reduce_sum(losses * real) / tf.maximum(tf.reduce_sum(real), 1)

        def count(state: Any, labels: Any, batch_output: Any, sample_weight: Any = None) -> Any:
            totals = objective.measure(task, batch_output.predictions, labels)[0]
            return type(state)(totals=state["totals"] + totals)

        weights = model.initial_weights(seed), model.initial_non_trainable(seed)
        return tff.learning.models.FunctionalModel(
            initial_weights=tuple(tuple(map(np.array, part)) for part in weights),
            predict_on_batch_fn=predict,
            loss_fn=loss,
            metrics_fns=(
                lambda: collections.OrderedDict(totals=objective.no_totals(task)),
                count,
                lambda state: collections.OrderedDict(objective.metrics(task, state["totals"])),
            ),
            input_spec=self.element_spec,
        )
