"""What a grid or a sweep prints as its runs end."""

import collections
import shlex
from collections.abc import Sequence
from pathlib import Path

from fedsim.base.errors import FedsimError
from fedsim.training.outputs.status import Status


class CrashedError(FedsimError):
    """Some runs of a grid or a sweep crashed. The others have run to their end."""

    exit_status = 1


def print_ending(prefix: str, label: str, ending: Status) -> None:
    """Prints one line for a run that has ended, with the beginning of its message."""
    separator = ":" if ending.status == "diverged" else "\n"
    brief, _, _ = ending.message.partition(separator)
    print(f"{prefix} {ending.status:<8} {label}  {brief}".rstrip(), flush=True)


def conclude(endings: Sequence[Status], root: Path, remedy: str) -> None:
    """Prints how many runs ended in each way, and how to look at them.

    Raises:
      CrashedError: Some runs crashed. Its message ends with `remedy`.
    """
    counts = collections.Counter(ending.status for ending in endings)
    tally = ", ".join(f"{count} {name}" for name, count in counts.most_common())
    print(
        f"\n{tally}.\n"
        f"Report:       fedsim report --root_output_dir={shlex.quote(str(root))}\n"
        f"TensorBoard:  tensorboard --logdir {shlex.quote(str(root / 'logdir'))}",
        flush=True,
    )
    if counts["crashed"]:
        logs = root / "logs"
        see_logs = f"; see {logs}" if logs.is_dir() else ""
        raise CrashedError(
            f"{counts['crashed']} of {len(endings)} runs crashed{see_logs}. {remedy}"
        )
