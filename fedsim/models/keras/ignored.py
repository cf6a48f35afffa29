"""Names the parts of a Keras model that `fit` would use and a run does not."""

import logging

import tensorflow as tf

from fedsim.models.keras.network import Network
from fedsim.models.keras.tracing import Trace

_log = logging.getLogger(__name__)

_COMPILE_ARGUMENTS = ("loss", "loss_weights", "metrics", "weighted_metrics", "optimizer")
_METHODS_OF_FIT = (
    "fit",
    "make_train_function",
    "train_step",
    "compute_loss",
    "evaluate",
    "make_test_function",
    "test_step",
    "compute_metrics",
    "predict_step",
)
_MOST_WEIGHTS_NAMED = 5


def warn(network: Network, training: Trace, flag: str) -> None:
    """Logs a warning for each kind of part that will have no effect."""
    _warn_of_compile(network, flag)
    _warn_of_overrides(network, flag)
    if metrics := network.metric_names():
        _log.warning("%s keeps metrics that fedsim ignores: %s.", flag, ", ".join(metrics))
    _warn_of_unused_weights(network, training, flag)


def compiled_from_logits(network: Network) -> bool | None:
    """Returns whether the model's compiled loss takes logits, or None if that does not say."""
    losses = tf.nest.flatten(network.compile_arguments().get("loss"))
    if len(losses) != 1 or losses[0] is None:
        return None
    (loss,) = losses
    config = loss.get_config() if hasattr(loss, "get_config") else {}
    if "from_logits" in config:
        return bool(config["from_logits"])
    has_keras_defaults = isinstance(loss, str) or _is_from_keras(loss)
    if has_keras_defaults and "crossentropy" in _name_of(loss).lower():
        return False
    return None


def _warn_of_compile(network: Network, flag: str) -> None:
    arguments = network.compile_arguments()
    given = []
    for name in _COMPILE_ARGUMENTS:
        if arguments.get(name) is not None:
            values = ", ".join(map(_name_of, tf.nest.flatten(arguments[name])))
            given.append(f"{name} ({values})")
    if given:
        _log.warning(
            "%s is compiled, and fedsim ignores its %s. The loss is cross-entropy or squared "
            "error, by the task, and the optimizers come from the flags.",
            flag,
            ", ".join(given),
        )


def _warn_of_overrides(network: Network, flag: str) -> None:
    model = network.model
    overridden = [name for name in _METHODS_OF_FIT if not _is_from_keras(getattr(model, name))]
    if overridden:
        _log.warning(
            "%s has its own %s, which fedsim ignores: it runs only call(). Add further terms of "
            "the loss there, with add_loss.",
            flag,
            ", ".join(overridden),
        )


def _warn_of_unused_weights(network: Network, training: Trace, flag: str) -> None:
    if all(training.gradients):
        return
    pairs = zip(network.weight_names().trainable, training.gradients, strict=True)
    unused = [name for name, gradient in pairs if gradient is None]
    listing = ", ".join(unused[:_MOST_WEIGHTS_NAMED])
    if len(unused) > _MOST_WEIGHTS_NAMED:
        listing += f" and {len(unused) - _MOST_WEIGHTS_NAMED} more"
    _log.warning(
        "%s has trainable weights that get no gradient, and so do not learn: %s.", flag, listing
    )


def _name_of(argument: object) -> str:
    if isinstance(argument, str | float | int):
        return str(argument)
    return getattr(argument, "__name__", type(argument).__name__)


def _is_from_keras(function: object) -> bool:
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    return package in ("keras", "tf_keras")
