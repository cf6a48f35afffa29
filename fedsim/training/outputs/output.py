"""The interface through which the round loop feeds everything that a run writes."""

from fedsim.training.run_state import RunState


class Output:
    """An output overrides the methods that it needs. The loop calls the outputs in their order."""

    def record(self, state: RunState) -> None:
        """Is given every round as it is computed, even the one in which the run diverges."""

    def keep(self, state: RunState) -> None:
        """Is given the state that the loop starts from, and each later one that is sound."""

    def finish(self, state: RunState) -> None:
        """Is given the last sound state, when the run ends or stops and could be resumed."""

    def diverge(self) -> None:
        """Is called in place of `finish` when the run has diverged."""
