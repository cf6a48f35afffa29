"""Output in a Jupyter notebook. IPython is used only where the program runs in it."""

import math
import sys
import time
import uuid

_SECONDS_BETWEEN_UPDATES = 0.25
# Jupyter would typeset whatever lies between two dollar signs, in a user's text too.
NO_MATHS = "tex2jax_ignore mathjax_ignore"


def is_active() -> bool:
    """Returns whether this process is a notebook's kernel."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class LiveText:
    """One output of a cell, whose text is replaced in place."""

    def __init__(self) -> None:
        self._id = uuid.uuid4().hex
        self._shown_at = -math.inf
        self._waiting: str | None = None

    def show(self, text: str) -> None:
        """Replaces the text. Soon after an update, it waits for the next call or for `flush`."""
        self._waiting = text
        if time.monotonic() - self._shown_at >= _SECONDS_BETWEEN_UPDATES:
            self.flush()

    def flush(self) -> None:
        """Shows the latest text."""
        from IPython.display import display

        if self._waiting is None:
            return
        is_shown = math.isfinite(self._shown_at)
        display({"text/plain": self._waiting}, raw=True, display_id=self._id, update=is_shown)
        self._waiting = None
        self._shown_at = time.monotonic()
