"""Gives a model's code a Keras session of its own, and leaves the caller's session as it was.

One process may make many runs, as a grid or a notebook does. No model may depend on what was built
before it, or change what is built after it.
"""

import contextlib
import random
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tf_keras

from fedsim.base import seeds, tf_internals
from fedsim.base.tf_internals import KerasNames


class Session:
    """The global state of Keras as one model's code sees it."""

    def __init__(self) -> None:
        self._settings: dict[ModuleType, _Settings] = {}
        self._names: dict[ModuleType, KerasNames] = {}

    @contextlib.contextmanager
    def entered(self, seed: int) -> Iterator[None]:
        """Within this, Keras is seeded, and has the settings that the model's code last left.

        Unnamed layers are numbered from the same start each time, which is that of a new process
        until `keep_names` is called.
        """
        with self._own_settings(), self._own_names(), seeded(seed):
            yield

    def keep_names(self) -> None:
        """Makes later builds avoid the names that were given since the session was entered."""
        self._names = _read_names()

    @contextlib.contextmanager
    def _own_settings(self) -> Iterator[None]:
        before = _read_settings()
        for keras, settings in self._settings.items():
            settings.apply(keras)
        try:
            yield
        finally:
            self._settings = _read_settings()
            for keras in _imported_versions():
                # The model's file may be the first to import Keras 3, which starts as Keras 2 does.
                before.get(keras, before[tf_keras]).apply(keras)

    @contextlib.contextmanager
    def _own_names(self) -> Iterator[None]:
        before = _read_names()
        _write_names(self._names)
        try:
            yield
        finally:
            _write_names(before)


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds every generator that an initializer may use, and afterwards puts each back."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    tensorflow_state = tf_internals.eager_random_state()
    keras_states = {keras: tf_internals.keras_seed_state(keras) for keras in _imported_versions()}
    for keras in _imported_versions():
        keras.utils.set_random_seed(seeds.derive(seed, "weights") % 2**31)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        tf_internals.set_eager_random_state(*tensorflow_state)
        for keras in _imported_versions():
            tf_internals.set_keras_seed_state(keras, keras_states.get(keras, {}))


@contextlib.contextmanager
def functions_inlined() -> Iterator[None]:
    """Runs each `tf.function` in a model as plain code, or it would keep its first tensors."""
    before = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(before)


class _Settings(NamedTuple):
    """The global settings that change the layers of one version of Keras."""

    policy: str
    floatx: str
    image_data_format: str

    @classmethod
    def of(cls, keras: ModuleType) -> "_Settings":
        return cls(
            policy=keras.mixed_precision.global_policy().name,
            floatx=keras.backend.floatx(),
            image_data_format=keras.backend.image_data_format(),
        )

    def apply(self, keras: ModuleType) -> None:
        keras.backend.set_floatx(self.floatx)
        keras.backend.set_image_data_format(self.image_data_format)
        # Keras 2's policy follows floatx until one is set, so none is set without need.
        if keras.mixed_precision.global_policy().name != self.policy:
            keras.mixed_precision.set_global_policy(self.policy)


def _imported_versions() -> list[ModuleType]:
    keras3 = sys.modules.get("keras")
    return [keras3, tf_keras] if keras3 else [tf_keras]


def _read_settings() -> dict[ModuleType, _Settings]:
    return {keras: _Settings.of(keras) for keras in _imported_versions()}


def _read_names() -> dict[ModuleType, KerasNames]:
    return {keras: tf_internals.keras_names(keras) for keras in _imported_versions()}


def _write_names(names: dict[ModuleType, KerasNames]) -> None:
    for keras in _imported_versions():
        tf_internals.set_keras_names(keras, names.get(keras, KerasNames()))
