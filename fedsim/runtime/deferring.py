"""Puts off the imports that TensorFlow and Keras 2 make at once, but that few runs use.

TensorFlow imports each of these libraries if it is installed, to accept its arrays or its files.
This only saves time: everything works without it.
"""

import contextlib
import pkgutil
import sys
import types
from collections.abc import Iterator
from typing import Any

_DEFERRED = ("h5py", "jax", "pandas", "scipy", "scipy.sparse")


class _StandIn(types.ModuleType):
    """Stands for a module or a name in one, which it imports when it is first put to use."""

    importing = False

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if self.importing:
            return _StandIn(f"{self.__name__}.{name}")
        return getattr(pkgutil.resolve_name(self.__name__), name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return pkgutil.resolve_name(self.__name__)(*args, **kwargs)


@contextlib.contextmanager
def deferred_imports() -> Iterator[None]:
    """Only imports in this block get stand-ins. Later ones get the real modules."""
    names = [name for name in _DEFERRED if name not in sys.modules]
    sys.modules.update({name: _StandIn(name) for name in names})
    _StandIn.importing = True
    try:
        yield
    finally:
        _StandIn.importing = False
        for name in names:
            del sys.modules[name]
