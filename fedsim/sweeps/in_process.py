"""Trains a cell in this process: in a worker's fork, or in the program that called fedsim."""

import logging
from concurrent import futures

from fedsim.base.errors import FedsimError
from fedsim.sweeps.request import RunRequest, TrialInfo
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


def submit(request: RunRequest) -> futures.Future[Status]:
    """Trains the run before it returns. Only an interrupt is raised."""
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
