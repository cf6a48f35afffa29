"""Keeps the global settings that a model's file gives Keras to that model alone."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import tf_keras


class _Values(NamedTuple):
    policy: str
    floatx: str
    image_data_format: str


class Settings:
    """One process may make many runs, as a grid or a notebook does."""

    def __init__(self) -> None:
        self._own: dict[Any, _Values] = {}

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """Within this, the settings are as the model's code last left them."""
        before = _read()
        _write(self._own)
        try:
            yield
        finally:
            self._own = _read()
            # The file may be the first to import Keras 3, which starts as Keras 2 does.
            _write({keras: before.get(keras, before[tf_keras]) for keras in self._own})


def _read() -> dict[Any, _Values]:
    return {
        keras: _Values(
            keras.mixed_precision.global_policy().name,
            keras.backend.floatx(),
            keras.backend.image_data_format(),
        )
        for keras in filter(None, [tf_keras, sys.modules.get("keras")])
    }


def _write(settings: dict[Any, _Values]) -> None:
    for keras, values in settings.items():
        keras.backend.set_floatx(values.floatx)
        keras.backend.set_image_data_format(values.image_data_format)
        # Until a policy is set, Keras 2's follows floatx.
        if keras.mixed_precision.global_policy().name != values.policy:
            keras.mixed_precision.set_global_policy(values.policy)
