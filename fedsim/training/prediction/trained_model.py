"""`load_model`, and the model that it returns."""

import logging
import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from fedsim.base import interpreter, user_code
from fedsim.base.errors import InputError
from fedsim.base.model import Model
from fedsim.data.encoding.encoder import Encoder
from fedsim.runtime.config import MachineConfig
from fedsim.runtime.tensorflow_setup import tensorflow_loaded
from fedsim.training.outputs.generations import Generation
from fedsim.training.outputs.personal_models import Weights
from fedsim.training.outputs.registry import Registry
from fedsim.training.prediction.answers import Answers, Labeller, typed
from fedsim.training.prediction.descriptions import description_of
from fedsim.training.prediction.rebuilding import OwnModel, model_of

if TYPE_CHECKING:
    import pandas as pd

_log = logging.getLogger(__name__)

_CELLS_A_FRAME = 1 << 20


def load_model(
    name: str,
    root_output_dir: str | os.PathLike[str],
    model: OwnModel | None = None,
    *,
    client: str | int | None = None,
) -> "TrainedModel":
    """Returns a published model, such as "E:latest", "E:3" or "E:best".

    If the run's `model` was a Python object, give the same function or class as `model`.
    With `client`, a training client's id, it is that client's personal model.

    Raises:
      InputError: There is no such model, it has no label to predict, or its code is not at hand.
    """
    generation = Registry(root_output_dir).find(name).for_client(client)
    return TrainedModel(generation, generation.weights(), model)


class TrainedModel:
    """A published model, with all that it takes to read raw examples. It runs on the CPU."""

    def __init__(self, generation: Generation, weights: Weights, own: OwnModel | None = None):
        self._name = generation.title
        self._description = description_of(generation)
        base = generation.base if self._description["words"] else None
        self._encoder = Encoder(self._description, base.tokenizer if base else None)
        self._batch_size = generation.config.eval_batch_size
        with (
            interpreter.random_state_restored(),
            user_code.import_path_restored(),
            tensorflow_loaded(MachineConfig()),
        ):
            model = model_of(generation, own)
            if own is not None:
                _check_shapes(model, weights, generation)
            self._infer = _traced(model, weights, generation)

    def __repr__(self) -> str:
        return f"<fedsim model {self._name}: {self._encoder.task.kind}>"

    def predict(
        self, data: object, *, header: str | None = None, decimal_mark: str | None = None
    ) -> "pd.DataFrame":
        """Returns a row for each example, with the columns of `fedsim predict`.

        Args:
          data: A DataFrame, whose index is kept; an array or a dict of arrays; a list of rows, of
            texts or of image files; or a path. Labels and other columns may be there or not.
          header: For a text table, "yes" or "no", where its first row does not tell.
          decimal_mark: For a text table, "point" or "comma", where its numbers do not tell.

        Raises:
          InputError: The data lacks an input, or has a value that cannot be read.
        """
        import pandas as pd

        notes: list[str] = []
        frames = self.in_parts(data, notes, header=header, decimal_mark=decimal_mark)
        predictions = pd.concat(frames, ignore_index=True)
        for note in notes:
            _log.warning("%s", note)
        # A Series that is one row has the columns' names for its index.
        if isinstance(data, pd.DataFrame | pd.Series) and len(data) == len(predictions):
            predictions.index = data.index
        return predictions

    def in_parts(
        self, data: object, notes: list[str], labeller: Labeller = typed, **layout: str | None
    ) -> Iterator["pd.DataFrame"]:
        """Yields the rows a part at a time. After the last, `notes` has what was inferred."""
        import pandas as pd

        answers = Answers(self._description, labeller)
        rows_a_frame = max(1, _CELLS_A_FRAME // self._encoder.task.num_outputs)
        num_done = 0
        for part in self._encoder.parts(data, notes, **layout):
            for start in range(0, len(part.x), rows_a_frame):
                rows = slice(start, start + rows_a_frame)
                outputs = self._outputs(part.x[rows], num_done)
                files = {"file": part.files[rows]} if part.files else {}
                yield pd.DataFrame(files | answers(outputs))
                num_done += len(outputs)

    def _outputs(self, x: np.ndarray, num_before: int) -> np.ndarray:
        starts = range(0, len(x), self._batch_size)
        outputs = np.concatenate([self._infer(x[i : i + self._batch_size]) for i in starts])
        is_finite = np.isfinite(outputs).all(axis=1)
        if not is_finite.all():
            raise InputError(
                f"{self._name} gives no finite answer for example "
                f"{num_before + is_finite.argmin() + 1:,}. Check it for values far beyond those of "
                "training."
            )
        return outputs


def _check_shapes(model: Model, weights: Weights, generation: Generation) -> None:
    seed = generation.config.seed
    made = [model.initial_weights(seed), model.initial_non_trainable(seed)]
    if _shapes(made) != _shapes(weights):
        raise InputError(
            f"The weights of {generation} do not fit the model that its code makes now. Restore "
            "the code and the variables that it uses, or train with those as model_arg."
        )


def _shapes(weights: Weights) -> list[list[tuple[int, ...]]]:
    return [[tuple(weight.shape) for weight in part] for part in weights]


def _traced(
    model: Model, weights: Weights, generation: Generation
) -> Callable[[np.ndarray], np.ndarray]:
    """Returns the function from a batch of encoded examples to the model's outputs."""
    import tensorflow as tf

    task = generation.task
    with tf.device("CPU"):
        trainable, non_trainable = ([tf.constant(weight) for weight in part] for part in weights)
        function = tf.function(lambda x: model.infer(trainable, non_trainable, x), autograph=False)
        graph = function.get_concrete_function(
            tf.TensorSpec([None, *task.input_shape], task.input_dtype)
        )

    def infer(x: np.ndarray) -> np.ndarray:
        with tf.device("CPU"), model.blamed():
            return graph(tf.constant(x, task.input_dtype)).numpy()

    return infer
