"""What the loop promises to its outputs."""

import pytest

from fedsim import DivergedError
from fedsim.training.health import NothingFitsError
from fedsim.training.loop import run_rounds
from fedsim.training.outputs.output import Output
from fedsim.training.run_state import NOT_STARTED, RunState


class TwoRounds:
    """Stands for a simulation, which may fail in round 2."""

    def __init__(self, error):
        self.error = error

    def next_round(self, state):
        number = state.round_num + 1
        if number == 2 and self.error not in (None, DivergedError):
            raise self.error
        return RunState(number, None, {"round_num": number}, is_last=number == 2)

    def accept(self, state):
        if state.round_num == 2 and self.error:
            raise self.error
        return state


class Listener(Output):
    def __init__(self):
        self.heard = []

    def record(self, state):
        self.heard.append(f"record {state.round_num}")

    def keep(self, state):
        self.heard.append(f"keep {state.round_num}")

    def finish(self, state):
        self.heard.append(f"finish {state.round_num}")


START = ["keep -1", "record 0", "keep 0", "record 1"]


@pytest.mark.parametrize(
    "pruned_in, ending",
    [(None, ["keep 1", "record 2", "keep 2", "finish 2"]), (1, ["finish 1"])],
)
def test_outputs_hear_of_every_round_and_of_the_end(pruned_in, ending):
    output = Listener()
    start = RunState(NOT_STARTED, None)
    end = run_rounds(TwoRounds(None), start, [output], lambda row: row["round_num"] == pruned_in)
    assert output.heard == START + ending and end.is_last == (pruned_in is None)


@pytest.mark.parametrize(
    "error, ending",
    [
        (DivergedError, ["keep 1", "record 2"]),
        (KeyboardInterrupt, ["keep 1", "finish 1"]),
        (NothingFitsError, ["keep 1", "finish 1"]),
    ],
)
def test_only_a_sound_round_is_kept(error, ending):
    output = Listener()
    with pytest.raises(error):
        run_rounds(TwoRounds(error), RunState(NOT_STARTED, None), [output], lambda row: False)
    assert output.heard == START + ending
