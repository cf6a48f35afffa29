"""What a pool sends to whatever trains a run. It travels between processes as JSON."""

from collections.abc import Callable
from concurrent import futures
from typing import Any, TypedDict

from fedsim.training.outputs.status import Status


class TrialInfo(TypedDict):
    """How a run of a sweep finds its trial in the study, and what may stop it early."""

    study_path: str
    number: int
    metric: str
    pruner: str
    prune_after: int  # Rounds.


class RunRequest(TypedDict):
    """One whole run to train."""

    options: dict[str, Any]  # The arguments of its `RunConfig`.
    trial: TrialInfo | None  # None for a cell of a grid.
    working_dir: str  # Relative paths among the options start here.


# Starts a run somewhere. The future gives the status with which it ends.
Submit = Callable[[RunRequest], futures.Future[Status]]
