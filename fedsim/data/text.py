"""From each client's texts to rows of tokens, with a vocabulary learnt from training text."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fedsim.base.errors import InputError
from fedsim.base.task import NO_LABEL
from fedsim.data.atomizers import ATOMIZERS
from fedsim.data.atomizers.batching import BATCHINGS, Rows
from fedsim.data.atomizers.vocabulary import PAD, Vocabulary
from fedsim.data.config import CorpusConfig
from fedsim.data.corpus import ArraySplit, Encode
from fedsim.data.division import Division
from fedsim.data.groups import Groups
from fedsim.data.store.arrays import Texts
from fedsim.data.store.stored import Stored

_Batching = Callable[[Texts, Vocabulary, int], Rows]


def defaults(stored: Stored) -> dict[str, Any]:
    """Of the options for text."""
    found = {"sequence_length": 80, "atomizer": stored.traits.get("atomizer", "char")}
    if not stored.traits.get("last_label_only"):
        found["batching"] = "windows" if stored.options.get("language") else "padded"
    return found


def learn(stored: Stored, division: Division, config: CorpusConfig) -> tuple[Vocabulary, Encode]:
    chosen = {name: getattr(config, name) or value for name, value in defaults(stored).items()}
    training = stored.strings("x")[division.splits["train"].rows]
    vocabulary = ATOMIZERS[chosen["atomizer"]](training, stored.options.get("language"))
    batching: _Batching = _last_label_only
    if "batching" in chosen:
        batching = BATCHINGS[chosen["batching"]]
    elif config.batching:
        raise InputError("--batching would be ignored: LEAF's text is already cut. Remove it.")

    def encode(source: Stored, ids: Sequence[str], groups: Groups) -> ArraySplit:
        texts, own, length = source.strings("x"), groups.by_client(), chosen["sequence_length"]
        xs, ys = zip(*(batching(texts[rows], vocabulary, length) for rows in own), strict=True)
        sizes = np.array([len(x) for x in xs])
        return ArraySplit(ids, sizes, np.concatenate(xs), np.concatenate(ys))

    return vocabulary, encode


def _last_label_only(texts: Texts, vocabulary: Vocabulary, length: int) -> Rows:
    """LEAF's task: from a text, predict only the one character that follows it."""
    x = np.full((len(texts), length), PAD, np.int32)
    y = np.full_like(x, NO_LABEL)
    for row, text in enumerate(texts):
        before = vocabulary.encode(text[:-1])[-length:] if text[:-1] else [vocabulary.begin]
        x[row, : len(before)] = before
        y[row, len(before) - 1] = vocabulary.encode(text[-1])[0]
    return x, y
