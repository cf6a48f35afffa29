"""Trains a cell in this process: in a worker's fork, or in the program that called fedsim."""

import contextlib
import logging
from collections.abc import Iterator
from concurrent import futures

from fedsim.base.errors import FedsimError
from fedsim.sweeps.request import RunRequest, Submit, TrialInfo
from fedsim.training import runner
from fedsim.training.config import RunConfig
from fedsim.training.layout import Layout
from fedsim.training.outputs import status
from fedsim.training.outputs.status import Status

_log = logging.getLogger(__name__)


def train(config: RunConfig, trial: TrialInfo | None, quiet: bool) -> Status:
    """Returns the status that the run records, unless it raises."""
    if trial:
        from fedsim.sweeps import study  # Optuna is slow to import.

        runner.run_or_prune(config, quiet, study.pruning_callback(**trial))
    else:
        runner.run(config, quiet=quiet)
    ending = status.read(Layout.of(config.root_output_dir, config.experiment_name))
    assert ending
    return ending


@contextlib.contextmanager
def submitter() -> Iterator[Submit]:
    """Yields a function that trains a run before it returns. Each warning is passed on once."""
    logger = logging.getLogger("fedsim")
    handler = _FirstOfEach()
    with contextlib.ExitStack() as stack:
        if logger.propagate and not logger.handlers:  # Otherwise the program has its own plans.
            logger.addHandler(handler)
            logger.propagate = False
            stack.callback(logger.removeHandler, handler)
            stack.callback(setattr, logger, "propagate", True)
        yield _submit


def _submit(request: RunRequest) -> futures.Future[Status]:
    try:
        ending = train(RunConfig(**request["options"]), request["trial"], quiet=True)
    except FedsimError as error:
        ending = Status.of(error)
    except Exception as error:
        _log.exception("%s crashed.", request["options"]["experiment_name"])
        ending = Status.of(error)
    future: futures.Future[Status] = futures.Future()
    future.set_result(ending)
    return future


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
