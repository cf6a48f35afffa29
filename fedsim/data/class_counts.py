"""How often each class occurs in training, as --class_weight=balanced needs it."""

from typing import NamedTuple

import numpy as np

from fedsim.data.corpus import Corpus


class ClassCounts(NamedTuple):
    """The training examples of each class, or for multi-label data the positives of each label."""

    counts: np.ndarray
    num_examples: int


def class_counts(corpus: Corpus, head: str | None = None) -> ClassCounts:
    """Counts the training split, with no regard to weights. `head` names one of several outputs."""
    task = corpus.task
    y = _training_labels(corpus)
    if head is not None:
        [found] = [each for each in task.heads if each.name == head]
        task = found.task
        y = y[:, found.labels.start]
    if task.kind == "multi_label":
        return ClassCounts(np.count_nonzero(y, axis=0), len(y))
    if task.kind != "classification":
        raise ValueError(f"A {task.kind} task has no classes to count.")
    return ClassCounts(np.bincount(y.astype(np.int64), minlength=task.num_outputs), len(y))


def _training_labels(corpus: Corpus) -> np.ndarray:
    if corpus.origin is None:  # It was made from arrays, and not from the store.
        _, y = corpus.plain_train.load(np.arange(len(corpus.train.sizes)))
        return y
    return corpus.origin.stored.array("y")[corpus.origin.division.splits["train"].rows]
