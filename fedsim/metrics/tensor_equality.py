"""Makes `==` and `!=` compare the entries of tensors while TFF traces a user's code.

TFF traces in TensorFlow 1's manner, in which `labels == 1` asks whether the two are the same object
and is simply False. A metric, a loss or an algorithm that used it would be wrong without an error.
"""

import contextlib
import inspect
from collections.abc import Callable, Iterator

import tensorflow as tf

_Comparison = Callable[[tf.Tensor, object], object]


@contextlib.contextmanager
def elementwise() -> Iterator[None]:
    """Within the block, the operators work as in `tf.function`. It also serves as a decorator."""
    equal = tf.Tensor.__eq__
    not_equal = tf.Tensor.__ne__
    tf.Tensor.__eq__ = _outside_tensorflow(tf.equal, equal)
    tf.Tensor.__ne__ = _outside_tensorflow(tf.not_equal, not_equal)
    try:
        yield
    finally:
        tf.Tensor.__eq__ = equal
        tf.Tensor.__ne__ = not_equal


def _outside_tensorflow(by_entry: _Comparison, original: _Comparison) -> _Comparison:
    """TensorFlow and TFF themselves keep the meaning that they expect."""

    def compare(tensor: tf.Tensor, other: object) -> object:
        frame = inspect.currentframe()
        assert frame and frame.f_back
        caller = frame.f_back.f_globals.get("__name__", "")
        del frame  # It refers to itself, which would keep the graph alive.
        is_inside = caller.startswith("tensorflow") or caller == __name__
        is_symbolic = tf.is_symbolic_tensor(tensor) or tf.is_symbolic_tensor(other)
        if is_inside or other is None or not is_symbolic:
            return original(tensor, other)
        return by_entry(tensor, other)

    return compare
