"""Federated evaluation: each client scores a model on its own examples.

Each computation takes weights at the server and data at clients. It returns a row for each client,
in no set order, which `ClientScores` reads: the metrics' packed sums, and then the client's number.
If some metric is a streaming one, the clients' labels and the model's outputs follow, in that order
of clients. With `success`, each row begins with the counts of an attack's success.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeAlias

import tensorflow as tf
import tensorflow_federated as tff

from fedsim.algorithms import schedules
from fedsim.algorithms.aggregation.attack_success import NUM_COUNTS, AttackSuccess
from fedsim.algorithms.federated_sum import sum_or_concatenate
from fedsim.algorithms.gradients import slice_rows
from fedsim.algorithms.local_training import Client
from fedsim.algorithms.personal_models import PersonalModels
from fedsim.algorithms.round import ServerState
from fedsim.algorithms.setup import Setup, client_data_type
from fedsim.algorithms.vectors import Weights
from fedsim.base import seeds
from fedsim.base.model import ClientData, Model
from fedsim.metrics import tensor_equality
from fedsim.metrics.metric_set import MetricSet

# A client's row as a matrix, perhaps followed by its labels and outputs.
Score: TypeAlias = tf.Tensor | tuple[tf.Tensor, tf.Tensor, tf.Tensor]


def of_global_model(
    model: Model, metrics: MetricSet, weights_type: tff.Type, success: AttackSuccess | None = None
) -> tff.Computation:
    """Scores the server's weights. A client's input is its data."""

    def score(weights: tff.learning.models.ModelWeights, data: ClientData) -> Score:
        return _score(model, metrics, weights.trainable, weights.non_trainable, data, success)

    return _on_every_client(score, weights_type, client_data_type(metrics.objective))


def of_personal_models(
    models: PersonalModels,
    metrics: MetricSet,
    state_type: tff.Type,
    success: AttackSuccess | None = None,
) -> tff.Computation:
    """Scores each client's own model. It takes the server's whole state in place of weights.

    A client's input is its data, or (data, tensors) if `models.input_types` lists any.
    """
    data_type = client_data_type(metrics.objective)

    def score(state: ServerState, inputs: Any) -> Score:
        data, tensors = inputs if models.input_types else (inputs, ())
        weights, non_trainable = models.of_client(state, tensors)
        return _score(models.setup.model, metrics, weights, non_trainable, data, success)

    input_type = (data_type, models.input_types) if models.input_types else data_type
    return _on_every_client(score, state_type, input_type)


def after_finetuning(
    setup: Setup, metrics: MetricSet, weights_type: tff.Type, success: AttackSuccess | None = None
) -> tff.Computation:
    """Scores each client's fine-tuned copy. Its input is (data to score on, data to train on)."""
    setup = dataclasses.replace(setup, config=setup.config.for_finetuning())

    def score(
        weights: tff.learning.models.ModelWeights, inputs: tuple[ClientData, tuple[tf.Tensor, ...]]
    ) -> Score:
        test_data, training_data = inputs
        client = _client(setup, weights, ClientData(*training_data))
        trained = client.train()
        non_trainable = client.non_trainable(trained.statistics)
        return _score(setup.model, metrics, trained.weights, non_trainable, test_data, success)

    data_type = client_data_type(metrics.objective)
    return _on_every_client(score, weights_type, (data_type, tuple(setup.training_data_type)))


def _client(setup: Setup, weights: tff.learning.models.ModelWeights, data: ClientData) -> Client:
    rates = schedules.Rates(tf.constant(setup.config.client_learning_rate), tf.constant(0.0))
    key = tf.constant(seeds.derive(setup.config.seed, "finetuning"), tf.int64)
    return Client.create(setup, weights, data, rates, key)


def _score(
    model: Model,
    metrics: MetricSet,
    weights: Weights,
    non_trainable: Weights,
    data: ClientData,
    success: AttackSuccess | None,
) -> Score:
    def add_window(start: tf.Tensor, sums: tf.Tensor, *kept: tf.Tensor) -> tuple[tf.Tensor, ...]:
        end = start + data.window
        x = slice_rows(data.x, start, end)
        y = slice_rows(data.y, start, end)
        forward = model.forward(list(weights), list(non_trainable), x, None)
        loss = metrics.objective.compute(forward.outputs, y)
        outputs = [_written_into(array, start, forward.outputs) for array in kept]
        measured = metrics.measure(loss, y, forward.kl)
        if success:
            triggered, wanted = success.trigger(x, y)
            attacked = model.forward(list(weights), list(non_trainable), triggered, None)
            measured = tf.concat([success.count(attacked.outputs, y, wanted), measured], 0)
        return end, sums + measured, *outputs

    num_examples = tf.shape(data.y)[0]
    kept = [tf.zeros([num_examples, *metrics.task.output_shape])] if metrics.streaming else []
    zeros = tf.zeros(NUM_COUNTS + metrics.size, tf.float64) if success else metrics.zeros()
    _, sums, *outputs = tf.while_loop(
        lambda start, *_: start[0] < num_examples,
        add_window,
        (tf.constant([0]), zeros, *kept),
        parallel_iterations=1,
    )
    row = tf.concat([sums, [tf.cast(data.number, tf.float64)]], 0)
    # With the length of its first axis hidden, it is concatenated and not added.
    row = tf.raw_ops.PlaceholderWithDefault(input=row[None], shape=[None, *row.shape])
    return (row, data.y, *outputs) if outputs else row


def _written_into(array: tf.Tensor, start: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """It changes the array itself. A scatter would copy all of it for each window."""
    return tf.raw_ops.InplaceUpdate(x=array, i=start + tf.range(tf.shape(rows)[0]), v=rows)


def _on_every_client(
    score: Callable[..., Score], weights_type: tff.Type, input_type: object
) -> tff.Computation:
    with tensor_equality.elementwise():
        on_client = tff.tensorflow.computation(score, weights_type, input_type)

    @tff.federated_computation(
        tff.FederatedType(weights_type, tff.SERVER), tff.FederatedType(input_type, tff.CLIENTS)
    )
    def evaluate(weights: tff.Value, inputs: tff.Value) -> tff.Value:
        rows = tff.federated_map(on_client, (tff.federated_broadcast(weights), inputs))
        return sum_or_concatenate(rows)

    return evaluate
