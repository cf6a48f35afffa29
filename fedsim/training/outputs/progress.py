"""What a run shows while it trains."""

import math
import shlex
import time
from collections.abc import Iterable

import tqdm

from fedsim.base import notebook
from fedsim.base.task import Task
from fedsim.training.config import RunConfig
from fedsim.training.layout import Layout
from fedsim.training.outputs.output import Output
from fedsim.training.rows import Row
from fedsim.training.run_state import RunState

_SECONDS_BETWEEN_LINES = 10
_COLUMN_WIDTH = 12
_NOTEBOOK_BAR_WIDTH = 30
_TITLES = {
    "loss": "loss",
    "sparse_categorical_accuracy": "accuracy",
    "binary_accuracy": "accuracy",
    "mean_absolute_error": "abs. error",
    "bits_per_character": "bits/char",
    "kl": "KL",
}
_NOT_SHOWN = ("reconstruction", "accuracy")  # They follow from others.


class Progress(Output):
    """A bar on a terminal, an occasional line elsewhere, and a table for each evaluation.

    A notebook has one output in their place, with the bar and the latest table.
    """

    def __init__(self, config: RunConfig, task: Task, first_round: int, quiet: bool):
        self._quiet = quiet
        self._score = task.score_name
        self._titles = dict(_TITLES)  # Of each metric that the table may show.
        self._first_round = first_round
        self._total_rounds = config.total_rounds
        self._started = time.monotonic()
        self._last_printed = self._started
        self._live = notebook.LiveText() if notebook.is_active() and not quiet else None
        self._latest_table = ""
        self._bar = tqdm.tqdm(
            initial=first_round,
            total=config.total_rounds,
            leave=False,
            # None leaves it out where the output is no terminal.
            disable=quiet or notebook.is_active() or None,
            dynamic_ncols=True,
            bar_format="round {n}/{total} |{bar}| {desc}",
        )

    def show_metrics(self, columns: Iterable[str]) -> None:
        """Sets the metrics of the table. Of several targets' losses, only their sum is shown."""
        self._titles = {}
        for column in columns:
            target, slash, name = column.rpartition("/")
            if name not in _NOT_SHOWN and not (target and name == "loss"):
                self._titles[column] = target + slash + _TITLES.get(name, name)

    def say(self, text: str) -> None:
        """Prints above the bar, unless the run is quiet."""
        if self._quiet:
            return
        with self._bar.external_write_mode():
            print(text, flush=True)
        self._last_printed = time.monotonic()

    def record(self, state: RunState) -> None:
        time_left = self._time_left(state.round_num)
        training = f"{self._training_scores(state.row)}  {time_left}" if state.round_num else ""
        self._bar.set_description_str(training, refresh=False)
        self._bar.update(int(state.round_num > self._first_round))
        title = f"round {state.round_num}/{self._total_rounds}"
        if self._live:
            if "eval/loss" in state.row:
                self._latest_table = self._table(
                    f"in round {state.round_num}", state.row, time_left=""
                )
            bar = self._text_bar(state.round_num)
            self._live.show(f"{title} |{bar}| {training}".rstrip() + f"\n\n{self._latest_table}")
        elif "eval/loss" in state.row:
            self.say(self._table(title, state.row, time_left))
        elif self._bar.disable and time.monotonic() - self._last_printed > _SECONDS_BETWEEN_LINES:
            self.say(f"{title}: train {training}".rstrip())

    def close(self) -> None:
        """Removes a terminal's bar, and brings a notebook's up to date."""
        self._bar.close()
        if self._live:
            self._live.flush()

    def say_where_files_are(self, layout: Layout) -> None:
        lines = [
            "",
            f"Results:          {layout.results}",
            f"Hyperparameters:  {layout.hparams}",
            f"Checkpoints:      {layout.checkpoints}",
        ]
        if layout.by_client.exists():
            lines.append(f"By client:        {layout.by_client}")
        if layout.participation.exists():
            lines.append(f"Participation:    {layout.participation}")
        if layout.models.exists():
            lines.append(f"Models:           {layout.models}")
        logdir = shlex.quote(str(layout.logdir.parent))
        lines.append(f"TensorBoard:      tensorboard --logdir {logdir}")
        self.say("\n".join(lines))

    def _text_bar(self, round_num: int) -> str:
        filled = _NOTEBOOK_BAR_WIDTH * round_num // max(self._total_rounds, 1)
        return ("█" * filled).ljust(_NOTEBOOK_BAR_WIDTH)

    def _time_left(self, round_num: int) -> str:
        rounds_done = round_num - self._first_round
        if rounds_done <= 1:  # The first round includes tracing, so the clock starts after it.
            self._started = time.monotonic()
            return ""
        if round_num >= self._total_rounds:
            return ""
        seconds_a_round = (time.monotonic() - self._started) / (rounds_done - 1)
        seconds = seconds_a_round * (self._total_rounds - round_num)
        return f"{tqdm.tqdm.format_interval(seconds)} left"

    def _training_scores(self, row: Row) -> str:
        loss = row.get("train/loss", math.nan)
        score = row.get(f"train/{self._score}", math.nan)
        if self._score == "loss":
            return f"loss {loss:.4f}"
        return f"loss {loss:.4f}, {_TITLES[self._score]} {score:.4f}"

    def _table(self, title: str, row: Row, time_left: str) -> str:
        """Returns a line for training and for each evaluation, with a column a metric."""
        titles = {name: text for name, text in self._titles.items() if f"eval/{name}" in row}
        widths = {name: max(_COLUMN_WIDTH, len(text) + 2) for name, text in titles.items()}
        header = "".join(text.rjust(widths[name]) for name, text in titles.items())
        if "clock/seconds" in row:
            time_left = f"at {row['clock/seconds']:,.1f} simulated s   {time_left}"
        lines = [f"{title:<18}{header}   {time_left}".rstrip()]
        phases = [column.removesuffix("/loss") for column in row if column.endswith("/loss")]
        for phase in (phase for phase in phases if "/" not in phase):
            values = {name: row.get(f"{phase}/{name}") for name in titles}
            texts = {
                name: "" if value is None else f"{value:.4f}" for name, value in values.items()
            }
            cells = "".join(text.rjust(widths[name]) for name, text in texts.items())
            # The longest name of a phase takes the first place of the first column.
            lines.append(f"  {phase:<17}{cells[1:]}".rstrip())
        return "\n".join(lines)
