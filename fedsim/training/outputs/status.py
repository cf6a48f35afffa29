"""How a run stands: in `E.status.json`, and in TensorBoard."""

import contextlib
import json
from collections.abc import Iterator
from typing import NamedTuple

from fedsim.base import files
from fedsim.base.errors import DivergedError, FedsimError, InputError, later_format
from fedsim.training import interrupts
from fedsim.training.layout import Layout
from fedsim.training.outputs import tensorboard_log

FORMAT_VERSION = 1


class Status(NamedTuple):
    """A word for how a run stands, and a sentence or two on why."""

    status: str  # running, done, diverged, crashed, pruned or interrupted
    message: str = ""

    @property
    def is_final(self) -> bool:
        """Whether the same command again would change nothing."""
        return self.status in ("done", "diverged", "pruned")

    @classmethod
    def of(cls, error: BaseException) -> "Status":
        """Returns the status of a run that ended with this error."""
        if isinstance(error, KeyboardInterrupt):
            return cls("interrupted")
        if isinstance(error, FedsimError):
            return cls("diverged" if isinstance(error, DivergedError) else "crashed", str(error))
        return cls("crashed", f"{type(error).__name__}: {error}")


def record(layout: Layout, status: Status) -> None:
    """Writes the status to its file, and an ending also to TensorBoard."""
    with interrupts.deferred():
        if status.status in tensorboard_log.ENDINGS:
            tensorboard_log.add_ending(layout.logdir, status.status)
        with files.atomic(layout.status) as file:
            file.write(json.dumps({"format_version": FORMAT_VERSION, **status._asdict()}).encode())


def read(layout: Layout) -> Status | None:
    """Returns None if there is no sound file. A killed run still says that it is running."""
    try:
        stored = json.loads(layout.status.read_bytes())
        is_later = stored["format_version"] > FORMAT_VERSION
        status = None if is_later else Status(stored["status"], stored["message"])
    except (OSError, ValueError, LookupError, TypeError):
        return None
    if is_later:
        raise later_format(layout.status)
    return status


@contextlib.contextmanager
def failure_recorded(layout: Layout) -> Iterator[None]:
    """Records the status that goes with any error in the block, which is raised on."""
    try:
        yield
    except BaseException as error:
        with contextlib.suppress(InputError):  # A full disk must not hide the first failure.
            record(layout, Status.of(error))
        raise
