"""From texts with labels to rows of a pretrained model's own tokens."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data import tokens, words
from fedsim.data.store.stored import Stored
from fedsim.data.tokens import Tokens
from fedsim.hub.tokenizer import Tokenizer

_SHORTEST = 3  # One token, between the two that frame a text.


@dataclasses.dataclass(frozen=True)
class SubwordEncoder:
    """Gives each text `length` tokens. It has the methods of `words.WordEncoder`."""

    vocabulary: Tokenizer
    length: int

    @property
    def size(self) -> int:
        return self.vocabulary.size

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        return self.rows(Tokens.of(self._tokenize(texts)))

    def tokens_of(self, stored: Stored) -> Tokens:
        return tokens.of_corpus(stored, ["framed", self.vocabulary.identity], self._tokenize)

    def rows(self, texts: Tokens) -> np.ndarray:
        """A text that is cut keeps its closing token, as the model has always seen one."""
        x = texts.as_rows(self.length, self.vocabulary.pad)
        is_cut = texts.lengths > self.length
        x[is_cut, -1] = texts.values[(texts.starts + texts.lengths - 1)[is_cut]]
        return x

    def to_json(self) -> dict[str, Any]:
        return self.vocabulary.to_json() | {"output_sequence_length": self.length}

    def _tokenize(self, texts: Sequence[str]) -> list[np.ndarray]:
        return self.vocabulary.tokenize(texts, framed=True)


def fit(
    stored: Stored, train_rows: np.ndarray, tokenizer: Tokenizer, length: int | None
) -> tuple[SubwordEncoder, str]:
    """Returns the encoder for these training texts, and a note on what it keeps of them."""
    encoder = SubwordEncoder(tokenizer, length or tokenizer.longest)
    check_length(encoder.length, tokenizer)
    if encoder.length < _SHORTEST:
        raise InputError(f"--sequence_length must be at least {_SHORTEST} for this --model.")
    lengths = encoder.tokens_of(stored).lengths[train_rows]
    if length is None:
        length = int(np.clip(words.usual_length(lengths), _SHORTEST, tokenizer.longest))
    note = (
        f"Texts are cut by the model's own tokenizer, into {lengths.mean():,.0f} tokens on "
        f"average. A text keeps at most {length:,}, which cuts {np.mean(lengths > length):.1%} of "
        "the training texts: see --sequence_length."
    )
    return dataclasses.replace(encoder, length=length), note


def check_length(length: int, tokenizer: Tokenizer) -> None:
    """Refuses rows that are longer than the model has positions for."""
    if length > tokenizer.longest:
        raise InputError(
            f"--sequence_length must be at most {tokenizer.longest:,}, the most that this --model "
            "can read."
        )
