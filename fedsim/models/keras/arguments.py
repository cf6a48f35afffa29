"""Calls the user's function or class with the task, if it takes that, and with --model_arg."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter

from fedsim.base import keywords
from fedsim.base.errors import did_you_mean
from fedsim.base.task import Task


def call(function: Callable[..., object], task: Task, texts: Sequence[str]) -> object:
    """Returns what the function makes. `texts` are the values of --model_arg."""
    parameters = inspect.signature(function).parameters
    for_task, arguments = bind(function, texts)
    if for_task is None:
        return function(**arguments)
    if for_task is next(iter(parameters.values())) and for_task.kind != Parameter.KEYWORD_ONLY:
        return function(task, **arguments)
    return function(**arguments, **{for_task.name: task})


def bind(
    function: Callable[..., object], texts: Sequence[str]
) -> tuple[Parameter | None, dict[str, object]]:
    """Returns the parameter that takes the task, if any, and the other arguments."""
    for_task = _parameter_for_task(inspect.signature(function).parameters, keywords.by_name(texts))
    taken = [for_task.name] if for_task else []
    return for_task, keywords.bind("model_arg", function, texts, taken)


def _parameter_for_task(
    parameters: Mapping[str, Parameter], given: Mapping[str, str]
) -> Parameter | None:
    """Returns the one named `task`, or else a first one that nothing else would fill."""
    if "task" in parameters:
        return parameters["task"]
    first = next(iter(parameters.values()), None)
    if first is None or first.default is not Parameter.empty or first.name in given:
        return None
    is_positional = first.kind in (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
    is_for_a_plain_value = first.annotation in (int, float, bool, str)
    is_misspelt = did_you_mean(first.name, given.keys() - parameters.keys())
    return first if is_positional and not (is_for_a_plain_value or is_misspelt) else None
