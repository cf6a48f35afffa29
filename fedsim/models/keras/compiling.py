"""Reads the loss and the metrics that a model's `compile` was given, for each of its outputs."""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from fedsim.base.errors import InputError, did_you_mean
from fedsim.base.model import Compiled
from fedsim.base.user_objects import is_keras_own
from fedsim.models.keras.network import Network


def by_output(network: Network, names: Sequence[Sequence[str]], flag: str) -> list[Compiled]:
    """Returns an entry for each output. `names` has the names that each goes by, in their order."""
    arguments = network.compile_arguments()
    metrics = arguments.get("metrics")
    if _is_for_every_output(metrics, network, len(names)):
        metrics = [metrics] * len(names)
    by_argument = [
        _spread("loss", arguments.get("loss"), names, flag),
        _spread("loss_weights", arguments.get("loss_weights"), names, flag),
        _spread("metrics", metrics, names, flag),
    ]
    found = []
    for losses, weights, metrics_of_output in zip(*by_argument, strict=True):
        if len(losses) > 1:
            raise InputError(
                f"{flag} is compiled with {len(losses)} losses for one output. Give it one "
                "function that adds them up."
            )
        loss = losses[0] if losses else None
        weight = float(weights[0]) if weights else 1.0
        found.append(Compiled(loss, weight, tuple(metrics_of_output)))
    return found


def takes_logits(loss: object) -> bool | None:
    """Returns whether a compiled loss takes logits, or None if it does not say."""
    config = loss.get_config() if hasattr(loss, "get_config") else {}
    if "from_logits" in config:
        return bool(config["from_logits"])
    has_keras_defaults = isinstance(loss, str) or is_keras_own(loss)
    if has_keras_defaults and "crossentropy" in name_of(loss).lower():
        return False
    return None


def are_alike(first: Compiled, second: Compiled) -> bool:
    """Whether two outputs have the same loss and metrics, whatever those are named."""

    def settings(part: object) -> object:
        if not hasattr(part, "get_config"):
            return part
        return type(part), part.get_config() | {"name": None}

    return list(map(settings, tf.nest.flatten(first))) == list(
        map(settings, tf.nest.flatten(second))
    )


def name_of(argument: object) -> str:
    """Returns the name of a loss, a metric or an optimizer, in whichever form it was given."""
    if isinstance(argument, str | float | int):
        return str(argument)
    return getattr(argument, "__name__", type(argument).__name__)


def _is_for_every_output(metrics: object, network: Network, num_outputs: int) -> bool:
    if not isinstance(metrics, list | tuple) or any(map(tf.nest.is_nested, metrics)):
        return False
    return network.shares_listed_metrics or len(metrics) != num_outputs


def _spread(
    argument: str, given: object, names: Sequence[Sequence[str]], flag: str
) -> list[list[object]]:
    """Returns each output's share of one value for all, of a list, or of a dict by their names."""
    if len(names) == 1 or not tf.nest.is_nested(given):
        shares = [given] * len(names)
    elif isinstance(given, Mapping):
        known = [name for of_output in names for name in of_output]
        if unknown := [name for name in given if name not in known]:
            raise InputError(
                f'{flag} is compiled with {argument} for "{unknown[0]}", but its outputs are: '
                f"{', '.join(of_output[0] for of_output in names)}."
                + did_you_mean(str(unknown[0]), known)
            )
        shares = [[given[name] for name in given if name in of_output] for of_output in names]
    elif isinstance(given, Sequence) and len(given) == len(names):
        shares = list(given)
    else:
        raise InputError(
            f"{flag} has {len(names)} outputs, but its compiled {argument} does not have as many "
            "entries. Give it a dict, by the outputs' names."
        )
    return [[item for item in tf.nest.flatten(share) if item is not None] for share in shares]
