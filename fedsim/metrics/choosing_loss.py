"""From the flags, and from what a Keras model was compiled with, to the run's `Objective`."""

import dataclasses
import logging

import numpy as np

from fedsim.base import class_names, parts, user_code, user_objects
from fedsim.base.errors import InputError, did_you_mean
from fedsim.base.model import Model, OutputForm
from fedsim.base.options import KERAS_PREFIX
from fedsim.base.task import Task
from fedsim.metrics import keras_parts, own_loss
from fedsim.metrics.config import LOSSES, MetricsConfig
from fedsim.metrics.model_targets import Target, targets_of
from fedsim.metrics.objective import Objective

_log = logging.getLogger(__name__)
_DEFAULTS = ("cross_entropy", "mse")
_WEIGHTS_SHOWN = 10


def choose_objective(
    config: MetricsConfig, task: Task, model: Model, class_counts: np.ndarray | None = None
) -> Objective:
    """`class_counts` is for balanced classes, in the shape of `Objective.class_weights`."""
    targets = targets_of(task, model)
    _refuse_unsuitable(config, task, targets)
    needs_each_loss = bool(config.class_weight) or task.weighted or task.kind == "text"
    objectives = [_for_target(config, target, needs_each_loss) for target in targets]
    objective = objectives[0]
    if task.heads:
        notes = [
            f"for {head.name}, {note}"
            for head, own in zip(task.heads, objectives, strict=True)
            for note in own.notes
        ]
        objective = Objective(task, heads=tuple(objectives), notes=tuple(notes))
    elif objective.factor != 1:
        _log.warning("The model's loss_weights are ignored, since it has only one loss.")
    if config.class_weight:
        objective = _with_class_weights(objective, config, class_counts)
    return dataclasses.replace(objective, has_weighted_examples=task.weighted)


def _refuse_unsuitable(config: MetricsConfig, task: Task, targets: list[Target]) -> None:
    kinds = {target.task.kind for target in targets}
    if config.loss in LOSSES and not kinds.intersection(LOSSES[config.loss].tasks):
        suitable = [name for name, entry in LOSSES.items() if kinds.intersection(entry.tasks)]
        raise InputError(
            f"--loss={config.loss} does not suit this {task.kind} task. Choose from: "
            f"{', '.join(suitable)}."
        )
    if config.label_smoothing and kinds == {"regression"}:
        raise InputError("--label_smoothing needs classes, and this is a regression. Remove it.")
    if config.class_weight and task.kind not in ("classification", "multi_label"):
        raise InputError(
            f"--class_weight is for classification or multi_label, but this is a {task.kind} task. "
            "Remove it, or use --weight_column."
        )


def _for_target(config: MetricsConfig, target: Target, needs_each_loss: bool) -> Objective:
    task, _, returned, compiled = target
    objective = Objective(task, factor=compiled.loss_weight)
    if config.loss in LOSSES and task.kind in LOSSES[config.loss].tasks:
        function = None if config.loss in _DEFAULTS else parts.load("loss", config.loss, LOSSES)
        objective = dataclasses.replace(objective, function=function, notes=(config.loss,))
    elif config.loss and config.loss not in LOSSES:
        with user_code.blamed("loss", config.loss):
            loss = _load(config.loss)
            objective = _with_own(objective, loss, returned, False, needs_each_loss)
    elif compiled.loss is not None:
        objective = _with_compiled(objective, compiled.loss, returned, needs_each_loss)
        return _with_smoothing(objective, config)
    if compiled.loss is not None:
        notes = (f"{objective.notes[0]}, in place of the model's compiled loss",)
        objective = dataclasses.replace(objective, notes=notes)
    return _with_smoothing(objective, config)


def _load(value: str) -> object:
    if value.startswith(KERAS_PREFIX):
        loss = keras_parts.find("loss", "losses", value.removeprefix(KERAS_PREFIX))
    else:
        loss = user_code.load("loss", value)
    return loss() if isinstance(loss, type) else loss


