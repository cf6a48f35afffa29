"""A generation as a file or folder that plain TensorFlow loads, with its facts beside it."""

import json
import logging
import os
import tempfile
from pathlib import Path

import numpy as np

from fedsim.base import files
from fedsim.base.errors import InputError
from fedsim.base.model import Model
from fedsim.registry.loading import model_of
from fedsim.runtime.config import MachineConfig
from fedsim.runtime.tensorflow_setup import load_tensorflow
from fedsim.training.outputs.generations import Generation


def export(generation: Generation, output: Path) -> list[Path]:
    """A Keras model if `output` ends in .keras, and otherwise a SavedModel."""
    if (
        output.suffix.lower() in (".h5", ".hdf5", ".onnx", ".pb", ".pt", ".tflite", ".zip")
        or not output.name
    ):
        raise InputError("--output must end in .keras, or name a new folder for a SavedModel.")
    beside, weights = output.with_name(f"{output.name}.json"), generation.weights()
    for path in filter(os.path.lexists, (output, beside)):
        raise InputError(f"{path} exists. Choose another --output, or remove it.")
    load_tensorflow(MachineConfig(device="cpu"))
    logging.getLogger("absl").setLevel(logging.ERROR)
    model, as_keras = model_of(generation), output.suffix.lower() == ".keras"
    with files.writing(output):
        output.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=output.parent, prefix=".export") as scratch:
            draft = Path(scratch, "model.keras" if as_keras else "model")
            (_as_keras if as_keras else _as_saved_model)(generation, model, weights, draft)
            facts = generation.facts
            # A user's Keras model keeps the inputs and outputs that its author chose.
            if as_keras and model.conventions:
                facts = facts | {"keras_model": dict(model.conventions)}
            with files.atomic(beside) as file:
                file.write(json.dumps(facts, indent=1).encode())
            draft.rename(output)
    return [output, beside]


def _as_keras(
    generation: Generation, model: Model, weights: tuple[list[np.ndarray], ...], path: Path
) -> None:
    from fedsim.models.keras import versions

    refusal = InputError(
        f"{generation} is not made of Keras's own layers alone, so Keras could not load it. "
        "Leave .keras out of --output, for a SavedModel."
    )
    if (twin := model.to_keras(*weights)) is None:
        raise refusal
    try:
        versions.save(twin, path)
    except (TypeError, ValueError, NotImplementedError) as error:
        raise refusal from error


def _as_saved_model(
    generation: Generation, model: Model, weights: tuple[list[np.ndarray], ...], path: Path
) -> None:
    import tensorflow as tf

    module, task = tf.Module(), generation.task
    module.weights = [[tf.Variable(weight) for weight in part] for part in weights]

    def predict(x: tf.Tensor) -> tf.Tensor:
        trainable, others = (list(map(tf.convert_to_tensor, part)) for part in module.weights)
        return model.infer(trainable, others, x)

    signature = [tf.TensorSpec([None, *task.input_shape], task.input_dtype, "x")]
    module.__call__ = tf.function(predict, signature, autograph=False)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(module, str(path), module.__call__, options)
