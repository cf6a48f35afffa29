"""Chooses an export's form, and writes it with its facts beside it."""

import contextlib
import json
import logging
import os
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fedsim.base import files, library_logs
from fedsim.base.errors import InputError
from fedsim.base.model import Model
from fedsim.data import names
from fedsim.data.encoding.description import Description
from fedsim.models.config import MODELS
from fedsim.registry.config import ExportConfig
from fedsim.registry.exporting.array_form import ArrayForm
from fedsim.runtime.config import MachineConfig
from fedsim.runtime.tensorflow_setup import tensorflow_loaded
from fedsim.training.outputs.generations import Generation
from fedsim.training.outputs.personal_models import NOT_PRIVATE, Weights
from fedsim.training.outputs.registry import Registry
from fedsim.training.prediction.descriptions import description_of
from fedsim.training.prediction.rebuilding import model_of

_log = logging.getLogger(__name__)

# A name with one of these asks for a format that is not offered, rather than for a folder.
_OTHER_FORMATS = (".h5", ".hdf5", ".onnx", ".pb", ".pt", ".tflite", ".zip")


class Exported(NamedTuple):
    """What `fedsim models export` reports."""

    model_path: Path
    facts_path: Path
    usage: list[str]  # Sentences on what the model takes and returns.


def export(config: ExportConfig) -> Exported:
    """Writes a Keras model if the output ends in .keras, and otherwise a SavedModel."""
    generation = Registry(config.root_output_dir).find(config.model).for_client(config.client)
    output = Path(config.output).expanduser()
    if output.suffix.lower() in _OTHER_FORMATS or not output.name:
        raise InputError("--output must end in .keras, or name a new folder for a SavedModel.")
    facts_path = output.with_name(f"{output.name}.json")
    for path in (output, facts_path):
        if os.path.lexists(path):
            raise InputError(f"{path} exists. Choose another --output, or remove it.")
    is_keras = output.suffix.lower() == ".keras"
    takes_tokens = generation.task.kind == "text" or _has_own_tokenizer(generation)
    is_bare = config.bare or takes_tokens or generation.config.reconstruct
    description = _description(generation, config) if config.raw or not is_bare else None
    form = ArrayForm(generation.task.input_dtype) if is_bare else ArrayForm.of(generation)
    facts = form.facts(generation)
    weights = generation.weights()
    if generation.client is not None:
        facts |= {"client": generation.client, "metrics": {}}  # The run's scores are not its own.
        if generation.config.is_private:
            _log.warning("%s", NOT_PRIVATE)

    with tensorflow_loaded(MachineConfig(device="cpu")), _remarks_hidden():
        from fedsim.registry.exporting import saved_model

        model, trainable = model_of(generation).merged(list(weights[0]))
        weights = (trainable, weights[1])
        with files.writing(output), _drafted(output) as draft:
            if not is_keras:
                saved_model.write(draft, model, weights, generation.task, form, description)
                usage = [f"Its predict {_raw_usage(description)}"] if description else []
                if not (description and description["words"]):
                    usage.append(f"Called itself, it {_array_usage(generation, form)}")
            elif description and (config.raw or not _suits_array_form(generation, model)):
                _write_keras(generation, model, weights, description, draft)
                usage = [f"It {_raw_usage(description)}"]
            else:
                _write_keras(generation, model, weights, form, draft)
                usage = [f"It {_array_usage(generation, form, own=bool(model.conventions))}"]
                if description:
                    usage.append(f"With --raw, it {_raw_usage(description)}")
                # A user's Keras model keeps the inputs and outputs that its author chose.
                if model.conventions:
                    facts["keras_model"] = dict(model.conventions)
            if is_keras and description and description["dtype"] == "float64":
                usage.append("It needs float64, so call it as model(x). Keras's predict rounds.")
            if is_keras and generation.base:
                usage.append("Import keras_hub before you load it.")
            with files.atomic(facts_path) as file:
                file.write(json.dumps(facts, indent=1).encode())
    return Exported(output, facts_path, usage)


