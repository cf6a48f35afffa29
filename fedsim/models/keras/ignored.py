"""Names the parts of a Keras model that `fit` would use and a run does not."""

import logging
from typing import Any

import tensorflow as tf

from fedsim.models.keras.network import Network
from fedsim.models.keras.tracing import Trace

_log = logging.getLogger(__name__)

_COMPILED = ("loss", "loss_weights", "metrics", "weighted_metrics", "optimizer")
_OF_FIT = (
    *("fit", "make_train_function", "train_step", "compute_loss"),
    *("evaluate", "make_test_function", "test_step", "compute_metrics", "predict_step"),
)


def warn(network: Network, training: Trace, flag: str) -> None:
    compiled = network.compile_arguments()
    parts = [f"{n} ({_names(compiled[n])})" for n in _COMPILED if compiled.get(n) is not None]
    if parts:
        _log.warning(
            "%s is compiled, and fedsim ignores its %s. The loss is cross-entropy or squared "
            "error, by the task, and the optimizers come from the flags.",
            flag,
            ", ".join(parts),
        )
    if methods := [name for name in _OF_FIT if _is_overridden(network.model, name)]:
        _log.warning(
            "%s has its own %s, which fedsim ignores: it runs only call(). Add further terms of "
            "the loss there, with add_loss.",
            flag,
            ", ".join(methods),
        )
    if metrics := network.metric_names():
        _log.warning("%s keeps metrics that fedsim ignores: %s.", flag, ", ".join(metrics))
    pairs = zip(network.weights[0], training.gradients, strict=True)
    if unused := [network.name_of(weight) for weight, gradient in pairs if gradient is None]:
        _log.warning(
            "%s has trainable weights that get no gradient, and so do not learn: %s.",
            flag,
            ", ".join(unused[:5]) + f" and {len(unused) - 5} more" * (len(unused) > 5),
        )


def from_logits(network: Network) -> bool | None:
    """Returns what a compiled loss says of the outputs, if it says anything."""
    loss, *others = tf.nest.flatten(network.compile_arguments().get("loss")) or [None]
    if others or loss is None:
        return None
    if "from_logits" in (config := loss.get_config() if hasattr(loss, "get_config") else {}):
        return bool(config["from_logits"])
    is_by_default = isinstance(loss, str) or _is_of_keras(loss)
    return False if is_by_default and "crossentropy" in _names(loss).lower() else None


def _names(objects: Any) -> str:
    return ", ".join(
        str(one)
        if isinstance(one, str | float | int)
        else getattr(one, "__name__", type(one).__name__)
        for one in tf.nest.flatten(objects)
    )


def _is_overridden(model: Any, method: str) -> bool:
    return not _is_of_keras(getattr(model, method))


def _is_of_keras(function: Any) -> bool:
    return str(getattr(function, "__module__", "")).partition(".")[0] in ("keras", "tf_keras")
