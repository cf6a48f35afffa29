"""A pretrained model's own tokenizer, with the methods of fedsim's `Vocabulary`."""

import dataclasses
import functools
import importlib.metadata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fedsim.base.errors import InputError
from fedsim.hub import extra

NO_TOKEN = -1  # It pads a pretrained model's inputs, since 0 may be a token like any other.

_UNREADABLE = "\N{REPLACEMENT CHARACTER}"
_LONGEST_CHARACTER = 4  # In bytes, and so in tokens.
# GPT-2 spells each byte of a token as a character. These stand for bytes that begin no character.
_CONTINUING_BYTES = frozenset(map(chr, [*range(0xA1, 0xC0), *range(0x122, 0x144)]))


@dataclasses.dataclass(frozen=True)
class Tokenizer:
    """A corpus's digest covers the `repr` of this class, so its name and fields must not change.

    Attributes:
      digest: Of the tokenizer's file.
      size: The number of tokens that the model knows.
      begin: For a language model, the token before each text.
      end: And the one after it.
      longest: The most tokens that the model can read at once.
    """

    digest: str
    size: int
    begin: int
    end: int
    path: Path = dataclasses.field(repr=False)
    longest: int = dataclasses.field(repr=False)

    pad = NO_TOKEN
    exact = True  # No character is unknown to it.
    never_drawn = ()

    @property
    def identity(self) -> object:
        """JSON that is equal only for tokenizers that give the same tokens."""
        return [repr(self), importlib.metadata.version("tokenizers")]

    def tokenize(self, texts: Sequence[str], framed: bool = False) -> list[np.ndarray]:
        """Returns each text's tokens. If `framed`, they lie between such as [CLS] and [SEP]."""
        encodings = self._compiled.encode_batch(
            [text.encode(errors="replace").decode() for text in texts],  # It takes only UTF-8.
            add_special_tokens=framed,
            encode_special_tokens=True,  # "[SEP]" in a text stays text.
            padding=None,
            truncation=None,
        )
        return [np.array(encoding.ids, np.int32) for encoding in encodings]

    def encode(self, text: str) -> np.ndarray:
        """Returns int32 tokens, without `begin` and `end`."""
        return self.tokenize([text])[0]

    def decode(self, tokens: Iterable[int]) -> str:
        """Drops padding, `begin` and `end`."""
        return self._compiled.decode([int(token) for token in tokens if token != NO_TOKEN])

    def whole(self, tokens: list[int]) -> int:
        """Returns how many tokens to decode if more may follow, so that no character is cut."""
        for count in range(len(tokens), max(-1, len(tokens) - _LONGEST_CHARACTER), -1):
            if not self.decode(tokens[:count]).endswith(_UNREADABLE):
                return count
        return len(tokens)

    @property
    def lengths(self) -> tuple[float, ...]:
        """The characters that begin in each token. `end` counts as one, like a line's end."""
        lengths = [0] * self.size
        for spelling, token in self._compiled.get_vocab().items():
            lengths[token] = sum(byte not in _CONTINUING_BYTES for byte in spelling)
        lengths[self.end] = 1
        return tuple(lengths)

    def to_json(self) -> dict[str, Any]:
        """Returns what tells it from other tokenizers. Its file stays with the base model."""
        return {"tokenizer": self.digest}

    @functools.cached_property
    def _compiled(self) -> Any:
        tokenizers = extra.library("tokenizers")
        try:
            compiled = tokenizers.Tokenizer.from_file(str(self.path)).compile()
        except Exception as error:  # The library raises nothing more particular.
            raise InputError(
                f"--model: {self.path} is no tokenizer ({error}). Save or download it again."
            ) from error
        if compiled.get_vocab_size() > self.size:
            raise InputError(
                f"--model: {self.path} has {compiled.get_vocab_size():,} tokens, and the model "
                f"knows {self.size:,}. Give it the tokenizer that it was trained with."
            )
        return compiled
