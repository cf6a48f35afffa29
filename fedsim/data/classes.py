"""A corpus's classes, as its data writes them, and which of two is the positive one."""

from collections.abc import Sequence

from fedsim.base.errors import InputError, did_you_mean
from fedsim.base.task import Task
from fedsim.data import names
from fedsim.data.store.stored import Stored


def as_written(classes: Sequence[str], label: str, stored: Stored) -> tuple[str, ...]:
    """Returns the classes of a label in the data's own letter case, which the store has lowered."""
    spellings = stored.details.get("spellings", {}).get(label, {})
    return tuple(spellings.get(name, name) for name in classes)


def find_positive(label: str, task: Task) -> int:
    """Returns the number of the class that --positive_class names."""
    if not task.is_binary:
        has = f"this is a {task.kind} task"
        if task.kind == "classification":
            has = f"the label has {task.num_outputs:,}"
        raise InputError(f"--positive_class is for a label of two classes, and {has}. Remove it.")
    found = task.class_number(label)
    if found is None:
        raise InputError(
            f'--positive_class: there is no class "{label}". The classes are: '
            f"{names.listed(task.classes)}." + did_you_mean(label, task.classes)
        )
    return found
