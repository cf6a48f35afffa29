"""Where a run stands after a round."""

import dataclasses
from typing import Any

from fedsim.training.health import Health
from fedsim.training.rows import ClientEvent, ClientTable, Row
from fedsim.training.stopping import Best

NOT_STARTED = -1  # Round 0 evaluates the initial model, and round 1 is the first to train.


@dataclasses.dataclass(frozen=True)
class RunState:
    """It never changes, so an interrupt always finds a whole round to save."""

    round_num: int
    server_state: Any  # The state of the TFF process, of whatever structure that has.
    row: Row = dataclasses.field(default_factory=dict)
    events: list[ClientEvent] = dataclasses.field(default_factory=list)
    clients: tuple[ClientTable, ...] = ()
    best: Best | None = None
    is_last: bool = False  # Whether the run has done all its rounds, or has a reason to stop.
    health: Health = dataclasses.field(default_factory=Health)
    # What each phase remembers of its clients' windows, as JSON.
    windows: dict[str, Any] = dataclasses.field(default_factory=dict)
