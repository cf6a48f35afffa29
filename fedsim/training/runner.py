"""`run`: one experiment, from its config to its files."""

import contextlib
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedsim.base.errors import InputError
from fedsim.training import interrupts
from fedsim.training.config import RunConfig, resolve
from fedsim.training.layout import Layout
from fedsim.windows.out_of_memory import is_out_of_memory

if TYPE_CHECKING:
    import pandas as pd


@dataclasses.dataclass(frozen=True)
class RunResult:
    results_file: Path
    model_weights: Any  # A tff.learning.models.ModelWeights of NumPy arrays.

    @property
    def results(self) -> "pd.DataFrame":
        """The results file, with a row a round."""
        import pandas as pd

        return pd.read_csv(self.results_file, float_precision="round_trip")


def run(config: RunConfig, *, quiet: bool = False) -> RunResult:
    """Does what `fedsim train` does. `quiet` prints nothing but warnings, which are logged.

    Raises:
      InputError: The data, the output folder or the machine does not suit the config.
      DivergedError: Training produced only non-finite numbers.
      KeyboardInterrupt: On Ctrl-C or SIGTERM, after saving.
    """
    return run_or_prune(config, quiet, lambda row: False)


def run_or_prune(
    config: RunConfig, quiet: bool, is_poor: Callable[[dict[str, Any]], bool]
) -> RunResult:
    """`is_poor` is shown the row of each round but the last, and may end the run there."""
    from fedsim.data import inspection
    from fedsim.data.loading import load_corpus
    from fedsim.runtime import startup
    from fedsim.training import opening, resuming
    from fedsim.training.outputs import progress

    layout = Layout.of(config.root_output_dir, config.experiment_name)
    with contextlib.ExitStack() as stack:
        stack.enter_context(interrupts.raised())
        # Everything that can be refused without TensorFlow comes before its slow import.
        resuming.refuse_overwriting(config, layout)
        corpus = load_corpus(config)
        config = resolve(config, corpus)
        stack.enter_context(layout.locked())
        saved = resuming.starting_point(config, corpus, layout)
        with interrupts.deferred():  # An interrupted import can fail in any manner.
            runtime = stack.enter_context(startup.open_runtime(config))

        from fedsim.training.loop import Loop

        first_round = saved.round_num if saved else 0
        shown = progress.Progress(corpus.task, first_round, config.total_rounds, quiet)
        stack.callback(shown.close)
        seen = inspection.inspect(corpus)
        shown.say(opening.headline(config, corpus, runtime.description))
        shown.say(opening.data(config, corpus, seen))
        try:
            loop = Loop(config, corpus, layout, saved, runtime)
            for note in loop.trainer.model.notes:
                shown.say(opening.fact("Model", note))
            if privacy := loop.trainer.privacy:
                shown.say(opening.privacy(privacy, config, corpus))
            opening.warn(config, corpus, seen)
            loop.trainer.model.check_examples(*inspection.sample(corpus))
            if saved:
                shown.say(f"Resuming after round {saved.round_num}.")
            loop.run(shown, is_poor)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            raise InputError(
                "Out of memory: the server's copies of the model do not fit. Choose a smaller "
                "--model, or give it more memory (--memory_limit_mb) and pass --resume."
            ) from error
        shown.close()
        if loop.reached_target:
            shown.say(f"Reached an accuracy of {config.target_accuracy} in round {loop.round_num}.")
        if privacy:
            shown.say(progress.spent(privacy, loop.round_num))
        shown.say(progress.closing(layout))
        weights = loop.weights
    return RunResult(layout.results, weights)
