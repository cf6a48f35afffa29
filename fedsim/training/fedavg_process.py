"""Feeds cohorts to the process that is built from a `FedAvg`, and reads what it returns."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_federated as tff

from fedsim.algorithms import process
from fedsim.algorithms.client_memory import ClientMemory
from fedsim.algorithms.fedavg import FedAvg
from fedsim.algorithms.round import ServerState
from fedsim.base import parts
from fedsim.data.corpus import Split
from fedsim.runtime.clients import Vectors
from fedsim.training.client_state import ClientStates
from fedsim.training.cohorts import Assignments, ExtraInput, SplitCohort
from fedsim.training.rows import ClientEvent, Outcome, flatten
from fedsim.windows.cohort import Batching


class FedAvgDriver:
    """Calls the process, and holds the state that its clients keep, if they keep any."""

    def __init__(
        self, algorithm: FedAvg, batching: Batching, scratch: Path | None, reports_losses: bool
    ):
        self._setup = algorithm.setup
        self._batching = batching
        with parts.blamed("algorithm", self._setup.config.algorithm):
            self.process, self.costs, download = process.build(algorithm, reports_losses)
        self.download = None
        if download:
            self.download = lambda state: np.array(download(state))
        self.weights_type = self.process.state_type.member.global_model_weights
        memory_size = ClientMemory(algorithm).size
        self.client_states = None
        if memory_size:
            self.client_states = ClientStates(memory_size, self._setup.num_clients, scratch)

    def step(
        self,
        state: ServerState,
        split: Split,
        clients: np.ndarray,
        round_num: int,
        assignments: Assignments | None,
    ) -> tuple[ServerState, Outcome]:
        """Runs one round on these clients."""
        cohort = self.cohort(split, clients, assignments)
        if self.client_states:
            state, metrics = self._next_with_states(state, cohort, self.client_states)
        else:
            state, metrics = self.process.next(state, cohort)
        cohort.windows.finish()
        return state, _outcome(metrics, split, cohort)

    def _next_with_states(
        self, state: ServerState, cohort: SplitCohort, states: ClientStates
    ) -> tuple[ServerState, dict[str, Any]]:
        """Calls the process, and proposes the states that its clients end with."""
        draft = states.draft(cohort.clients)
        cohort.receiver = draft.write
        state, metrics, memories = self.process.next(state, cohort)
        for member, memory in enumerate(memories):
            if memory is not None:  # The runtime has not handed it to the receiver.
                draft.write(np.array([member]), np.asarray(memory)[np.newaxis])
        states.propose(draft, left_out=cohort.windows.skipped)
        return state, metrics

    def weights(self, state: ServerState) -> tff.learning.models.ModelWeights:
        """Returns the global model that the state holds."""
        return state.global_model_weights

    def cohort(
        self, split: Split, clients: np.ndarray, assignments: Assignments | None = None
    ) -> SplitCohort:
        """Returns these clients' inputs to the process."""
        memory = None
        if states := self.client_states:
            memory = ExtraInput(
                lambda members: Vectors(states.load, members), states.bytes_a_client
            )
        usual_size = self._setup.clients_per_round
        if self._setup.config.is_private:  # Its size is drawn, with about its root as deviation.
            usual_size += math.ceil(3 * math.sqrt(usual_size))
        usual_size = min(usual_size, len(split.sizes))
        return SplitCohort(
            split, self._setup.task, clients, self._batching, memory, usual_size, assignments
        )


def _outcome(metrics: dict[str, Any], split: Split, cohort: SplitCohort) -> Outcome:
    non_finite = sorted(np.asarray(metrics.pop("non_finite_clients")).tolist())
    events = [ClientEvent("train", split.ids[client], "non_finite") for client in non_finite]
    losses = np.asarray(metrics.pop("losses"), np.float64).reshape(-1, 2)
    row = flatten(metrics)
    row["clients/out_of_memory"] = len(cohort.windows.skipped)
    row["window/shrinks"] = len(cohort.windows.shrinks)
    row["window/min_size"] = cohort.windows.min_size
    if cohort.min_lanes is not None:
        row["window/min_lanes"] = cohort.min_lanes
    return Outcome(row, events + cohort.events("train"), losses=losses)
