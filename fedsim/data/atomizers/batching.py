"""Some clients' texts as rows of tokens and next tokens.

A batching says where the rows lie in the texts' tokens, from the texts' lengths alone. So a
client's rows can be counted without reading a token, and are made only when they are loaded.

Each text lies between the vocabulary's `begin` and `end`. A row's length and its tokens' weights
are both in the labels, which are NO_LABEL wherever nothing is to be predicted.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fedsim.base.errors import InputError
from fedsim.base.task import NO_LABEL
from fedsim.data.groups import spans, starts_of
from fedsim.data.tokens import Tokens


class Cuts(NamedTuple):
    """Where each row lies among the tokens of texts that lie end to end."""

    starts: np.ndarray
    num_inputs: np.ndarray  # Its tokens, from its start on.
    num_labels: np.ndarray  # Its next tokens, from one place later.
    rows_by_client: np.ndarray
    only_last_label: bool = False


# Takes the length of each text, the number of texts of each client, and the length of a row.
Batching = Callable[[np.ndarray, np.ndarray, int], Cuts]


def windows(lengths: np.ndarray, texts_by_client: np.ndarray, length: int) -> Cuts:
    """Joins a client's texts and cuts them into contiguous windows; only the last one is padded."""
    totals = _sums(lengths, texts_by_client)
    num_pairs = np.maximum(totals - 1, 0)
    starts, counts, num_rows = _cut(starts_of(totals), num_pairs, length)
    return Cuts(starts, counts, counts, num_rows)


def padded(lengths: np.ndarray, texts_by_client: np.ndarray, length: int) -> Cuts:
    """Starts each text on a new row, cutting it into runs of `length` + 1 tokens as TFF does."""
    starts, counts, num_rows = _cut(starts_of(lengths), lengths, length + 1)
    return Cuts(starts, np.minimum(counts, length), counts - 1, _sums(num_rows, texts_by_client))


# The values of --batching.
BATCHINGS = {"windows": windows, "padded": padded}


def last_label_only(lengths: np.ndarray, texts_by_client: np.ndarray, length: int) -> Cuts:
    """Makes a row of each text, in which only the last token is predicted, as LEAF does."""
    counts = np.minimum(lengths - 1, length)
    starts = np.cumsum(lengths) - 1 - counts
    return Cuts(starts, counts, counts, texts_by_client, only_last_label=True)


def rows(texts: Tokens, cuts: Cuts, length: int, pad: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows' tokens, and the token that follows each."""
    texts = texts.joined()
    x = Tokens(texts.values, cuts.starts, cuts.num_inputs).as_rows(length, pad)
    labels = texts.values.copy()
    labels[texts.starts] = NO_LABEL  # Nothing tells that another text will begin.
    y = Tokens(labels, cuts.starts + 1, cuts.num_labels).as_rows(length, NO_LABEL)
    if cuts.only_last_label:
        y[np.arange(length) < cuts.num_labels[:, None] - 1] = NO_LABEL
    return x, y


def require_enough(training_tokens: int, length: int) -> None:
    """Refuses a corpus whose training text, all told, does not fill one row."""
    if training_tokens < length:
        raise InputError(
            f"There is too little text to train on: {training_tokens} tokens, and one sequence "
            f"takes {length}. Add text, or lower --sequence_length."
        )


def _cut(starts: np.ndarray, sizes: np.ndarray, most: int) -> tuple[np.ndarray, ...]:
    """Cuts runs into pieces. Returns the pieces' starts and sizes, and how many each run gave."""
    num_pieces = -(-sizes // most)  # Rounded up.
    offsets = most * spans(np.zeros_like(num_pieces), num_pieces)
    piece_sizes = np.minimum(np.repeat(sizes, num_pieces) - offsets, most)
    return np.repeat(starts, num_pieces) + offsets, piece_sizes, num_pieces


def _sums(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Returns the sum of each run of values, for runs of these sizes, which may be 0."""
    running_total = np.concatenate([[0], np.cumsum(values)])
    return np.diff(running_total[np.cumsum(sizes)], prepend=0)