def _with_compiled(
    objective: Objective, loss: object, returned: OutputForm, needs_each_loss: bool
) -> Objective:
    try:
        if isinstance(loss, str):
            loss = keras_parts.find("model", "losses", loss)
        loss = loss() if isinstance(loss, type) else loss
        return _with_own(objective, loss, returned, True, needs_each_loss)
    except Exception as error:
        _log.warning(
            "The model's compiled loss is ignored, and the task's default is used, since it "
            "failed: %s",
            error,
        )
        return objective


def _with_own(
    objective: Objective,
    loss: object,
    returned: OutputForm,
    is_compiled: bool,
    needs_each_loss: bool,
) -> Objective:
    task = objective.task
    note = user_objects.name_of(loss) + (", as the model was compiled" if is_compiled else "")
    if getattr(loss, "reduction", None) == "sum":
        _log.warning("The loss's reduction \"sum\" is ignored: fedsim takes each batch's mean.")
    if own_loss.is_default(loss, task):
        return dataclasses.replace(objective, notes=(note,))
    own = own_loss.adapt(loss, task, returned, is_compiled)
    if own.is_batch_mean and needs_each_loss:
        raise ValueError(
            "it returns one number for a batch, so no example can be weighted or left out. Return "
            "a loss for each example"
        )
    note += f"; it is given {own.form}"
    if task.target_scale != 1:
        note += ", both standardised"
    return dataclasses.replace(objective, function=own.function, notes=(note,))


def _with_smoothing(objective: Objective, config: MetricsConfig) -> Objective:
    if not config.label_smoothing or objective.task.kind == "regression":
        return objective
    if objective.function:
        raise InputError(
            "--label_smoothing would be ignored by the model's compiled loss. Remove it, or add "
            "--loss=cross_entropy."
        )
    return dataclasses.replace(objective, smoothing=config.label_smoothing)


def _with_class_weights(
    objective: Objective, config: MetricsConfig, counts: np.ndarray | None
) -> Objective:
    task = objective.task
    if task.kind == "multi_label" and objective.function:
        raise InputError(
            "With several labels, --class_weight needs --loss=cross_entropy. Remove one."
        )
    names = task.classes or tuple(map(str, range(task.num_outputs)))
    if config.balances_classes:
        assert counts is not None
        # As in scikit-learn, over the classes that occur.
        weights = counts.sum(0) / (np.count_nonzero(counts, axis=0) * np.maximum(counts, 1))
    else:
        weights = _given_weights(config.given_class_weights(), names)
        if task.kind == "multi_label":
            weights = np.stack([np.ones_like(weights), weights])
    by_name = zip(names, np.atleast_2d(weights)[-1], strict=True)
    shown = [f"{name} {weight:.4g}" for name, weight in by_name]
    if len(shown) > _WEIGHTS_SHOWN:
        shown[_WEIGHTS_SHOWN:] = [f"and {len(shown) - _WEIGHTS_SHOWN:,} more"]
    notes = (*objective.notes, f"weighted by class in training: {', '.join(shown)}")
    return dataclasses.replace(objective, class_weights=weights.astype(np.float32), notes=notes)


def _given_weights(given: dict[str, float], names: tuple[str, ...]) -> np.ndarray:
    exact = {name: index for index, name in enumerate(names)}
    weights: dict[int, float] = {}
    for label, weight in given.items():
        index = exact[label] if label in exact else class_names.find(label, names)
        if index is None:
            raise InputError(
                f'--class_weight: there is no class "{label}". The classes begin with: '
                f"{', '.join(names[:_WEIGHTS_SHOWN])}.{did_you_mean(label, names)}"
            )
        if index in weights:
            raise InputError(f'--class_weight names the class "{names[index]}" twice. Remove one.')
        weights[index] = weight
    return np.array([weights.get(index, 1.0) for index in range(len(names))])
