"""Names the clients that were left out, and records every change of a window."""

import collections
import json
import logging
import os
from pathlib import Path

from fedsim.base import files
from fedsim.training.outputs.output import Output
from fedsim.training.rows import ClientEvent
from fedsim.training.run_state import RunState

_log = logging.getLogger(__name__)
_NAMES_SHOWN = 5
# The events that are also warned of, and their words.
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


class ClientLog(Output):
    """A file of JSON lines, made on the first event. It starts from its first `size` bytes."""

    def __init__(self, path: Path, size: int):
        self._path = path
        self.size = 0
        self._has_advised = False
        with files.writing(path):
            if size and path.exists():
                self.size = min(size, path.stat().st_size)
                os.truncate(path, self.size)
            else:
                path.unlink(missing_ok=True)

    def record(self, state: RunState) -> None:
        if not state.events:
            return
        entries = [{"round_num": state.round_num, **event._asdict()} for event in state.events]
        content = "".join(json.dumps(entry) + "\n" for entry in entries).encode()
        files.append(self._path, content)
        self.size += len(content)
        self._warn(state.round_num, state.events)

    def _warn(self, round_num: int, events: list[ClientEvent]) -> None:
        """Logs a line for each kind of event in each phase, with the first few clients' names."""
        groups: dict[tuple[str, str], dict[str, str]] = collections.defaultdict(dict)
        for phase, client, event, window in events:
            if event in _WORDS:
                groups[phase, event][client] = f"{client!r} ({window})" if window else repr(client)
        for (phase, event), clients in groups.items():
            names = list(clients.values())[:_NAMES_SHOWN]
            if len(clients) > _NAMES_SHOWN:
                names.append(f"and {len(clients) - _NAMES_SHOWN} more in {self._path.name}")
            _log.warning("Round %d, %s: %s: %s", round_num, phase, _WORDS[event], ", ".join(names))
            if event == "non_finite" and not self._has_advised:
                _log.warning(_ON_DIVERGING)
                self._has_advised = True
