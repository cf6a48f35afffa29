"""Chooses the algorithm, and places the steps of its round on the server and on clients."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import tensorflow_federated as tff

from fedsim.algorithms import building
from fedsim.algorithms.broadcast import Broadcast
from fedsim.algorithms.client_memory import ClientMemory
from fedsim.algorithms.config import ALGORITHMS, ASYNCHRONOUS_OPTIONS, SYNCHRONOUS_OPTIONS
from fedsim.algorithms.fedavg import FedAvg
from fedsim.algorithms.federated_sum import sum_or_concatenate
from fedsim.algorithms.round import OwnInputs, Round
from fedsim.algorithms.setup import Setup
from fedsim.base import parts
from fedsim.base.errors import InputError
from fedsim.base.options import changed
from fedsim.clock.costs import Costs
from fedsim.metrics import tensor_equality

computation = tff.tensorflow.computation


class Built(NamedTuple):
    """An algorithm's process, and what its caller must know."""

    process: tff.templates.IterativeProcess
    costs: Costs
    # In asynchronous rounds, from the server's state to the version that a client would download.
    download: tff.Computation | None


def choose_algorithm(setup: Setup) -> FedAvg | tff.templates.IterativeProcess:
    """Builds what `--algorithm` names. A user's own may be a whole TFF process."""
    name = setup.config.algorithm
    algorithm = building.call("algorithm", ALGORITHMS, setup)
    if not isinstance(algorithm, FedAvg | tff.templates.IterativeProcess):
        raise InputError(
            f"--algorithm={name} returned a {type(algorithm).__name__}. It must return a TFF "
            "process or an instance of a subclass of fedsim.FedAvg."
        )
    if isinstance(algorithm, FedAvg):
        with parts.blamed("algorithm", name):
            if algorithm.is_asynchronous:  # A round's clients are those in its buffer.
                size = setup.config.updates_per_round(setup.clients_per_round)
                algorithm.setup = dataclasses.replace(setup, clients_per_round=size)
            _refuse_unsuitable_options(algorithm)
    return algorithm


def _refuse_unsuitable_options(algorithm: FedAvg) -> None:
    config = algorithm.setup.config
    unsuitable = {}
    if algorithm.pools_examples:
        for name in (*SYNCHRONOUS_OPTIONS, "client_profiles", "selection"):
            unsuitable[name] = "pools all clients' examples, and draws no clients"
    if algorithm.is_asynchronous:
        unsuitable |= dict.fromkeys(SYNCHRONOUS_OPTIONS, "waits for no cohort")
        if algorithm.setup.clients_per_round == 1:
            unsuitable["aggregator"] = "has only one update in its buffer"
    else:
        unsuitable |= dict.fromkeys(ASYNCHRONOUS_OPTIONS, "does not set is_asynchronous")
    if has_personal_models(algorithm):
        unsuitable["finetune_epochs"] = "gives each client a model of its own"
    if not set(config.private_layers) <= set(algorithm.choose_private_layers()):
        unsuitable["private_layers"] = "chooses its own private layers"
    given = changed(config)
    for name, reason in unsuitable.items():
        if name in given:
            raise InputError(
                f"--{name} does not go with --algorithm={config.algorithm}, which {reason}. "
                "Remove it."
            )
    if algorithm.is_asynchronous and not config.setting("client_profiles"):
        raise InputError(
            f"--algorithm={config.algorithm} is asynchronous, so it needs to know how long clients "
            "take. Set --client_profiles, such as to lognormal."
        )


def has_global_model(algorithm: FedAvg) -> bool:
    """Returns whether the server's weights are a whole, trained model."""
    return algorithm.has_global_model and not algorithm.choose_private_layers()


def has_personal_models(algorithm: FedAvg) -> bool:
    """Returns whether each client has a model of its own."""
    return not has_global_model(algorithm) or type(algorithm).model_for is not FedAvg.model_for


@tensor_equality.elementwise()
def build(algorithm: FedAvg, reports_losses: bool = False) -> Built:
    """Builds a `LearningProcess`, unless clients keep state: that is then a third result.

    Where clients have any of `OwnInputs`, the input of each is (data, a tuple of those).
    """
    steps = Round(algorithm, reports_losses)
    initial_state = computation(lambda: steps.initial_state())
    state_type = initial_state.type_signature.result
    weights_type = state_type.global_model_weights

    broadcast = computation(lambda state: steps.broadcast(state), state_type)
    memory = ClientMemory(algorithm).size
    own_sizes = {"memory": memory} if memory else {}
    if algorithm.setup.config.late_clients == "cut":
        own_sizes["max_steps"] = 1
    download = None
    if algorithm.is_asynchronous:
        model = algorithm.setup.model
        download = computation(lambda state: steps.broadcast(state).as_version(model), state_type)
        own_sizes |= {"timing": 2, "version": download.type_signature.result.shape[0]}
    train = _train_computation(steps, broadcast.type_signature.result, algorithm.setup, own_sizes)
    input_type = train.type_signature.parameter[1]
    finish = computation(
        lambda state, total: (steps.finish(state, total), steps.metrics(state, total)),
        state_type,
        train.type_signature.result[0],
    )

    @tff.federated_computation
    def initialize() -> tff.Value:
        return tff.federated_eval(initial_state, tff.SERVER)

    @tff.federated_computation(
        tff.FederatedType(state_type, tff.SERVER), tff.FederatedType(input_type, tff.CLIENTS)
    )
    def next_round(state: tff.Value, data: tff.Value) -> tuple[tff.Value, ...]:
        message = tff.federated_broadcast(tff.federated_map(broadcast, state))
        reports, *memories = tff.federated_map(train, (message, data))
        state, metrics = tff.federated_map(finish, (state, sum_or_concatenate(reports)))
        if memories:
            return state, metrics, *memories
        return tff.learning.templates.LearningProcessOutput(state, metrics)

    if memory:
        return Built(tff.templates.IterativeProcess(initialize, next_round), steps.costs, download)
    get_weights = computation(lambda state: state.global_model_weights, state_type)
    set_weights = computation(
        lambda state, weights: state._replace(global_model_weights=weights),
        state_type,
        weights_type,
    )
    process = tff.learning.templates.LearningProcess(
        initialize, next_round, get_weights, set_weights
    )
    return Built(process, steps.costs, download)


def _train_computation(
    steps: Round, broadcast_type: tff.Type, setup: Setup, own_sizes: dict[str, int]
) -> tff.Computation:
    """Returns a client's step. It gives (report,), or (report, memory) if clients keep state."""
    data_type = setup.training_data_type
    own_types = tuple(tff.TensorType(np.float32, [size]) for size in own_sizes.values())

    def train(message: Broadcast, inputs: Any) -> tuple[Any, ...]:
        data, vectors = inputs if own_types else (inputs, ())
        own = OwnInputs(**dict(zip(own_sizes, vectors, strict=True)))
        report, memory = steps.train(message, data, own)
        return (report,) if memory is None else (report, memory)

    input_type = tff.to_type((data_type, own_types)) if own_types else data_type
    return computation(train, broadcast_type, input_type)
