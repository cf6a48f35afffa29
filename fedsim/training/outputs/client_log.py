"""Names the clients that were left out, and records every change of a window."""

import collections
import json
import logging
import os
from pathlib import Path
from typing import NamedTuple

from fedsim.base import files

_log = logging.getLogger(__name__)
_NAMES_SHOWN = 5
_WORDS = {
    "empty": "left out for having no examples",
    "non_finite": "left out for a non-finite update",
    "non_finite_score": "left out for a non-finite loss",
    "out_of_memory": "skipped for not fitting in memory",
    "window_shrank": "out of memory, so given a smaller window",
}
_ON_DIVERGING = (
    "The model learns nothing from a client that diverges. Lower --client_learning_rate, or "
    "set --client_gradient_clip, which suits data with outliers."
)


class Event(NamedTuple):
    phase: str
    client: str
    event: str
    window: int | None = None


class ClientLog:
    """A file of JSON lines, made on the first event. It starts from its first `size` bytes."""

    def __init__(self, path: Path, size: int):
        self._path, self.size = path, 0
        self._has_advised = False
        with files.writing(path):
            if size and path.exists():
                self.size = min(size, path.stat().st_size)
                os.truncate(path, self.size)
            else:
                path.unlink(missing_ok=True)

    def add(self, round_num: int, events: list[Event]) -> None:
        if not events:
            return
        lines = "".join(json.dumps({"round_num": round_num, **e._asdict()}) + "\n" for e in events)
        files.append(self._path, content := lines.encode())
        self.size += len(content)
        groups: dict[tuple[str, str], dict[str, str]] = collections.defaultdict(dict)
        for phase, client, event, window in events:
            if event in _WORDS:
                groups[phase, event][client] = repr(client) + (f" ({window})" if window else "")
        for (phase, event), clients in groups.items():
            names, more = list(clients.values())[:_NAMES_SHOWN], len(clients) - _NAMES_SHOWN
            names += [f"and {more} more in {self._path.name}"] if more > 0 else []
            _log.warning("Round %d, %s: %s: %s", round_num, phase, _WORDS[event], ", ".join(names))
            if event == "non_finite" and not self._has_advised:
                _log.warning(_ON_DIVERGING)
                self._has_advised = True
