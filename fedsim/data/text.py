"""From each client's texts to rows of tokens, with a vocabulary learnt from training text."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data.atomizers import learn_vocabulary
from fedsim.data.atomizers.batching import BATCHINGS, last_label_only
from fedsim.data.config import CorpusConfig
from fedsim.data.corpus import ArraySplit
from fedsim.data.division import Division
from fedsim.data.groups import Groups
from fedsim.data.store.stored import Stored

_DEFAULT_SEQUENCE_LENGTH = 80


class TextOptions(NamedTuple):
    """Values for the options of the same names in `CorpusConfig`."""

    sequence_length: int
    atomizer: str
    batching: str | None  # None where the data is already cut into examples.


def defaults(stored: Stored) -> TextOptions:
    """Returns the values that the options for text take for this corpus, if none is given."""
    if stored.traits.get("last_label_only"):
        batching = None
    elif stored.options.get("language"):
        batching = "windows"
    else:
        batching = "padded"
    return TextOptions(_DEFAULT_SEQUENCE_LENGTH, stored.traits.get("atomizer", "char"), batching)


class TextEncoder:
    """Learns a vocabulary from a corpus's training texts, and turns any texts into its tokens."""

    def __init__(self, stored: Stored, division: Division, config: CorpusConfig):
        default = defaults(stored)
        training_texts = stored.strings("x")[division.splits["train"].rows]
        self.vocabulary = learn_vocabulary(
            config.atomizer or default.atomizer, training_texts, stored.options.get("language")
        )
        self._length = config.sequence_length or default.sequence_length
        if default.batching:
            self._to_rows = BATCHINGS[config.batching or default.batching]
        elif config.batching:
            raise InputError("--batching would be ignored: LEAF's text is already cut. Remove it.")
        else:
            self._to_rows = last_label_only

    def encode(self, source: Stored, ids: Sequence[str], groups: Groups) -> ArraySplit:
        """Returns a split of some texts of `source`, as rows of tokens and next tokens."""
        texts = source.strings("x")
        clients = [
            self._to_rows(texts[rows], self.vocabulary, self._length) for rows in groups.by_client()
        ]
        sizes = np.array([len(client.x) for client in clients])
        x = np.concatenate([client.x for client in clients])
        y = np.concatenate([client.y for client in clients])
        return ArraySplit(ids, sizes, x, y)
