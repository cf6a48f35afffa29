"""Finds a run's base model and the model of `--init_from`, and checks that it can start there."""

import logging
from pathlib import Path

import numpy as np

from fedsim.base.errors import InputError
from fedsim.base.model import Model
from fedsim.base.task import Task
from fedsim.data.corpus import Corpus
from fedsim.hub import base_model
from fedsim.training.config import RunConfig
from fedsim.training.layout import Layout
from fedsim.training.outputs.generations import Generation
from fedsim.training.outputs.registry import Registry

_log = logging.getLogger(__name__)


def find_base(config: RunConfig) -> base_model.BaseModel | None:
    """Returns the pretrained model that `--model` names, if it names one."""
    return base_model.find(config.pretrained) if config.pretrained else None


def find(config: RunConfig) -> Generation | None:
    """Returns None if the run starts from random weights."""
    if config.init_from is None:
        return None
    path = Path(config.init_from).expanduser()
    try:
        if path.suffix == ".zip":
            generation = Generation.at(path)
        else:
            generation = Registry(config.root_output_dir).find(config.init_from)
    except InputError as error:
        raise InputError(f"--init_from: {error}") from error
    generation.require_global_model("--init_from")
    _check_base(generation, config)
    own_folder = Layout.of(config.root_output_dir, config.experiment_name).models
    if generation.path.parent.resolve() == own_folder.resolve():
        raise InputError(
            f"--init_from={config.init_from} is a model of this very experiment. Choose another "
            "--experiment_name, or pass --resume without --init_from to train it for longer."
        )
    return generation


def weights(
    generation: Generation, model: Model, corpus: Corpus
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Returns the generation's weights as this model's trainable ones, and its others."""
    _check_data(generation, corpus)
    trainable, non_trainable = generation.weights()
    stored = [*trainable, *non_trainable]
    names = model.weight_names()
    own_names = [*names.trainable, *names.non_trainable]
    # If other layers are frozen now, the same weights come in another order.
    stored_names = generation.facts.get("weight_names", [])
    if sorted(stored_names) == sorted(own_names):
        by_name = dict(zip(stored_names, stored, strict=True))
        stored = [by_name[name] for name in own_names]
    elif "base" in generation.facts:
        stored = _over_own_weights(generation, dict(zip(stored_names, stored, strict=True)), model)

    fix = "Give the --model, and its flags, that it was trained with."
    own = [*model.initial_weights(0), *model.initial_non_trainable(0)]
    if len(stored) != len(own):
        raise InputError(
            f"--init_from: {generation} has {len(stored)} weights, and this model has {len(own)}. "
            + fix
        )
    for name, found, expected in zip(own_names, stored, own, strict=True):
        if found.shape != tuple(expected.shape):
            raise InputError(
                f"--init_from: {name} has the shape {list(expected.shape)} in this model, and "
                f"{list(found.shape)} in {generation}. {fix}"
            )
    return stored[: len(names.trainable)], stored[len(names.trainable) :]


def _check_base(generation: Generation, config: RunConfig) -> None:
    """Adapters and a head mean nothing on other frozen weights, even if their shapes fit."""
    if "base" not in generation.facts:
        return
    base = generation.facts["base"]
    own_base = find_base(config)
    if own_base is None or own_base.digest != base["digest"]:
        raise InputError(
            f"--init_from: {generation} was fine-tuned from another base model. Give "
            f"--model={base_model.pinned(base)}."
        )
    trained = generation.config
    if not trained.lora_rank:
        return
    differences = {
        "lora_rank": config.lora_rank != trained.lora_rank,
        "lora_alpha": config.lora_scale != trained.lora_scale,
        "lora_freeze_a": config.lora_freeze_a != trained.lora_freeze_a,
        # The seed draws the frozen factor.
        "seed": trained.lora_freeze_a and config.seed != trained.seed,
    }
    for name, differs in differences.items():
        if differs:
            raise InputError(
                f"--init_from: the adapters of {generation} depend on --{name}, which was "
                f"{getattr(trained, name) or 'not given'}. Give it as it was."
            )


def _over_own_weights(
    generation: Generation, trained: dict[str, np.ndarray], model: Model
) -> list[np.ndarray]:
    """More of a pretrained model may train now. What did not before starts as it always does."""
    names = model.weight_names().trainable
    if lost := [name for name in trained if name not in names]:
        raise InputError(
            f"--init_from: {generation} trained {lost[0]}, which this run would not have. Let it "
            "train at least the same, by --lora_rank, --lora_layers and --freeze_base."
        )
    own = model.initial_weights(generation.config.seed)
    return [trained.get(name, np.asarray(first)) for name, first in zip(names, own, strict=True)]


def _check_data(generation: Generation, corpus: Corpus) -> None:
    """Weights of the right shapes mean nothing if their inputs stand for other things."""
    before = generation.task
    now = corpus.task
    differences = {
        "another kind of task": before.kind != now.kind,
        "other input columns": before.inputs and now.inputs and before.inputs != now.inputs,
        "another vocabulary": _has_another_vocabulary(generation, corpus),
    }
    for what, differs in differences.items():
        if differs:
            raise InputError(
                f"--init_from: {generation} was trained on data with {what}. Use data that is "
                "like its own, or remove the flag."
            )
    inputs = corpus.origin.inputs if corpus.origin else None
    doubts = {
        "other classes": tuple(generation.facts["classes"]) != corpus.classes,
        "other targets, or another order of them": _targets(before) != _targets(now),
        "inputs that were scaled or coded otherwise": generation.facts["inputs"] != inputs,
        "a target that was scaled otherwise": _scales(before) != _scales(now),
    }
    if found := [what for what, differs in doubts.items() if differs]:
        _log.warning(
            "%s was trained with %s, so it may score poorly here until it has been trained again.",
            generation,
            " and ".join(found),
        )


def _has_another_vocabulary(generation: Generation, corpus: Corpus) -> bool:
    """Compares the tokens of language models, or the words of texts with labels."""
    if generation.facts["vocabulary"]:
        tokens = corpus.vocabulary.to_json() if corpus.vocabulary else None
        return generation.facts["vocabulary"] != tokens
    before = generation.facts.get("encoding", {}).get("words")
    now = corpus.origin.words if corpus.origin else None
    keys = ("vocabulary", "tokenizer")
    return bool(before and now and any(before.get(key) != now.to_json().get(key) for key in keys))


def _targets(task: Task) -> list[tuple[str, tuple[str, ...]]]:
    return [(name, own.classes) for name, own in task.targets]


def _scales(task: Task) -> list[tuple[float, float]]:
    targets = [own for _, own in task.targets] or [task]
    return sorted((own.target_mean, own.target_scale) for own in targets)
