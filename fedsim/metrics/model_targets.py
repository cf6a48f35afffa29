"""A task's targets, each with what a user's model says about it."""

from typing import NamedTuple

from fedsim.base.model import Compiled, Model, OutputForm
from fedsim.base.task import Head, Task


class Target(NamedTuple):
    """One thing that the model predicts."""

    task: Task
    head: Head | None  # None unless the task has several targets.
    returned: OutputForm
    compiled: Compiled


def targets_of(task: Task, model: Model) -> list[Target]:
    """Returns a target for each head, or just one if the task has no heads."""
    heads: list[Head | None] = [*task.heads] or [None]
    return [
        Target(
            head.task if head else task,
            head,
            model.output_forms[index] if model.output_forms else OutputForm(),
            model.compiled[index] if model.compiled else Compiled(),
        )
        for index, head in enumerate(heads)
    ]
