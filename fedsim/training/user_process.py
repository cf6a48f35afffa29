"""Puts a user's own TFF process, whose clients take datasets, under the runner."""

import functools
import math
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from fedsim.algorithms.aggregation.config import AggregationConfig
from fedsim.algorithms.setup import Setup
from fedsim.base import seeds, user_code
from fedsim.base.errors import InputError
from fedsim.base.options import options_of
from fedsim.data.corpus import Split
from fedsim.training.config import RunConfig
from fedsim.training.outputs.results import Row, flatten

ModelWeights = tff.learning.models.ModelWeights


class OwnProcess:
    def __init__(self, process: Any, config: RunConfig, setup: Setup):
        self._process, self._config = process, config
        self._flag = f"--algorithm={config.algorithm}"
        for name, declared in options_of(AggregationConfig).items():
            if getattr(config, name) != declared.default:
                raise InputError(
                    f"--{name} would be ignored: {self._flag} is a whole TFF process, with its own "
                    "aggregation. Remove it, or subclass fedsim.FedAvg."
                )
        self._element = self._batch_type(process.next.type_signature.parameter)
        seed, model = config.seed, setup.model
        blank = tff.tensorflow.computation(
            lambda: ModelWeights(model.initial_weights(seed), model.initial_non_trainable(seed))
        )
        self.weights_type = blank.type_signature.result

    def _batch_type(self, parameter: Any) -> Any:
        given = list(parameter) if isinstance(parameter, tff.StructType) else []
        element = getattr(getattr(given[-1], "member", None), "element", None) if given else None
        pair = list(element) if isinstance(element, tff.StructType) else []
        if len(given) != 2 or [type(part) for part in pair] != [tff.TensorType] * 2:
            raise InputError(
                f"{self._flag}: its next() takes {str(parameter)[-200:]}. It must take the state "
                "and, at clients, a dataset of batches (x, y), such as setup.element_spec."
            )
        return element

    def step(self, state: Any, split: Split, clients: np.ndarray, number: int) -> tuple[Any, Row]:
        usable = clients[split.sizes[clients] > 0].tolist()
        row: Row = {"clients/trained": len(usable), "clients/empty": len(clients) - len(usable)}
        if not usable:
            return state, row
        with user_code.blamed("algorithm", self._config.algorithm):
            result = self._process.next(state, [self._dataset(split, c, number) for c in usable])
        signature = self._process.next.type_signature
        if signature.parameter[0].is_assignable_from(signature.result):
            return result, row
        state, metrics = list(tff.structure.from_container(result))[:2]
        for name, value in flatten(metrics, "metrics/" * np.isscalar(metrics)).items():
            if isinstance(value, int | float):
                row.setdefault(name.removeprefix("client_work/"), value)
        return state, row

    def weights(self, state: Any) -> Any:
        """The model in the state, in the form that evaluation takes."""
        if hasattr(self._process, "get_model_weights"):
            state = self._process.get_model_weights(state)
        found = tf.nest.flatten(getattr(state, "global_model_weights", state))
        expected = [tuple(kind.shape) for kind in tff.structure.flatten(self.weights_type)]
        if [np.shape(weight) for weight in found] != expected:
            raise InputError(
                f"{self._flag}: the weights in its state do not have the shapes of --model, which "
                "evaluates them. Build it from setup.functional_model(), or give its Keras model "
                "as --model."
            )
        count = len(self.weights_type[0])
        return ModelWeights(found[:count], found[count:])

    def _dataset(self, split: Split, client: int, number: int) -> tf.data.Dataset:
        config, (x, y) = self._config, split.load(np.array([client]))
        x_type, y_type = self._element
        if x.dtype == np.uint8 and x_type.dtype.kind == "f":
            x = x.astype(np.float32) / 255
        batch = min(config.batch_size or len(y), len(y))
        steps = config.client_steps_per_round
        passes = math.ceil(steps / math.ceil(len(y) / batch)) if steps else None
        rng = seeds.generator(config.seed, "shuffle", number, client)
        orders = [
            rng.permutation(len(y)) if config.shuffle else np.arange(len(y))
            for _ in range(passes or config.client_epochs_per_round)
        ]
        parts = [
            part.astype(kind.dtype).reshape(len(y), *kind.shape[1:])[np.stack(orders)]
            for part, kind in ((x, x_type), (y, y_type))
        ]
        named = tff.structure.pack_sequence_as(self._element, parts)
        whole = tff.types.type_to_py_container(named, self._element)
        passes_of = [
            tf.data.Dataset.from_tensor_slices(tf.nest.map_structure(lambda p, i=i: p[i], whole))
            for i in range(len(orders))
        ]
        dataset = functools.reduce(tf.data.Dataset.concatenate, (d.batch(batch) for d in passes_of))
        return dataset.take(steps) if steps else dataset
