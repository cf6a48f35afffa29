"""A vocabulary: text to tokens by longest match, and back."""

import dataclasses
import functools
import itertools
import re
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from fedsim.base.errors import InputError

PAD = 0
_VERSION = 1
_HEX = "0123456789abcdef"
_ESCAPE_DIGITS = 6  # Hexadecimal digits in the largest code point.
_SPECIAL_TOKENS = 3  # Padding, `begin` and `end`.
_UNREADABLE = "\N{REPLACEMENT CHARACTER}"


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """Tokens, in order: padding, the atoms, the escapes, `begin` and `end`.

    An `exact` vocabulary has 16 escapes, which spell the code point of a character that is not
    an atom. Otherwise one escape stands for all such characters.

    A corpus's digest covers the `repr` of this class, so its name and fields must not change.
    """

    atoms: tuple[str, ...]
    exact: bool = True

    pad = PAD

    @property
    def size(self) -> int:
        """The number of tokens."""
        escapes = len(_HEX) if self.exact else 1
        return len(self.atoms) + escapes + _SPECIAL_TOKENS

    @property
    def begin(self) -> int:
        """The token before each text."""
        return self.size - 2

    @property
    def end(self) -> int:
        """The token after each text."""
        return self.size - 1

    @property
    def identity(self) -> object:
        """JSON that is equal only for vocabularies that give the same tokens."""
        return self.to_json()

    @property
    def never_drawn(self) -> tuple[int, ...]:
        """The tokens that a sample cannot hold."""
        return (PAD, self.begin)

    @property
    def lengths(self) -> tuple[float, ...]:
        """The characters that each token stands for. `end` counts as one, like a line's end."""
        escapes = [1 / _ESCAPE_DIGITS] * len(_HEX) if self.exact else [1.0]
        return (0.0, *map(len, self.atoms), *escapes, 0.0, 1.0)

    def split(self, text: str) -> Iterable[str]:
        """Cuts text into the longest atom at each place, or the character where none fits."""
        return self._pattern.findall(text) if self._pattern else text

    def encode(self, text: str) -> np.ndarray:
        """Returns int32 tokens, without `begin` and `end`."""
        token_bytes = self._token_bytes
        packed = [token_bytes.get(atom) or self._escape(atom) for atom in self.split(text)]
        return np.frombuffer(b"".join(packed), np.int32)

    def tokenize(self, texts: Iterable[str]) -> list[np.ndarray]:
        """Encodes each of the texts."""
        return [self.encode(text) for text in texts]

    def decode(self, tokens: Iterable[int]) -> str:
        """Drops padding, `begin` and `end`. Escapes that spell no character become U+FFFD."""
        pieces = []
        kept = (int(token) for token in tokens if PAD < token < self.begin)
        for are_escapes, run in itertools.groupby(kept, self._is_escape):
            if are_escapes:
                pieces += self._unescape(run)
            else:
                pieces += [self.atoms[token - 1] for token in run]
        return "".join(pieces)

    def whole(self, tokens: list[int]) -> int:
        """Returns how many tokens to decode if more may follow, so that no character is cut."""
        if not self.exact:
            return len(tokens)
        last_escapes = list(itertools.takewhile(self._is_escape, reversed(tokens)))
        return len(tokens) - len(last_escapes) % _ESCAPE_DIGITS

    def to_json(self) -> dict[str, Any]:
        """Returns the form in which a vocabulary is stored."""
        return {"version": _VERSION, "atoms": list(self.atoms), "exact": self.exact}

    @classmethod
    def from_json(cls, data: object) -> "Vocabulary":
        """Reads what `to_json` gave, and refuses anything else."""
        match data:
            case {"version": version, "atoms": [*atoms], "exact": bool(exact)} if (
                version == _VERSION and all(atom and isinstance(atom, str) for atom in atoms)
            ):
                return cls(tuple(atoms), exact)
        raise InputError(
            "The stored vocabulary is damaged, or from another version of fedsim. Build it again."
        )

    @property
    def _first_escape(self) -> int:
        return len(self.atoms) + 1

    def _is_escape(self, token: int) -> bool:
        return self._first_escape <= token < self.begin

    def _escape(self, character: str) -> bytes:
        digits = f"{ord(character):0{_ESCAPE_DIGITS}x}" if self.exact else "0"
        tokens = [self._first_escape + int(digit, 16) for digit in digits]
        return np.array(tokens, np.int32).tobytes()

    def _unescape(self, escapes: Iterable[int]) -> list[str]:
        digits = "".join(_HEX[token - self._first_escape] for token in escapes)
        step = _ESCAPE_DIGITS if self.exact else 1
        return [_character(digits[start : start + step]) for start in range(0, len(digits), step)]

    @functools.cached_property
    def _token_bytes(self) -> dict[str, bytes]:
        return {atom: np.int32(token).tobytes() for token, atom in enumerate(self.atoms, 1)}

    @functools.cached_property
    def _pattern(self) -> re.Pattern[str] | None:
        """Matches the longest atom, or any character. None if every atom is one character."""
        words = [atom for atom in self.atoms if len(atom) > 1]
        if not words:
            return None
        words.sort(key=lambda word: (word[0], -len(word)))
        # Branching on the first character spares trying every word at every place.
        branches = []
        for first, group in itertools.groupby(words, lambda word: word[0]):
            endings = "|".join(re.escape(word[1:]) for word in group)
            branches.append(f"{re.escape(first)}(?:{endings})")
        return re.compile("|".join([*branches, "."]), re.DOTALL)


def _character(digits: str) -> str:
    code_point = int(digits, 16)
    if len(digits) == _ESCAPE_DIGITS and code_point <= sys.maxunicode:
        return chr(code_point)
    return _UNREADABLE
