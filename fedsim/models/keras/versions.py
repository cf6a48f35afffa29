"""Tells the versions of Keras apart. Keras 3 is slow to import, so only a model's file does it."""

import contextlib
import json
import os
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import tf_keras

from fedsim.base.errors import InputError
from fedsim.models.keras import keras2
from fedsim.models.keras.network import EitherModel, Network


def is_model(value: object) -> bool:
    """Whether it is a model of either version, and not a function or a class that makes one."""
    return isinstance(value, keras_of(value).Model)


def keras_of(layer: object) -> ModuleType:
    """Returns the version of Keras that a layer or a model is written in."""
    if isinstance(layer, tf_keras.layers.Layer):
        return tf_keras
    return sys.modules.get("keras", tf_keras)


def network_of(model: object, flag: str) -> Network:
    """Wraps what a user's function returned, according to its class, or refuses it."""
    if isinstance(model, tf_keras.Model):
        return keras2.Keras2Network(model)
    keras = sys.modules.get("keras")
    if keras is None or not isinstance(model, keras.Model):
        raise InputError(f"{flag} returned a {type(model).__name__}. Return a keras.Model.")
    _check_backend(flag)
    from fedsim.models.keras.keras3 import Keras3Network

    return Keras3Network(model)


def save(model: EitherModel, path: Path) -> None:
    """Writes a .keras file. Raises Keras's error if the model's own version cannot load it."""
    if isinstance(model, tf_keras.Model):
        keras2.save(model, path)
        tf_keras.models.load_model(str(path))
    else:
        model.save(path)
        sys.modules["keras"].models.load_model(path)


@contextlib.contextmanager
def backend_blamed(flag: str) -> Iterator[None]:
    """Names the cause if Keras 3 fails, perhaps as it is imported, on another backend."""
    try:
        yield
    except Exception as error:
        if _passed_through_keras3(error.__cause__ or error):
            _check_backend(flag)
        raise


def _passed_through_keras3(error: BaseException) -> bool:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return any(frame.f_globals.get("__name__", "").startswith("keras.") for frame in frames)


def _check_backend(flag: str) -> None:
    backend = _keras3_backend()
    if backend != "tensorflow":
        raise InputError(
            f'{flag} is a Keras 3 model, and Keras is set to the backend "{backend}", but fedsim '
            "needs TensorFlow's. Set KERAS_BACKEND=tensorflow before Keras is imported; it "
            "overrides keras.json."
        )


def _keras3_backend() -> str:
    if keras := sys.modules.get("keras"):
        return keras.backend.backend()
    # The import failed, so look where Keras does.
    if backend := os.environ.get("KERAS_BACKEND"):
        return backend
    settings = Path(os.environ.get("KERAS_HOME", "~/.keras"), "keras.json").expanduser()
    try:
        return json.loads(settings.read_text()).get("backend", "tensorflow")
    except (OSError, ValueError):
        return "tensorflow"
