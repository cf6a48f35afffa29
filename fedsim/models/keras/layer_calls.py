"""Gives a Keras layer another `call` for a while."""

import contextlib
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def replaced(layer: object, call: Callable[..., object]) -> Iterator[None]:
    """Within this, the layer runs `call`, which takes what the layer's own does but no `self`."""
    attributes = vars(layer)  # Keras would track what is set in the usual way.
    earlier = attributes.get("call")
    attributes["call"] = call
    try:
        yield
    finally:
        if earlier is None:
            del attributes["call"]
        else:
            attributes["call"] = earlier
