"""Puts off the imports that TensorFlow and Keras 2 make at once, but that few runs use.

TensorFlow imports each of these libraries if it is installed, to accept its arrays or its files.
Deferring them only saves time. TensorFlow keeps its references to the stand-ins, so fedsim uses
them only in a process of its own.
"""

import contextlib
import pkgutil
import sys
import types
from collections.abc import Iterator

_DEFERRED = ("h5py", "jax", "pandas", "scipy", "scipy.sparse")


class _StandIn(types.ModuleType):
    """Stands for a module or a name in one, which it imports when it is first put to use."""

    is_deferring = False  # While it is set, reading an attribute gives another stand-in.

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        if self.is_deferring:
            return _StandIn(f"{self.__name__}.{name}")
        return getattr(pkgutil.resolve_name(self.__name__), name)

    def __call__(self, *args: object, **kwargs: object) -> object:
        return pkgutil.resolve_name(self.__name__)(*args, **kwargs)


@contextlib.contextmanager
def deferred_imports() -> Iterator[None]:
    """Gives stand-ins to the imports in this block. Later imports get the real modules."""
    names = [name for name in _DEFERRED if name not in sys.modules]
    sys.modules.update({name: _StandIn(name) for name in names})
    _StandIn.is_deferring = True
    try:
        yield
    finally:
        _StandIn.is_deferring = False
        for name in names:
            del sys.modules[name]
