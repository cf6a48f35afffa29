"""Tells the versions of Keras apart. Keras 3 is slow to import, so only a model's file does it."""

import contextlib
import json
import os
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tf_keras

from fedsim.base.errors import InputError
from fedsim.models.keras import legacy
from fedsim.models.keras.network import Network


def network_of(model: Any, flag: str) -> Network:
    """Chooses by the model's class, whatever name the file imported it under."""
    if isinstance(model, tf_keras.Model):
        return legacy.LegacyNetwork(model)
    keras = sys.modules.get("keras")
    if keras is None or not isinstance(model, keras.Model):
        raise InputError(f"{flag} returned a {type(model).__name__}. Return a keras.Model.")
    _check_backend(flag)
    from fedsim.models.keras.stateless import StatelessNetwork

    return StatelessNetwork(model)


def set_random_seed(seed: int) -> None:
    """Seeds Python, NumPy, TensorFlow and each version of Keras that is in use."""
    if keras := sys.modules.get("keras"):
        keras.utils.set_random_seed(seed)
    tf_keras.utils.set_random_seed(seed)


def save(model: Any, path: Path) -> None:
    """Writes a .keras file. Raises Keras's error if the model's own version cannot load it."""
    if isinstance(model, tf_keras.Model):
        legacy.save(model, path)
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
        frames = traceback.walk_tb((error.__cause__ or error).__traceback__)
        if any(frame.f_globals.get("__name__", "").startswith("keras.") for frame, _ in frames):
            _check_backend(flag)
        raise


def _check_backend(flag: str) -> None:
    if (backend := _backend()) != "tensorflow":
        raise InputError(
            f'{flag} is a Keras 3 model, and Keras is set to the backend "{backend}", but fedsim '
            "needs TensorFlow's. Set KERAS_BACKEND=tensorflow before Keras is imported; it "
            "overrides keras.json."
        )


def _backend() -> str:
    if keras := sys.modules.get("keras"):
        return keras.backend.backend()
    if named := os.environ.get("KERAS_BACKEND"):  # The import failed, so look where Keras does.
        return named
    settings = Path(os.environ.get("KERAS_HOME", "~/.keras"), "keras.json").expanduser()
    try:
        return json.loads(settings.read_text()).get("backend", "tensorflow")
    except (OSError, ValueError):
        return "tensorflow"
