"""Feeds cohorts to a user's own TFF process, whose clients take datasets."""

import functools
import math
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from fedsim.algorithms import vectors
from fedsim.algorithms.aggregation_config import AggregationConfig
from fedsim.algorithms.config import ASYNCHRONOUS_OPTIONS
from fedsim.algorithms.setup import Setup
from fedsim.base import parts, seeds
from fedsim.base.errors import InputError
from fedsim.base.options import changed, options_of
from fedsim.clock.costs import Costs
from fedsim.data.corpus import Split
from fedsim.training.cohorts import Assignments
from fedsim.training.config import RunConfig
from fedsim.training.rows import Outcome, Row, flatten


class UserProcessDriver:
    """It has the methods of `FedAvgDriver`. Its state has whatever structure the user chose."""

    download = None  # Its rounds are synchronous.

    def __init__(
        self,
        process: tff.templates.IterativeProcess,
        setup: Setup,
        config: RunConfig,
        reports_losses: bool,
    ):
        self.process = process
        self._config = config
        self._task = setup.task
        self._flag = f"--algorithm={self._config.algorithm}"
        self._refuse_aggregation_flags()
        self._refuse_clock_flags(reports_losses)
        if not setup.has_given_functional_model:
            self._refuse_loss_flags()
        self._batch_type = self._find_batch_type()

        initial_weights = tff.tensorflow.computation(lambda: setup.initial_weights())
        self.weights_type = initial_weights.type_signature.result
        # What it sends cannot be seen, so the clock takes that to be the trainable weights.
        size = 4 * vectors.size(self.weights_type.trainable)
        self.costs = Costs(size, size, (config.training,), config.batch_size)
        if config.init_from:
            self._check_start(setup.initial_weights())

    def step(
        self,
        state: Any,
        split: Split,
        clients: np.ndarray,
        round_num: int,
        assignments: Assignments | None,
    ) -> tuple[Any, Outcome]:
        """Runs one round on those of these clients that have examples."""
        usable = clients[split.sizes[clients] > 0].tolist()
        row: Row = {"clients/trained": len(usable), "clients/empty": len(clients) - len(usable)}
        if not usable:
            return state, Outcome(row, [])
        with parts.blamed("algorithm", self._config.algorithm):
            datasets = [self._dataset(split, client, round_num) for client in usable]
            result = self.process.next(state, datasets)
        signature = self.process.next.type_signature
        if signature.parameter[0].is_assignable_from(signature.result):  # It has no metrics.
            return result, Outcome(row, [])
        state, metrics, *_ = tff.structure.from_container(result)
        return state, Outcome(self._columns(metrics) | row, [])

    def weights(self, state: Any) -> tff.learning.models.ModelWeights:
        """Returns the model in the state, in the form that evaluation takes."""
        if hasattr(self.process, "get_model_weights"):
            state = self.process.get_model_weights(state)
        found = tf.nest.flatten(getattr(state, "global_model_weights", state))
        expected_shapes = [tuple(leaf.shape) for leaf in tff.structure.flatten(self.weights_type)]
        if [np.shape(weight) for weight in found] != expected_shapes:
            raise InputError(
                f"{self._flag}: the weights in its state do not have the shapes of --model, which "
                "evaluates them. Build it from setup.functional_model(), or give its Keras model "
                "as --model."
            )
        count = len(self.weights_type.trainable)
        return tff.learning.models.ModelWeights(found[:count], found[count:])

    def _refuse_aggregation_flags(self) -> None:
        for name, declared in options_of(AggregationConfig).items():
            if getattr(self._config, name) != declared.default:
                raise self._ignored(name, "aggregation", "subclass fedsim.FedAvg")

    def _refuse_clock_flags(self, reports_losses: bool) -> None:
        given = changed(self._config)
        for name in (*ASYNCHRONOUS_OPTIONS, "late_clients"):
            if name in given:
                raise self._ignored(name, "rounds", "subclass fedsim.FedAvg")
        if reports_losses:
            raise InputError(
                f"--selection={self._config.selection} uses each client's loss, and {self._flag} "
                "is a whole TFF process, which reports none. Use a selection whose uses_losses is "
                "False, such as by_size, or subclass fedsim.FedAvg."
            )

    def _refuse_loss_flags(self) -> None:
        for name in ("loss", "class_weight", "weight_column", "label_smoothing"):
            if getattr(self._config, name):
                raise self._ignored(name, "loss", "build the process from setup.functional_model()")

    def _ignored(self, name: str, own_part: str, fix: str) -> InputError:
        return InputError(
            f"--{name} would be ignored: {self._flag} is a whole TFF process, with its own "
            f"{own_part}. Remove it, or {fix}."
        )

    def _check_start(self, expected: tff.learning.models.ModelWeights) -> None:
        found = self.weights(self.process.initialize())
        if not all(map(np.array_equal, tf.nest.flatten(found), tf.nest.flatten(expected))):
            raise InputError(
                f"--init_from would be ignored: {self._flag} starts from weights of its own. "
                "Remove it, or build the process from setup.functional_model()."
            )

    def _find_batch_type(self) -> tff.StructType:
        """Returns the type of an element of the clients' datasets, which must be (x, y)."""
        parameter = self.process.next.type_signature.parameter
        if isinstance(parameter, tff.StructType) and len(parameter) == 2:
            dataset = getattr(parameter[1], "member", None)
            batch = getattr(dataset, "element", None)
            if isinstance(batch, tff.StructType) and list(map(type, batch)) == [tff.TensorType] * 2:
                return batch
        raise InputError(
            f"{self._flag}: its next() takes {str(parameter)[-200:]}. It must take the state "
            "and, at clients, a dataset of batches (x, y), such as setup.element_spec."
        )

    def _columns(self, metrics: object) -> Row:
        """Returns the scalar metrics, with an error in the data's own unit."""
        row: Row = {}
        prefix = "metrics/" if np.isscalar(metrics) else ""
        for name, value in flatten(metrics, prefix).items():
            if isinstance(value, int | float):
                row.setdefault(name.removeprefix("client_work/"), value)
        if "train/mean_absolute_error" in row:
            row["train/mean_absolute_error"] *= self._task.target_scale
        return row

    def _dataset(self, split: Split, client: int, round_num: int) -> tf.data.Dataset:
        """Returns a client's batches for one round, epoch after epoch."""
        config = self._config
        x, y = self._load(split, client)
        batch_size = min(config.batch_size or len(y), len(y))
        num_epochs = config.client_epochs_per_round
        if config.client_steps_per_round:
            num_epochs = math.ceil(config.client_steps_per_round / math.ceil(len(y) / batch_size))
        rng = seeds.generator(config.seed, "shuffle", round_num, client)
        epochs = []
        for _ in range(num_epochs):
            order = rng.permutation(len(y)) if config.shuffle else np.arange(len(y))
            examples = tff.structure.pack_sequence_as(self._batch_type, [x[order], y[order]])
            examples = tff.types.type_to_py_container(examples, self._batch_type)
            epochs.append(tf.data.Dataset.from_tensor_slices(examples).batch(batch_size))
        dataset = functools.reduce(tf.data.Dataset.concatenate, epochs)
        if config.client_steps_per_round:
            return dataset.take(config.client_steps_per_round)
        return dataset

    def _load(self, split: Split, client: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns a client's x and y, in the types and shapes that the process takes."""
        x, y = split.load(np.array([client]))
        x_type, y_type = self._batch_type
        if x.dtype == np.uint8 and x_type.dtype.kind == "f":
            x = x.astype(np.float32) / 255
        x = x.astype(x_type.dtype).reshape(len(x), *x_type.shape[1:])
        y = y.astype(y_type.dtype).reshape(len(y), *y_type.shape[1:])
        return x, y
