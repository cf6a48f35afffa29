"""Chooses the algorithm, and places the steps of its round on the server and on clients."""

import inspect

import numpy as np
import tensorflow_federated as tff

from fedsim.algorithms.client_memory import ClientMemory
from fedsim.algorithms.config import ALGORITHMS
from fedsim.algorithms.fedavg import FedAvg
from fedsim.algorithms.federated_sum import sum_or_concatenate
from fedsim.algorithms.round import Round
from fedsim.algorithms.setup import Setup
from fedsim.base import keywords, parts
from fedsim.base.errors import InputError
from fedsim.metrics import tensor_equality

computation = tff.tensorflow.computation


def choose_algorithm(setup: Setup) -> FedAvg | tff.templates.IterativeProcess:
    """Builds what `--algorithm` names. A user's own may be a whole TFF process."""
    name = setup.config.algorithm
    with parts.blamed("algorithm", name):
        builder = parts.load("algorithm", name, ALGORITHMS)
        for_setup = list(inspect.signature(builder).parameters)[:1]
        arguments = keywords.bind("algorithm_arg", builder, setup.config.algorithm_arg, for_setup)
        algorithm = builder(setup, **arguments)
    if not isinstance(algorithm, FedAvg | tff.templates.IterativeProcess):
        raise InputError(
            f"--algorithm={name} returned a {type(algorithm).__name__}. It must return a TFF "
            "process or an instance of a subclass of fedsim.FedAvg."
        )
    if isinstance(algorithm, FedAvg):
        with parts.blamed("algorithm", name):
            _refuse_unsuitable_options(algorithm)
    return algorithm


def _refuse_unsuitable_options(algorithm: FedAvg) -> None:
    config = algorithm.setup.config
    unsuitable = {}
    if algorithm.pools_examples:
        for name in ("noise_multiplier", "target_epsilon", "client_dropout_rate"):
            unsuitable[name] = "pools all clients' examples, and draws no clients"
    if has_personal_models(algorithm):
        unsuitable["finetune_epochs"] = "gives each client a model of its own"
    if not set(config.private_layers) <= set(algorithm.choose_private_layers()):
        unsuitable["private_layers"] = "chooses its own private layers"
    for name, reason in unsuitable.items():
        if getattr(config, name, None):
            raise InputError(
                f"--{name} does not go with --algorithm={config.algorithm}, which {reason}. "
                "Remove it."
            )


def has_global_model(algorithm: FedAvg) -> bool:
    """Returns whether the server's weights are a whole, trained model."""
    return algorithm.has_global_model and not algorithm.choose_private_layers()


def has_personal_models(algorithm: FedAvg) -> bool:
    """Returns whether each client has a model of its own."""
    return not has_global_model(algorithm) or type(algorithm).model_for is not FedAvg.model_for


def memory_size(algorithm: FedAvg, weights_type: tff.StructType) -> int:
    """Returns how many numbers each client keeps between rounds."""
    return ClientMemory(algorithm).size


@tensor_equality.elementwise()
def build(algorithm: FedAvg) -> tff.templates.IterativeProcess:
    """Returns a `LearningProcess`, unless clients keep state.

    Then each client's input is (data, (memory,)), and their next memories are a third result.
    """
    steps = Round(algorithm)
    initial_state = computation(lambda: steps.initial_state())
    state_type = initial_state.type_signature.result
    weights_type = state_type.global_model_weights

    broadcast = computation(lambda state: steps.broadcast(state), state_type)
    memory = memory_size(algorithm, weights_type)
    train = _train_computation(steps, broadcast.type_signature.result, algorithm.setup, memory)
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
        return tff.templates.IterativeProcess(initialize, next_round)
    get_weights = computation(lambda state: state.global_model_weights, state_type)
    set_weights = computation(
        lambda state, weights: state._replace(global_model_weights=weights),
        state_type,
        weights_type,
    )
    return tff.learning.templates.LearningProcess(initialize, next_round, get_weights, set_weights)


def _train_computation(
    steps: Round, broadcast_type: tff.Type, setup: Setup, memory_size: int
) -> tff.Computation:
    """Returns a client's step. It gives (report,), or (report, memory) if clients keep state."""
    data_type = setup.training_data_type
    if not memory_size:
        return computation(
            lambda message, data: steps.train(message, data)[:1], broadcast_type, data_type
        )
    input_type = tff.to_type((data_type, (tff.TensorType(np.float32, [memory_size]),)))
    return computation(
        lambda message, inputs: steps.train(message, inputs[0], *inputs[1]),
        broadcast_type,
        input_type,
    )
