"""Builds a client's personal model from the server's state and from what the client has."""

from collections.abc import Iterable, Sequence

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from fedsim.algorithms.client_memory import ClientMemory
from fedsim.algorithms.fedavg import FedAvg
from fedsim.algorithms.round import Round, ServerState
from fedsim.base.model import ClientData
from fedsim.base.walks import depth_first
from fedsim.metrics import tensor_equality


class PersonalModels:
    """Calls an algorithm's `model_for`, on the client that the next round would see.

    Attributes:
      needs_examples: Whether `model_for` reads the client's training examples, as one that
        fine-tunes does. They are loaded only then. It never sees those that it is scored on.
      input_types: The tensors that `of_client` takes: those of `ClientData` if it needs examples,
        and then the client's stored vector if it has one.
    """

    def __init__(self, algorithm: FedAvg):
        self.setup = algorithm.setup
        self._algorithm = algorithm
        self._round = Round(algorithm)
        self._memory_size = ClientMemory(algorithm).size
        self.needs_examples = self._reads_examples()
        self.input_types = tuple(self.setup.training_data_type) if self.needs_examples else ()
        if self._memory_size:
            self.input_types += (tff.TensorType(np.float32, [self._memory_size]),)

    def of_client(
        self, state: ServerState, tensors: Sequence[tf.Tensor]
    ) -> tff.learning.models.ModelWeights:
        """Builds the part of a graph that gives one client's model."""
        memory = tensors[-1] if self._memory_size else None
        if self.needs_examples:
            return self._model(state, ClientData(*tensors[: len(ClientData._fields)]), memory)
        return self._model(state, self._no_examples(), memory)

    @tensor_equality.elementwise()
    def _model(
        self, state: ServerState, data: ClientData, memory: tf.Tensor | None
    ) -> tff.learning.models.ModelWeights:
        broadcast = self._round.broadcast(state)
        # A schedule may have decayed to 0 by now, at which fine-tuning would do nothing.
        rate = tf.constant(self.setup.config.optimizer_options("client").learning_rate, tf.float32)
        broadcast = broadcast._replace(rates=broadcast.rates._replace(learning_rate=rate))
        client = self._round.receive(broadcast, data, memory)
        own = client.with_model(self._algorithm.model_for(client))
        given = own.weights + own.statistics
        if [part.shape for part in given] != [p.shape for p in client.weights + client.statistics]:
            raise TypeError("model_for() must return tensors of the shapes of `client.weights`")
        return tff.learning.models.ModelWeights(own.weights, own.non_trainable(own.statistics))

    def _no_examples(self) -> ClientData:
        types = self.setup.training_data_type
        return ClientData(*(tf.zeros([n or 0 for n in each.shape], each.dtype) for each in types))

    def _reads_examples(self) -> bool:
        with tf.Graph().as_default():
            types = self.setup.training_data_type
            data = ClientData(*(tf.compat.v1.placeholder(t.dtype, t.shape) for t in types))
            memory = tf.zeros([self._memory_size]) if self._memory_size else None
            model = self._model(self._round.initial_state(), data, memory)
            used = _ancestors(tf.nest.flatten(tuple(model)))
            return any(tensor.op in used for tensor in data)


def _ancestors(tensors: Iterable[tf.Tensor]) -> set[tf.Operation]:
    """Returns the operations that these tensors are computed by."""
    roots = [tensor.op for tensor in tensors]
    return set(depth_first(roots, lambda operation: [tensor.op for tensor in operation.inputs]))
