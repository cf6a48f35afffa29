"""Names the parts of a Keras model that `fit` would use and a run does not."""

import logging

import tensorflow as tf

from fedsim.base.user_objects import is_keras_own
from fedsim.models.keras import compiling
from fedsim.models.keras.network import Network
from fedsim.models.keras.tracing import Trace

_log = logging.getLogger(__name__)

_IGNORED_OF_COMPILE = {
    "optimizer": "The optimizers come from --client_optimizer and --server_optimizer.",
    "weighted_metrics": "Give them as `metrics`, in which every example counts alike.",
}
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


def _warn_of_compile(network: Network, flag: str) -> None:
    arguments = network.compile_arguments()
    for name, fix in _IGNORED_OF_COMPILE.items():
        if arguments.get(name):
            values = ", ".join(map(compiling.name_of, tf.nest.flatten(arguments[name])))
            _log.warning(
                "%s is compiled, and fedsim ignores its %s (%s). %s", flag, name, values, fix
            )


def _warn_of_overrides(network: Network, flag: str) -> None:
    model = network.model
    overridden = [name for name in _METHODS_OF_FIT if not is_keras_own(getattr(model, name))]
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
