"""A generation as a file or folder that plain TensorFlow loads, with its facts beside it."""

import contextlib
import json
import logging
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fedsim.base import files
from fedsim.base.errors import InputError
from fedsim.base.model import Model
from fedsim.base.task import Task
from fedsim.registry.loading import model_of
from fedsim.runtime.config import MachineConfig
from fedsim.runtime.tensorflow_setup import tensorflow_loaded
from fedsim.training.outputs.generations import Generation

Weights = Sequence[list[np.ndarray]]  # The trainable ones, and then the others.

# A name with one of these asks for a format that is not offered, rather than for a folder.
_OTHER_FORMATS = (".h5", ".hdf5", ".onnx", ".pb", ".pt", ".tflite", ".zip")


def export(generation: Generation, output: Path) -> list[Path]:
    """Writes a Keras model if `output` ends in .keras, and otherwise a SavedModel.

    Returns the paths of the model and of the JSON file that describes it.
    """
    suffix = output.suffix.lower()
    if suffix in _OTHER_FORMATS or not output.name:
        raise InputError("--output must end in .keras, or name a new folder for a SavedModel.")
    weights = generation.weights()
    facts_path = output.with_name(f"{output.name}.json")
    for path in (output, facts_path):
        if os.path.lexists(path):
            raise InputError(f"{path} exists. Choose another --output, or remove it.")

    with tensorflow_loaded(MachineConfig(device="cpu")), _absl_errors_only():
        model = model_of(generation)
        with files.writing(output), _drafted(output) as draft:
            facts = dict(generation.facts)
            if suffix == ".keras":
                _write_keras(generation, model, weights, draft)
                # A user's Keras model keeps the inputs and outputs that its author chose.
                if model.conventions:
                    facts["keras_model"] = dict(model.conventions)
            else:
                _write_saved_model(generation.task, model, weights, draft)
            with files.atomic(facts_path) as file:
                file.write(json.dumps(facts, indent=1).encode())
    return [output, facts_path]


@contextlib.contextmanager
def _absl_errors_only() -> Iterator[None]:
    """Hides the remarks that TensorFlow and Keras make as they save."""
    log = logging.getLogger("absl")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


@contextlib.contextmanager
def _drafted(output: Path) -> Iterator[Path]:
    """Yields a temporary path, and moves what was written there to `output` if all went well."""
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=".export") as scratch:
        draft = Path(scratch, "model.keras" if output.suffix.lower() == ".keras" else "model")
        yield draft
        draft.rename(output)


def _write_keras(generation: Generation, model: Model, weights: Weights, path: Path) -> None:
    from fedsim.models.keras import versions

    refusal = InputError(
        f"{generation} is not made of Keras's own layers alone, so Keras could not load it. "
        "Leave .keras out of --output, for a SavedModel."
    )
    keras_model = model.to_keras(*weights)
    if keras_model is None:
        raise refusal
    try:
        versions.save(keras_model, path)
    except (TypeError, ValueError, NotImplementedError) as error:
        raise refusal from error


def _write_saved_model(task: Task, model: Model, weights: Weights, path: Path) -> None:
    import tensorflow as tf

    module = tf.Module()
    module.weights = [[tf.Variable(weight) for weight in part] for part in weights]

    def predict(x: tf.Tensor) -> tf.Tensor:
        trainable, non_trainable = module.weights
        return model.infer(
            [tf.convert_to_tensor(variable) for variable in trainable],
            [tf.convert_to_tensor(variable) for variable in non_trainable],
            x,
        )

    signature = [tf.TensorSpec([None, *task.input_shape], task.input_dtype, name="x")]
    module.__call__ = tf.function(predict, signature, autograph=False)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(module, str(path), signatures=module.__call__, options=options)
