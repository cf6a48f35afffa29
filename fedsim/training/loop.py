"""The round loop."""

import logging
from collections.abc import Callable, Sequence

from fedsim.base.errors import DivergedError
from fedsim.clock.schedule import NobodyLeftError
from fedsim.training import interrupts
from fedsim.training.health import NothingFitsError
from fedsim.training.outputs.output import Output
from fedsim.training.rows import Row
from fedsim.training.run_state import NOT_STARTED, RunState
from fedsim.training.simulation import Simulation

_log = logging.getLogger(__name__)


def run_rounds(
    simulation: Simulation,
    state: RunState,
    outputs: Sequence[Output],
    should_prune: Callable[[Row], bool],
) -> RunState:
    """Goes on from `state` until the run is finished or pruned, and returns its last state."""

    def finish() -> None:
        for output in outputs:
            output.finish(state)

    try:
        while True:
            for output in outputs:
                output.keep(state)
            if state.is_last:
                break
            latest = simulation.next_round(state)
            with interrupts.deferred():  # A round is recorded wholly or not at all.
                for output in outputs:
                    output.record(latest)
                state = simulation.accept(latest)  # It raises if the run has diverged.
            if not state.is_last and should_prune(state.row):
                break
        finish()
    except DivergedError:
        for output in outputs:
            output.diverge()
        raise
    except (NothingFitsError, NobodyLeftError):
        finish()
        raise
    except KeyboardInterrupt:
        finish()
        if state.round_num != NOT_STARTED:
            _log.warning("Round %d is saved. Pass --resume to go on.", state.round_num)
        raise
    return state
