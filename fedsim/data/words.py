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
from fedsim.data import limits, tokens
from fedsim.data.store.stored import Stored
from fedsim.data.tokens import Tokens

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

    @property
    def size(self) -> int:
        """The number of tokens."""
        return len(self.vocabulary)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Returns an int32 row for each text."""
        return self.rows(Tokens.of(self._tokenize(texts)))

    def tokens_of(self, stored: Stored) -> Tokens:
        """Returns the whole texts of a corpus."""
        return tokens.of_corpus(stored, ["words", self.vocabulary], self._tokenize)

    def rows(self, texts: Tokens) -> np.ndarray:
        """Returns an int32 row for each text that is already in tokens."""
        check_size(len(texts.lengths), self.length)
        return texts.as_rows(self.length, fill=0)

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

    def _tokenize(self, texts: Sequence[str]) -> list[np.ndarray]:
        find = self._tokens.get
        return [np.array([find(word, _UNKNOWN) for word in split(t)], np.int32) for t in texts]

    @functools.cached_property
    def _tokens(self) -> dict[bytes, int]:
        return {word.encode(): token for token, word in enumerate(self.vocabulary)}


def check_size(num_texts: int, length: int) -> None:
    """Refuses rows that would be past the limit on a corpus's size."""
    where = "With this --sequence_length, the data"
    limits.check_shape((num_texts, length), np.int32().itemsize, where)


def usual_length(lengths: np.ndarray) -> int:
    """Returns the default of --sequence_length, for training texts of these lengths."""
    enough = np.quantile(lengths, _SHARE_KEPT_WHOLE, method="inverted_cdf")
    return int(np.clip(enough, 1, _LONGEST_DEFAULT))


def fit(
    stored: Stored, train_rows: np.ndarray, size: int | None, length: int | None
) -> tuple[WordEncoder, str]:
    """Returns what `learn` does for some texts of a corpus, which are read only the first time."""

    def as_json(texts: Sequence[str]) -> object:
        encoder, note = learn(texts, size, length)
        return encoder.to_json(), note

    encoder, note = tokens.learnt(stored, train_rows, ["words", size, length], as_json)
    return WordEncoder.from_json(encoder), note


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
    length = length or usual_length(lengths)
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