def _description(generation: Generation, config: ExportConfig) -> Description | None:
    """Returns None if the generation can have no raw form, unless that was asked for."""
    try:
        if _has_own_tokenizer(generation):
            raise InputError("A pretrained model's tokenizer cannot go into the file. Remove it.")
        return description_of(generation)
    except InputError as error:
        if config.raw:
            raise InputError(f"--raw: {error}") from error
        _log.warning("The export cannot take named columns. %s", error)
        return None


def _has_own_tokenizer(generation: Generation) -> bool:
    return "base" in generation.facts and generation.task.input_dtype == "int32"


def _suits_array_form(generation: Generation, model: Model) -> bool:
    from fedsim.registry.exporting import keras_file

    task = generation.task
    has_one_target = task.kind in ("classification", "regression")
    return has_one_target and not task.vocabulary_size and keras_file.takes_one_array(model)


def _write_keras(
    generation: Generation,
    model: Model,
    weights: Weights,
    form: ArrayForm | Description,
    path: Path,
) -> None:
    from fedsim.models.keras import versions
    from fedsim.registry.exporting import keras_file

    fix = "Leave .keras out of --output, for a SavedModel."
    refusal = InputError(
        f"{generation} is not made of Keras's own layers alone, so Keras could not load it. {fix}"
    )
    network = model.to_keras(*map(list, weights))
    if network is None:
        raise refusal
    try:
        if isinstance(form, ArrayForm):
            whole = keras_file.in_array_form(model, network, form, generation.task)
        else:
            if generation.config.model in MODELS:
                network = keras_file.in_keras_3(network, path.with_stem("network"))
            whole = keras_file.in_raw_form(model, network, form, weights)
        versions.save(whole, path)
    except InputError:
        raise
    except keras_file.MismatchError as error:
        raise InputError(
            f"As a .keras file, {generation} would not give the probabilities that it was trained "
            f"on. End it with a softmax or with no activation. {fix}"
        ) from error
    except (TypeError, ValueError, NotImplementedError) as error:
        raise refusal from error


def _raw_usage(description: Description) -> str:
    inputs = description["inputs"]
    takes = f"a dict of the raw {description['form']} {names.listed(inputs)}"
    if len(inputs) == 1 and description["form"] != "columns":
        takes = "raw texts" if description["words"] else "raw examples"
    return f"takes {takes}, and returns a dict with the prediction in the data's own terms."


def _array_usage(generation: Generation, form: ArrayForm, own: bool = False) -> str:
    task = generation.task
    scaling = generation.facts["inputs"] or {}
    is_encoded = task.input_dtype == "int32" or generation.config.reconstruct
    if _has_own_tokenizer(generation):
        takes = (
            f"rows of {task.input_shape[0]} tokens from the tokenizer of "
            f"{generation.config.model}, padded with -1"
        )
    elif is_encoded or scaling.get("categories") or (scaling.get("deviation") and not form.inputs):
        takes = "an array that is already encoded, as the JSON file says"
    elif scaling.get("numbers"):
        takes = f"an array of the raw columns {names.listed(scaling['numbers'])}"
    else:
        takes = "an array of examples"
    returns = "logits" if task.kind != "multi_output" else "the targets' outputs side by side"
    if task.kind == "regression":
        is_scaled = (task.target_mean, task.target_scale) != (0, 1) and not form.outputs
        returns = "the scaled target" if is_scaled else "the target in the data's unit"
    if generation.config.reconstruct:
        returns = "its reconstruction"
    sentence = f"takes {takes}, and returns {returns}."
    if own and task.kind != "regression":
        sentence = f"takes {takes}, and returns what its last layer does."
    return sentence + " See also keras_model in the JSON file." * own


@contextlib.contextmanager
def _remarks_hidden() -> Iterator[None]:
    """Hides the remarks that TensorFlow and Keras make as they save."""
    with (
        library_logs.hidden("absl"),
        warnings.catch_warnings(action="ignore", category=UserWarning),
    ):
        yield


@contextlib.contextmanager
def _drafted(output: Path) -> Iterator[Path]:
    """Yields a temporary path, and moves what was written there to `output` if all went well."""
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=".export") as scratch:
        draft = Path(scratch, "model.keras" if output.suffix.lower() == ".keras" else "model")
        yield draft
        draft.rename(output)
