"""One client's texts as rows of tokens and next tokens.

Each text lies between the vocabulary's `begin` and `end`. A row's length and its tokens' weights
are both in the labels, which are NO_LABEL wherever nothing is to be predicted.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fedsim.base.errors import InputError
from fedsim.base.task import NO_LABEL
from fedsim.data.atomizers.vocabulary import PAD, Vocabulary


class Rows(NamedTuple):
    """Examples of text, a row each."""

    x: np.ndarray  # The tokens.
    y: np.ndarray  # The token that follows each.


def windows(texts: Sequence[str], vocabulary: Vocabulary, length: int) -> Rows:
    """Joins the texts and cuts them into contiguous windows; only the last one is padded."""
    tokens = _join(_encode(text, vocabulary) for text in texts)
    x = _pad(tokens[:-1], length).reshape(-1, length)
    y = _pad(tokens[1:], length).reshape(-1, length)
    return Rows(x, np.where((y == PAD) | (y == vocabulary.begin), NO_LABEL, y))


def padded(texts: Sequence[str], vocabulary: Vocabulary, length: int) -> Rows:
    """Starts each text on a new row, cutting it into runs of `length` + 1 tokens as TFF does."""
    tokens = _join(_pad(_encode(text, vocabulary), length + 1) for text in texts)
    rows = tokens.reshape(-1, length + 1)
    x = rows[:, :-1]
    y = rows[:, 1:]
    return Rows(x, np.where(y == PAD, NO_LABEL, y))


# The values of --batching.
BATCHINGS = {"windows": windows, "padded": padded}


def last_label_only(texts: Sequence[str], vocabulary: Vocabulary, length: int) -> Rows:
    """Makes a row of each text, in which only the last character is predicted, as LEAF does."""
    x = np.full((len(texts), length), PAD, np.int32)
    y = np.full_like(x, NO_LABEL)
    for row, text in enumerate(texts):
        context = vocabulary.encode(text[:-1])[-length:] if text[:-1] else [vocabulary.begin]
        x[row, : len(context)] = context
        y[row, len(context) - 1] = vocabulary.encode(text[-1])[0]
    return Rows(x, y)


def require_enough(training_tokens: int, length: int) -> None:
    """Refuses a corpus whose training text, all told, does not fill one row."""
    if training_tokens < length:
        raise InputError(
            f"There is too little text to train on: {training_tokens} tokens, and one sequence "
            f"takes {length}. Add text, or lower --sequence_length."
        )


def _encode(text: str, vocabulary: Vocabulary) -> np.ndarray:
    parts = ([vocabulary.begin], vocabulary.encode(text), [vocabulary.end])
    return np.concatenate(parts, dtype=np.int32)


def _pad(tokens: np.ndarray, multiple: int) -> np.ndarray:
    return np.concatenate([tokens, np.full(-len(tokens) % multiple, PAD, np.int32)])


def _join(parts: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.empty(0, np.int32), *parts])
