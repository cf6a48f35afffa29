"""Notices that a run has stopped learning, so that it neither sits frozen nor passes for done."""

import dataclasses
import itertools
import math
from typing import Self

import numpy as np

from fedsim.base.errors import DivergedError, InputError
from fedsim.data.corpus import Corpus
from fedsim.training.config import RunConfig
from fedsim.training.rows import Outcome, Row

_NON_FINITE_ROUNDS = 5
_FEW_CLIENTS = 3  # So many may fail through their own data, and say nothing about the model.


class NothingFitsError(InputError):
    """No client fits in memory. The run can be resumed where there is more."""

    @classmethod
    def of(cls, config: RunConfig) -> Self:
        """Returns the error with the fixes that suit this config."""
        fixes = ["raise --memory_limit_mb" if config.memory_limit_mb else "use more memory"]
        if config.min_window > 1:
            fixes.append("lower --min_window")
        return cls(
            f"Out of memory: no client fits, even with a window of {config.min_window}. "
            f"Choose a smaller --model, or {' or '.join(fixes)} and pass --resume."
        )


@dataclasses.dataclass(frozen=True)
class Health:
    """What has gone wrong since a client last trained."""

    non_finite_rounds: int = 0
    unfit_clients: tuple[str, ...] = ()  # A few of those that did not fit in memory.

    def after(self, trained: Outcome) -> "Health":
        """Returns the health after one more round of training."""
        if trained.row["clients/trained"]:
            return Health()
        unfit = {event.client for event in trained.events if event.event == "out_of_memory"}
        unfit.update(self.unfit_clients)
        rounds = self.non_finite_rounds + (trained.row["clients/non_finite"] > 0)
        return Health(rounds, tuple(sorted(unfit))[:_FEW_CLIENTS])

    def nothing_fits(self, corpus: Corpus) -> bool:
        """Whether to give up for lack of memory. One large client, drawn alone, is no reason."""
        if not self.unfit_clients:
            return False
        clients_with_data = int(np.count_nonzero(corpus.train.sizes))
        return len(self.unfit_clients) >= min(_FEW_CLIENTS, clients_with_data)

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
    latest_first = reversed(rows[1:])
    idle = list(itertools.takewhile(lambda row: not row["clients/trained"], latest_first))
    failures = sum(row["clients/non_finite"] for row in idle)
    if failures >= _FEW_CLIENTS or (failures and last_loss >= first_loss):
        return f"every client's update has been non-finite since round {idle[-1]['round_num']}"
    return None


def diverged(round_num: int, cause: str, corpus: Corpus) -> DivergedError:
    """Returns the error, with the fix that suits the corpus."""
    rates = "--client_learning_rate or --server_learning_rate, or set --client_gradient_clip."
    fix = f"Lower {rates}"
    if corpus.unscaled:
        fix = (
            f"The {' and the '.join(corpus.unscaled)} are as the data has them: try "
            f"--scaling=standard. Or lower {rates}"
        )
    return DivergedError(f"Training diverged in round {round_num}: {cause}. {fix}")
