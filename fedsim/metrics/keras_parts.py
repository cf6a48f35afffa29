"""Finds Keras's losses and metrics by name, and recognises those of either version of Keras."""

import importlib
import inspect
from collections.abc import Callable
from typing import Any, Literal

from fedsim.base import user_objects
from fedsim.base.errors import InputError, did_you_mean
from fedsim.metrics.config import snake_case

_VERSIONS = ("tf_keras", "keras")  # Keras 2 comes first, since TFF has already imported it.
_WORDS_OF_CLASSES = {
    *("accuracy", "auc", "categorical", "f1", "beta", "hinge", "iou", "negatives", "positives"),
    *("precision", "recall", "sensitivity", "specificity"),
}


def find(flag: str, module: Literal["losses", "metrics"], name: str) -> Callable[..., Any]:
    """Returns the class or function of this name, in `keras.losses` or `keras.metrics`."""
    known: list[str] = []
    for version in _VERSIONS:
        members = vars(getattr(importlib.import_module(version), module))
        usable = [each for each in members if callable(members[each]) and each[0] != "_"]
        known += [each for each in usable if each not in ("get", "serialize", "deserialize")]
        if name in known:
            return members[name]
    raise InputError(f'--{flag}: keras.{module} has no "{name}".{did_you_mean(name, known)}')


def is_a(base: Literal["Loss", "Metric"], part: object) -> bool:
    """Whether it is a subclass of this class of Keras, or an instance of one."""
    ancestors = (part if isinstance(part, type) else type(part)).__mro__
    return any(each.__name__ == base and user_objects.is_keras_own(each) for each in ancestors)


def kind_of(part: object) -> str:
    """Returns the name of its class or function, such as "sparse_categorical_crossentropy"."""
    is_instance = is_a("Loss", part) or is_a("Metric", part)
    return snake_case(type(part).__name__ if is_instance else user_objects.name_of(part))


def needs_classes(part: object) -> bool:
    """Whether it is one of Keras's own metrics that means nothing for a regression."""
    if not user_objects.is_keras_own(part):
        return False
    name = snake_case(part.__name__) if isinstance(part, type) else kind_of(part)
    return not _WORDS_OF_CLASSES.isdisjoint(name.split("_"))


def settings(part: Any) -> dict[str, Any]:
    """Returns what one of Keras's own was set up with, such as `from_logits`."""
    if hasattr(part, "get_config"):
        return part.get_config()
    return {name: each.default for name, each in inspect.signature(part).parameters.items()}
