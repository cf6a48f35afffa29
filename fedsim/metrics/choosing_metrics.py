"""From `--eval_metrics`, and from what a Keras model was compiled with, to metrics."""

import contextlib
import inspect
import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

from fedsim.base import parts, user_code, user_objects
from fedsim.base.errors import InputError
from fedsim.base.model import Model
from fedsim.base.options import KERAS_PREFIX
from fedsim.base.task import Head, Task
from fedsim.metrics import keras_parts, standard
from fedsim.metrics.columns import COUNTS
from fedsim.metrics.config import METRICS, column_names, snake_case
from fedsim.metrics.function_metric import FunctionMetric
from fedsim.metrics.keras_metric import KerasMetric
from fedsim.metrics.metric import Metric
from fedsim.metrics.model_targets import Target, targets_of
from fedsim.metrics.streaming import StreamingMetric

_log = logging.getLogger(__name__)
_FLAG = "eval_metrics"
_OTHER_COLUMNS = (*COUNTS, "by_client")
# A model is often compiled with these, which every run reports under its own name.
_STANDARD_IN_KERAS = (
    "acc",
    "accuracy",
    "categorical_accuracy",
    "sparse_categorical_accuracy",
    "mae",
    "mean_absolute_error",
)


class NamedMetric(NamedTuple):
    """A metric of one target."""

    name: str
    metric: Metric | StreamingMetric
    head: Head | None = None  # Its target, if there are several.
    chosen_as: str = ""  # The value of the option, or "" for a standard metric.

    @property
    def column(self) -> str:
        """Its name in the results, after that of the evaluation."""
        return f"{self.head.name}/{self.name}" if self.head else self.name

    def blamed(self) -> contextlib.AbstractContextManager[None]:
        """Reports a failure of a metric that is not built in as one message."""
        return _blamed(self.chosen_as)


def choose_metrics(
    task: Task, variational: bool, chosen: Sequence[str], model: Model
) -> list[NamedMetric]:
    """Returns the standard metrics, then the chosen ones, and then the model's own."""
    found = [NamedMetric(*named) for named in standard.for_task(task, variational).items()]
    for head in task.heads:
        found += [
            NamedMetric(*named, head) for named in standard.for_task(head.task, False).items()
        ]
    targets = targets_of(task, model)
    for value, name in zip(chosen, column_names(chosen), strict=True):
        if name in _OTHER_COLUMNS or any(name == each.name for each in found):
            raise InputError(
                f'--{_FLAG}: there is already a column "{name}". Remove {value}, or rename it.'
            )
        with _blamed(value):
            found += _of_option(value, name, task, targets)
    for target in targets:
        taken = [each.name for each in found if each.head == target.head]
        found += _of_compile(target, [*taken, *_OTHER_COLUMNS])
    return found


def _of_option(value: str, name: str, task: Task, targets: list[Target]) -> list[NamedMetric]:
    if value.startswith(KERAS_PREFIX):
        part = keras_parts.find(_FLAG, "metrics", value.removeprefix(KERAS_PREFIX))
    else:
        part = parts.load(_FLAG, value, METRICS)
    if keras_parts.needs_classes(part):
        targets = [target for target in targets if target.task.kind != "regression"]
        if not targets:
            raise InputError(
                f"--{_FLAG}={value} is for classes, but this is a regression task. Remove it."
            )
    built = [(target, _build(part, value, target)) for target in targets]
    suitable = [
        NamedMetric(name, metric, target.head, value)
        for target, metric in built
        if target.task.kind in metric.tasks
    ]
    if not suitable:
        _, metric = built[0]
        raise InputError(
            f"--{_FLAG}={value} is for {' or '.join(metric.tasks)}, but this is a {task.kind} "
            "task. Remove it."
        )
    return suitable


def _build(part: Any, value: str, target: Target) -> Metric | StreamingMetric:
    if keras_parts.is_a("Metric", part) or user_objects.is_keras_own(part):
        metric = part() if isinstance(part, type) else part
        return KerasMetric(target.task, metric, target.returned, is_compiled=False)
    if not isinstance(part, type) and _takes_labels_and_predictions(part):
        return FunctionMetric(target.task, part)
    metric = part(target.task)
    if not isinstance(metric, Metric | StreamingMetric):
        raise InputError(
            f"--{_FLAG}={value} returned a {type(metric).__name__}. Make it a subclass of "
            "fedsim.Metric, a Keras metric, or a function of y_true and y_pred."
        )
    return metric


def _takes_labels_and_predictions(function: Callable[..., object]) -> bool:
    """Any other function takes the task, and builds a metric."""
    parameters = inspect.signature(function).parameters
    named = [
        each
        for each in parameters.values()
        if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    ]
    # In some of scikit-learn's, such as `log_loss`, the second parameter has a default.
    return "y_true" in parameters or sum(each.default is each.empty for each in named) == 2


def _of_compile(target: Target, taken: Collection[str]) -> Iterator[NamedMetric]:
    """Yields the compiled metrics. One that cannot be used is named, and the run goes on."""
    used = set(taken)
    for given in target.compiled.metrics:
        name = snake_case(given if isinstance(given, str) else user_objects.name_of(given))
        is_keras_own = isinstance(given, str) or user_objects.is_keras_own(given)
        if is_keras_own and name in (*_STANDARD_IN_KERAS, target.task.score_name):
            continue
        while name in used:
            name = f"keras_{name}"
        try:
            part: Any = given
            if isinstance(given, str):
                part = keras_parts.find("model", "metrics", given)
            part = part() if isinstance(part, type) else part
            metric = KerasMetric(target.task, part, target.returned, is_compiled=True)
        except Exception as error:
            _log.warning("The model's metric %s is ignored, since it failed: %s", name, error)
            continue
        used.add(name)
        yield NamedMetric(name, metric, target.head, f"{KERAS_PREFIX}{name}")


def _blamed(value: str) -> contextlib.AbstractContextManager[None]:
    is_built_in = not value or value in METRICS
    return contextlib.nullcontext() if is_built_in else user_code.blamed(_FLAG, value)
