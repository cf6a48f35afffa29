"""What a run shows while it trains."""

import math
import shlex
import time
from typing import Any

import tqdm

from fedsim.base.task import Task
from fedsim.training.layout import Layout
from fedsim.training.outputs.results import Row

_SECONDS_BETWEEN_LINES = 10


class Progress:
    """A bar on a terminal, an occasional line elsewhere, and a table for each evaluation."""

    def __init__(self, task: Task, first_round: int, total_rounds: int, quiet: bool):
        self._score, self._quiet = task.score_name, quiet
        self._score_title = "abs. error" if task.kind == "regression" else "accuracy"
        self._columns = {"loss": "loss", self._score: self._score_title}
        self._columns |= {"bits_per_character": "bits/char", "kl": "KL"}
        self._first, self._total = first_round, total_rounds
        self._started = self._printed = time.monotonic()
        self._bar = tqdm.tqdm(
            initial=first_round,
            total=total_rounds,
            leave=False,
            disable=quiet or None,
            dynamic_ncols=True,
            bar_format="round {n}/{total} |{bar}| {desc}",
        )

    def say(self, text: str) -> None:
        if not self._quiet:
            with self._bar.external_write_mode():
                print(text, flush=True)
            self._printed = time.monotonic()

    def show(self, row: Row) -> None:
        number, now = row["round_num"], time.monotonic()
        done, left = number - self._first, ""
        if done <= 1:  # The first round includes tracing, so the clock starts after it.
            self._started = now
        elif number < self._total:
            seconds = (now - self._started) / (done - 1) * (self._total - number)
            left = f"{tqdm.tqdm.format_interval(seconds)} left"
        loss, score = (row.get(f"train/{name}", math.nan) for name in ("loss", self._score))
        status = f"loss {loss:.4f}, {self._score_title} {score:.4f}  {left}" if number else ""
        self._bar.set_description_str(status, refresh=False)
        self._bar.update(int(done > 0))
        title = f"round {number}/{self._total}"
        if "eval/loss" in row:
            columns = {c: t for c, t in self._columns.items() if f"eval/{c}" in row}
            lines = [
                f"{title:<18}{''.join(f'{t:>12}' for t in columns.values())}   {left}".rstrip()
            ]
            for name in (column[:-5] for column in row if column.endswith("/loss")):
                values = (row.get(f"{name}/{column}", math.nan) for column in columns)
                lines.append(f"  {name:<17}" + "".join(f"{v:>12.4f}" for v in values)[1:])
            self.say("\n".join(lines))
        elif self._bar.disable and now - self._printed > _SECONDS_BETWEEN_LINES:
            self.say(f"{title}: train {status}".rstrip())

    def close(self) -> None:
        self._bar.close()


def spent(privacy: Any, rounds: int) -> str:
    return (
        f"Spent epsilon {privacy.epsilon(rounds):.4g} at delta {privacy.delta:g}, with a noise "
        f"multiplier of {privacy.noise_multiplier:.4g}."
    )


def closing(layout: Layout) -> str:
    return (
        f"\nResults:          {layout.results}\n"
        f"Hyperparameters:  {layout.hparams}\n"
        f"Checkpoints:      {layout.checkpoints}\n"
        + f"Models:           {layout.models}\n" * layout.models.exists()
        + f"TensorBoard:      tensorboard --logdir {shlex.quote(str(layout.logdir.parent))}"
    )
