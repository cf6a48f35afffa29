"""`run`: one experiment, from its config to its files.

Whatever loads TensorFlow or reads data is imported only where it is needed, so that bad input is
refused at once.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fedsim.base import interpreter, user_code
from fedsim.base.errors import InputError
from fedsim.training import interrupts
from fedsim.training.config import RunConfig, resolve
from fedsim.training.layout import Layout
from fedsim.training.rows import Row
from fedsim.windows.out_of_memory import is_out_of_memory

if TYPE_CHECKING:
    import pandas as pd
    import tensorflow_federated as tff

    from fedsim.training.outputs.generations import Generation
    from fedsim.training.prediction.trained_model import TrainedModel


@dataclasses.dataclass(frozen=True)
class RunResult:
    """What a run leaves: its results, its last global model, and its clients' last own models."""

    results_file: Path
    # The server's weights, in NumPy. Where there is no global model, they are not a trained one.
    model_weights: "tff.learning.models.ModelWeights" = dataclasses.field(repr=False)
    _global_model: dict[str, np.ndarray] | None = dataclasses.field(default=None, repr=False)
    _generation: "Generation | None" = dataclasses.field(default=None, repr=False)
    _own_model: str | None = dataclasses.field(default=None, repr=False)  # A Python object.

    @property
    def weights(self) -> dict[str, np.ndarray]:
        """The last global model's arrays by names such as "dense_1/kernel", trainable first."""
        self._require_global_model()
        return self._global_model or {}

    @functools.cached_property
    def model(self) -> "TrainedModel":
        """The last global model, as `fedsim.load_model` returns it. It is built on first use."""
        from fedsim.training.prediction.trained_model import TrainedModel

        self._require_global_model()
        return TrainedModel(self._published(), self.model_weights, self._own_model)

    def model_for(self, client: str | int) -> "TrainedModel":
        """Returns a training client's last personal model, as `fedsim.load_model` does."""
        from fedsim.training.prediction.trained_model import TrainedModel

        generation = self._published().for_client(client)
        return TrainedModel(generation, generation.weights(), self._own_model)

    def weights_for(self, client: str | int) -> dict[str, np.ndarray]:
        """Returns the weights of that model by their names, as `weights` has the global ones."""
        generation = self._published().for_client(client)
        trainable, non_trainable = generation.weights()
        names = generation.facts["weight_names"]
        return dict(zip(names, [*trainable, *non_trainable], strict=True))

    @property
    def results(self) -> "pd.DataFrame":
        """The results file, with a row a round."""
        import pandas as pd

        return pd.read_csv(self.results_file)

    def _repr_html_(self) -> str:
        from fedsim.training import result_display

        return result_display.as_html(self.results_file)

    def _require_global_model(self) -> None:
        if self._global_model is None:
            raise InputError(
                "This run has no global model, since each of its clients has its own. Use "
                "result.model_for(client) or result.weights_for(client)."
            )

    def _published(self) -> "Generation":
        from fedsim.training.outputs.registry import WHY_NO_MODEL

        if self._generation is None:
            raise InputError(f"This run has published no model. {WHY_NO_MODEL}")
        return self._generation


def run(config: RunConfig, *, quiet: bool = False) -> RunResult:
    """Does what `fedsim train` does. `quiet` prints nothing but warnings, which are logged.

    Raises:
      InputError: The data, the output folder or the machine does not suit the config.
      DivergedError: Training produced only non-finite numbers.
      KeyboardInterrupt: On Ctrl-C or SIGTERM, after saving.
    """
    return run_or_prune(config, quiet, lambda row: False)


def run_or_prune(config: RunConfig, quiet: bool, should_prune: Callable[[Row], bool]) -> RunResult:
    """`should_prune` is shown the row of each round but the last, and may end the run there."""
    from fedsim.data.loading import load_corpus
    from fedsim.runtime.startup import open_runtime
    from fedsim.training import resuming

    layout = Layout.of(config.root_output_dir, config.experiment_name)
    with contextlib.ExitStack() as stack:
        stack.enter_context(interrupts.raised())
        stack.enter_context(user_code.import_path_restored())
        resuming.refuse_overwriting(config, layout)
        with interpreter.random_state_restored():  # Reading may import further libraries.
            corpus = load_corpus(config)
        config = resolve(config, corpus)
        stack.enter_context(layout.locked())
        digests = resuming.digests(config, corpus)
        checkpoint = resuming.starting_point(config, corpus, layout)
        with interrupts.deferred():  # An interrupted import can fail in any manner.
            runtime = stack.enter_context(open_runtime(config))

        from fedsim.training.experiment import Experiment

        experiment = Experiment(config, corpus, layout, digests, checkpoint, quiet)
        try:
            model_weights, global_model = experiment.run(runtime, should_prune)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            raise InputError(
                "Out of memory: the server's copies of the model do not fit. Choose a smaller "
                "--model, or give it more memory (--memory_limit_mb) and pass --resume."
            ) from error
        generation = _last_generation(layout)
    own_model = config.model if user_code.is_object_reference(str(config.model)) else None
    return RunResult(layout.results, model_weights, global_model, generation, own_model)


def _last_generation(layout: Layout) -> "Generation | None":
    """Reads its facts at once, since a later run with --overwrite removes the file."""
    from fedsim.training.outputs import generations

    latest = generations.latest(layout)
    return latest.detached() if latest else None
