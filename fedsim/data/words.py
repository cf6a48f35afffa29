"""From texts with labels to rows of word tokens, exactly as Keras's `TextVectorization` does it.

By default that layer lowers ASCII letters, deletes ASCII punctuation and splits at ASCII spaces.
"""

import collections
import dataclasses
import functools
import string
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data import limits

DEFAULT_VOCABULARY_SIZE = 20_000

_RESERVED = ("", "[UNK]")  # Keras's names for the tokens 0 and 1. No word can be either.
_UNKNOWN = 1
_PUNCTUATION = string.punctuation.encode()
_SHARE_KEPT_WHOLE = 0.99
_LONGEST_DEFAULT = 512


def split(text: str) -> list[bytes]:
    """Returns a text's words. The methods of bytes touch only ASCII, as TensorFlow's do."""
    return text.encode().lower().translate(None, _PUNCTUATION).split()


@dataclasses.dataclass(frozen=True)
class WordEncoder:
    """Gives each text `length` tokens: its first words, and then padding."""

    vocabulary: tuple[str, ...]  # Each token's word.
    length: int

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Returns an int32 row for each text."""
        shape = (len(texts), self.length)
        limits.check_shape(shape, np.int32().itemsize, "With this --sequence_length, the data")
        x = np.zeros(shape, np.int32)
        for row, text in zip(x, texts, strict=True):
            words = split(text)[: self.length]
            row[: len(words)] = [self._tokens.get(word, _UNKNOWN) for word in words]
        return x

    def to_json(self) -> dict[str, Any]:
        """Returns the keyword arguments of a `TextVectorization` that gives the same tokens."""
        return {
            "vocabulary": list(self.vocabulary),
            "output_sequence_length": self.length,
            "standardize": "lower_and_strip_punctuation",
            "split": "whitespace",
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Undoes `to_json`."""
        return cls(tuple(stored["vocabulary"]), stored["output_sequence_length"])

    @functools.cached_property
    def _tokens(self) -> dict[bytes, int]:
        return {word.encode(): token for token, word in enumerate(self.vocabulary)}


def learn(texts: Sequence[str], size: int | None, length: int | None) -> tuple[WordEncoder, str]:
    """Returns the encoder for these training texts, and a note on what it keeps of them."""
    counts: collections.Counter[bytes] = collections.Counter()
    lengths = np.empty(len(texts), np.int64)
    for row, text in enumerate(texts):
        words = split(text)
        counts.update(words)
        lengths[row] = len(words)
    if not counts:
        raise InputError("The training texts hold no words. Is --text_column the right column?")
    if length is None:
        enough = np.quantile(lengths, _SHARE_KEPT_WHOLE, method="inverted_cdf")
        length = int(np.clip(enough, 1, _LONGEST_DEFAULT))
    known = [word for word in counts if b"\0" not in word]  # Keras would drop a final NUL.
    commonest_first = sorted(known, key=lambda word: (-counts[word], word))
    kept = commonest_first[: (size or DEFAULT_VOCABULARY_SIZE) - len(_RESERVED)]
    note = (
        "Texts are split into words, in lower case and without punctuation. The vocabulary has "
        f"{len(kept):,} of the {len(counts):,} words in training. A text keeps its first "
        f"{length:,} words, which cuts {np.mean(lengths > length):.1%} of the training texts: "
        "see --vocabulary_size and --sequence_length."
    )
    if num_empty := np.count_nonzero(lengths == 0):
        note += f" Training texts without a word: {num_empty:,}."
    return WordEncoder((*_RESERVED, *(word.decode() for word in kept)), length), note
