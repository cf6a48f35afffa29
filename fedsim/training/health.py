"""Notices that a run has stopped learning, so that it neither sits frozen nor passes for done."""

import dataclasses
import itertools
import math

from fedsim.base.errors import DivergedError
from fedsim.data.corpus import Corpus
from fedsim.training.outputs.client_log import Event
from fedsim.training.outputs.results import Row

_NON_FINITE_ROUNDS = 5
_FEW_CLIENTS = 3  # So many may fail through their own data, and say nothing about the model.


@dataclasses.dataclass(frozen=True)
class Health:
    """What has gone wrong since a client last trained."""

    non_finite_rounds: int = 0
    unfit_clients: tuple[str, ...] = ()

    def after(self, row: Row, events: list[Event]) -> "Health":
        if row["clients/trained"]:
            return Health()
        unfit = {*self.unfit_clients, *(e.client for e in events if e.event == "out_of_memory")}
        rounds = self.non_finite_rounds + (row["clients/non_finite"] > 0)
        return Health(rounds, tuple(sorted(unfit))[:_FEW_CLIENTS])

    def nothing_fits(self, clients_with_data: int) -> bool:
        """One large client, drawn alone, is no reason to stop."""
        return len(self.unfit_clients) >= max(1, min(_FEW_CLIENTS, clients_with_data))

    def divergence(self) -> str | None:
        """Returns why there is no use in going on, if there is none."""
        if self.non_finite_rounds >= _NON_FINITE_ROUNDS:
            return f"every client's update has been non-finite for {self.non_finite_rounds} rounds"
        return None


def divergence_at_the_end(rows: list[Row]) -> str | None:
    """Returns why the last model is of no use, if it is. No later round can tell any more."""
    first_loss = rows[0]["eval/loss"]
    last_loss = rows[-1]["eval/loss"]
    if len(rows) > 1 and not math.isfinite(last_loss):
        return "no client's test loss is finite"
    idle = list(itertools.takewhile(lambda row: not row["clients/trained"], rows[:0:-1]))
    failures = sum(row["clients/non_finite"] for row in idle)
    if failures >= _FEW_CLIENTS or (failures and last_loss >= first_loss):
        return f"every client's update has been non-finite since round {idle[-1]['round_num']}"
    return None


def diverged(round_num: int, cause: str, corpus: Corpus) -> DivergedError:
    fix = "Lower --client_learning_rate or --server_learning_rate, or set --client_gradient_clip."
    if corpus.unscaled:
        fix = (
            f"The {' and the '.join(corpus.unscaled)} are as the data has them: try "
            f"--scaling=standard. Or l{fix[1:]}"
        )
    return DivergedError(f"Training diverged in round {round_num}: {cause}. {fix}")
