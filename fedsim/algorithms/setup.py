"""What an algorithm, an aggregator or an attack is built from."""

import collections
import dataclasses
import functools
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from fedsim.algorithms import layers
from fedsim.algorithms.config import AlgorithmConfig
from fedsim.algorithms.optimizers import Optimizer, OptimizerState
from fedsim.algorithms.vectors import Weights
from fedsim.base.errors import InputError
from fedsim.base.model import ClientData, Model
from fedsim.base.task import NO_LABEL, Task
from fedsim.metrics import tensor_equality
from fedsim.metrics.metric_set import MetricSet
from fedsim.metrics.objective import Objective


@dataclasses.dataclass(frozen=True)
class Setup:
    """The facts of a run that are known before its first round."""

    config: AlgorithmConfig
    model: Model
    task: Task
    num_clients: int
    _num_examples: int
    clients_per_round: int
    noise_multiplier: float = 0.0
    _objective: Objective | None = None  # By default, the task's own loss.
    # The trainable weights and the others, if the run starts from a published model.
    _start: tuple[list[np.ndarray], list[np.ndarray]] | None = None

    @property
    def num_examples(self) -> int:
        """The training examples of all clients together."""
        if self.config.is_private:
            raise InputError(
                "Privacy would not cover setup.num_examples, which changes with every client's "
                "data. Let the --algorithm use setup.num_clients, or a constant."
            )
        return self._num_examples

    @property
    def layer_names(self) -> list[str]:
        """The layers that have trainable weights, in the order in which the model uses them."""
        return layers.layers_of(self.model.weights_in_order_of_use())

    @property
    def batch_norm_layers(self) -> list[str]:
        """The layers that have statistics."""
        return layers.layers_of(layers.statistic_names(self.model))

    @property
    def weight_names(self) -> list[str]:
        """The name of each trainable weight, in order, such as "dense_1/kernel"."""
        return self.model.weight_names().trainable

    @functools.cached_property
    def metrics(self) -> MetricSet:
        """The loss that clients minimise, and the metrics that they measure as they train."""
        return MetricSet(self.task, self.model.variational, objective=self._objective)

    @property
    def training_data_type(self) -> tff.StructType:
        """The TFF type of what one client trains on."""
        return client_data_type(self.metrics.objective)

    @property
    def element_spec(self) -> tuple[tf.TensorSpec, tf.TensorSpec]:
        """A batch (x, y) of the datasets that a process over sequences is given."""
        data = self.training_data_type
        return tf.TensorSpec(data.x.shape, data.x.dtype), tf.TensorSpec(data.y.shape, data.y.dtype)

    def initial_weights(self) -> tff.learning.models.ModelWeights:
        """Returns the global model before the first round."""
        if self._start:
            trainable, non_trainable = ([*map(tf.constant, part)] for part in self._start)
        else:
            trainable = self.model.initial_weights(self.config.seed)
            non_trainable = self.model.initial_non_trainable(self.config.seed)
        return tff.learning.models.ModelWeights(trainable, non_trainable)

    def initial_optimizer_state(self, weights: Weights) -> OptimizerState:
        """Returns the state that the clients' optimizer starts from."""
        return Optimizer(self.config.optimizer_options("client")).initialize(weights)

    def functional_model(self) -> tff.learning.models.FunctionalModel:
        """`--model` for TFF's own builders, which give it no seed: so it runs without dropout."""
        if self.model.statistics or self.model.variational:
            held = "a VAE's KL term" if self.model.variational else "batch norm"
            raise InputError(f"TFF's functional models cannot hold {held}. Use another --model.")
        if self.model.has_frozen_weights:
            raise InputError(
                "TFF's functional models would copy a pretrained model for every client. Write the "
                "--algorithm as a subclass of fedsim.FedAvg, or use another --model."
            )
        return self._functional_model

    @property
    def has_given_functional_model(self) -> bool:
        """Whether an algorithm has asked for it, and so trains with the run's loss."""
        return "_functional_model" in vars(self)

    @functools.cached_property
    def _functional_model(self) -> tff.learning.models.FunctionalModel:
        return _as_functional_model(self)


def client_data_type(objective: Objective) -> tff.StructType:
    """Returns the TFF type of one client's input, with `y` as this objective takes it."""
    task = objective.task
    y = objective.y_spec
    return tff.to_type(
        ClientData(
            x=tff.TensorType(np.dtype(task.input_dtype), [None, *task.input_shape]),
            y=tff.TensorType(y.dtype.as_numpy_dtype, y.shape.as_list()),
            number=np.int64,
            batch_size=np.int32,
            window=np.int32,
        )
    )


def _as_functional_model(setup: Setup) -> tff.learning.models.FunctionalModel:
    model = setup.model
    # Like any model in a user's process, it knows only the standardised targets.
    task = dataclasses.replace(setup.task, target_mean=0.0, target_scale=1.0)
    objective = dataclasses.replace(setup.metrics.objective, task=task)
    metrics = MetricSet(task, variational=False, objective=objective)

    @tf.function(autograph=False)
    def predict(weights: tuple[Weights, Weights], x: tf.Tensor, training: bool = True) -> tf.Tensor:
        trainable, non_trainable = weights
        return model.forward(list(trainable), list(non_trainable), x, None).outputs

    @tensor_equality.elementwise()
    def loss(output: tf.Tensor, label: tf.Tensor, sample_weight: None = None) -> tf.Tensor:
        if not objective.is_default or task.kind in ("multi_label", "multi_output"):
            return objective.mean(output, label)
        if task.kind == "regression":
            return tf.reduce_mean(tf.square(tf.reshape(output, tf.shape(label)) - label))
        by_label = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.maximum(label, 0), output)
        mask = tf.cast(tf.not_equal(label, NO_LABEL), tf.float32)
        return tf.reduce_sum(by_label * mask) / tf.maximum(tf.reduce_sum(mask), 1)

    def initialize_metrics() -> dict[str, tf.Tensor]:
        return collections.OrderedDict(totals=metrics.zeros())

    @tensor_equality.elementwise()
    def update_metrics(
        state: dict[str, tf.Tensor],
        labels: tf.Tensor,
        batch_output: tff.learning.models.BatchOutput,
        sample_weight: None = None,
    ) -> dict[str, tf.Tensor]:
        sums = metrics.measure(objective.compute(batch_output.predictions, labels), labels)
        return type(state)(totals=state["totals"] + sums)

    def finalize_metrics(state: dict[str, tf.Tensor]) -> dict[str, Any]:
        sums = state["totals"]
        return collections.OrderedDict(
            metrics.results(sums), num_examples=metrics.num_examples(sums)
        )

    trainable, non_trainable = (tuple(map(np.array, part)) for part in setup.initial_weights())
    return tff.learning.models.FunctionalModel(
        initial_weights=(trainable, non_trainable),
        predict_on_batch_fn=predict,
        loss_fn=loss,
        metrics_fns=(initialize_metrics, update_metrics, finalize_metrics),
        input_spec=setup.element_spec,
    )
