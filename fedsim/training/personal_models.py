"""Supplies what clients' personal models are made from, for evaluating and for publishing."""

import functools
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from fedsim.algorithms import process
from fedsim.algorithms.client_memory import PrivateLayers
from fedsim.algorithms.fedavg import FedAvg
from fedsim.algorithms.personal_models import PersonalModels
from fedsim.algorithms.round import ServerState
from fedsim.base import parts
from fedsim.base.errors import InputError
from fedsim.data.corpus import Corpus, Split
from fedsim.runtime.clients import Examples, Vectors
from fedsim.runtime.values import spec
from fedsim.training.client_state import ClientStates
from fedsim.windows.cohort import Batching


class OwnModels:
    """The personal models of one run."""

    def __init__(self, algorithm: FedAvg, train: Split, client_states: ClientStates | None):
        name = algorithm.setup.config.algorithm
        defines_model_for = type(algorithm).model_for is not FedAvg.model_for
        if not (defines_model_for or algorithm.choose_private_layers()):
            raise InputError(
                f"--algorithm={name} has no global model, and its clients keep none of their own. "
                "Define model_for(), or choose_private_layers()."
            )
        with parts.blamed("algorithm", name):
            self.graphs = PersonalModels(algorithm)
        self.has_global_model = process.has_global_model(algorithm)
        self._private_layers = PrivateLayers.of(algorithm).names
        self.bytes_a_client = client_states.bytes_a_client if client_states else 0
        self._train = train
        self._states = client_states
        self._traced: Callable[..., tff.learning.models.ModelWeights] | None = None

    def notes(self, corpus: Corpus) -> list[str]:
        """Returns what a reader of the results must know of these models."""
        notes = []
        if self._private_layers:
            notes.append(f"each client keeps {', '.join(self._private_layers)} private")
        if self.has_global_model:
            notes.append("eval/* scores the global model, and personalized/* each client's own")
        else:
            notes.append("there is no global model, so every score is of each client's own")
        training = set(self._train.ids)
        for name, split in corpus.splits().items():
            scored = [split.ids[client] for client in np.flatnonzero(split.sizes).tolist()]
            if count := sum(client not in training for client in scored):
                notes.append(
                    f"{count:,} of the {len(scored):,} {name} clients never train, so they are "
                    "scored with the model that a new client gets"
                )
        return notes

    def inputs(
        self, numbers: np.ndarray, examples: Callable[[], Examples]
    ) -> list[Examples | Vectors]:
        """Describes the inputs of clients with these numbers in the training split, or -1."""
        found: list[Examples | Vectors] = [examples()] if self.graphs.needs_examples else []
        if self._states:
            found.append(Vectors(self._states.load, numbers))
        return found

    def each(
        self, state: ServerState, batching: Batching
    ) -> Iterator[tuple[str, tff.learning.models.ModelWeights]]:
        """Yields the id and the model of each training client, one at a time."""
        state = tf.nest.map_structure(tf.convert_to_tensor, state)
        if self._traced is None:
            function = tf.function(self.graphs.of_client, autograph=False)
            specs = tuple(map(spec, self.graphs.input_types))
            self._traced = function.get_concrete_function(state, specs)
        untrained = None  # The model of every client that keeps nothing yet.
        for number, client in enumerate(self._train.ids):
            numbers = np.array([number])
            batches = batching.of(numbers, self._train.sizes[numbers])
            examples = functools.partial(Examples, self._train, numbers, numbers, batches)
            described = self.inputs(numbers, examples)
            tensors = [column.of(0) for part in described for column in part.columns()]
            is_untrained = not self.graphs.needs_examples and not any(map(np.any, tensors))
            if is_untrained and untrained is not None:
                yield client, untrained
                continue
            model = self._traced(state, tuple(map(tf.constant, tensors)))
            model = tf.nest.map_structure(np.array, model)
            if is_untrained:
                untrained = model
            yield client, model
