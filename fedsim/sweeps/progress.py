"""What a grid or a sweep prints as its runs end."""

import collections
import contextlib
import logging
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from fedsim.base import notebook
from fedsim.base.errors import FedsimError
from fedsim.training.outputs.status import Status

_LINES_IN_A_NOTEBOOK = 12


class CrashedError(FedsimError):
    """Some runs of a grid or a sweep crashed. The others have run to their end."""

    exit_status = 1


class Progress:
    """A line for each run that ends. A notebook shows the latest ones, in one output."""

    def __init__(self, quiet: bool):
        self._quiet = quiet
        self._live = notebook.LiveText() if notebook.is_active() and not quiet else None
        self._latest: collections.deque[str] = collections.deque(maxlen=_LINES_IN_A_NOTEBOOK)
        self._first_crash = ""

    def say(self, text: str) -> None:
        if not self._quiet:
            print(text, flush=True)

    def say_ending(self, prefix: str, label: str, ending: Status) -> None:
        """Shows one line for a run that has ended, with the beginning of its message."""
        separator = ":" if ending.status == "diverged" else "\n"
        brief, _, _ = ending.message.partition(separator)
        if ending.status == "crashed" and not self._first_crash:
            self._first_crash = f"\nThe first was {label}: {brief}"
        line = f"{prefix} {ending.status:<8} {label}  {brief}".rstrip()
        if not self._live:
            self.say(line)
            return
        self._latest.append(line)
        self._live.show("\n".join(self._latest))
        self._live.flush()

    def conclude(self, endings: Sequence[Status], root: Path, remedy: str) -> None:
        """Prints how many runs ended in each way, and how to look at them.

        Raises:
          CrashedError: Some runs crashed. Its message gives `remedy`.
        """
        counts = collections.Counter(ending.status for ending in endings)
        tally = ", ".join(f"{count} {name}" for name, count in counts.most_common())
        report = f"fedsim report --root_output_dir={shlex.quote(str(root))}"
        if notebook.is_active():
            report = f"fedsim.report({str(root)!r})"
        self.say(
            f"\n{tally}.\n"
            f"Report:       {report}\n"
            f"TensorBoard:  tensorboard --logdir {shlex.quote(str(root / 'logdir'))}"
        )
        if counts["crashed"]:
            logs = root / "logs"
            see_logs = f"; see {logs}" if logs.is_dir() else ""
            raise CrashedError(
                f"{counts['crashed']} of {len(endings)} runs crashed{see_logs}. {remedy}"
                + self._first_crash
            )


@contextlib.contextmanager
def each_warning_once() -> Iterator[None]:
    """Drops the repeats of a warning, unless the program has set up fedsim's logger itself."""
    logger = logging.getLogger("fedsim")
    handler = _FirstOfEach()
    with contextlib.ExitStack() as stack:
        if logger.propagate and not logger.handlers:
            logger.addHandler(handler)
            logger.propagate = False
            stack.callback(logger.removeHandler, handler)
            stack.callback(setattr, logger, "propagate", True)
        yield


class _FirstOfEach(logging.Handler):
    """Gives the root logger each message the first time that it comes."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if message not in self._seen:
            self._seen.add(message)
            logging.root.handle(record)
