"""The tokens of many texts. A corpus's are stored once for each tokenizer, and then mapped."""

import functools
import hashlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from fedsim.base import files
from fedsim.data.groups import spans, starts_of
from fedsim.data.store import derived
from fedsim.data.store.arrays import Texts
from fedsim.data.store.stored import Stored

Tokenize = Callable[[Sequence[str]], list[np.ndarray]]  # It gives an int32 array for each text.

_TEXTS_AT_ONCE = 256
# The files that decide how text is cut. If one changes, nothing that was stored is used again.
_CODE = (
    "atomizers/*.py",
    "source/languages.py",
    "text.py",
    "tokens.py",
    "*words.py",
    "../hub/tokenizer.py",
)


class Tokens(NamedTuple):
    """Texts that are runs of one array."""

    values: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, texts: Sequence[np.ndarray]) -> Self:
        """Joins the arrays of some texts."""
        lengths = np.array([len(text) for text in texts], np.int64)
        return cls(np.concatenate([np.empty(0, np.int32), *texts]), starts_of(lengths), lengths)

    def take(self, texts: np.ndarray) -> "Tokens":
        """Returns the texts with these numbers, without reading a token."""
        return Tokens(self.values, self.starts[texts], self.lengths[texts])

    def joined(self) -> "Tokens":
        """Returns a copy in which the texts lie end to end."""
        values = self.values[spans(self.starts, self.lengths)]
        return Tokens(values, starts_of(self.lengths), self.lengths)

    def as_rows(self, width: int, fill: int) -> np.ndarray:
        """Returns a row for each text: its first tokens, and then `fill`."""
        counts = np.minimum(self.lengths, width)
        rows = np.full((len(counts), width), fill, np.int32)
        rows[np.arange(width) < counts[:, None]] = self.values[spans(self.starts, counts)]
        return rows


def of_corpus(stored: Stored, tokenizer: object, tokenize: Tokenize) -> Tokens:
    """Returns the tokens of all its texts. `tokenizer` is JSON that says what `tokenize` does."""
    [num_texts] = stored.shapes["x/lengths"][1]

    def chunks() -> Iterator[bytes]:
        texts = stored.strings("x")
        lengths = np.empty(num_texts, np.int32)
        for start in range(0, num_texts, _TEXTS_AT_ONCE):
            some = slice(start, start + _TEXTS_AT_ONCE)
            tokens = Tokens.of(tokenize(texts[some]))
            lengths[some] = tokens.lengths
            yield tokens.values.tobytes()
        yield lengths.tobytes()

    content = derived.array(stored.id, ["tokens", _digest_of_code(), tokenizer], np.int32, chunks)
    lengths = content[-num_texts:].astype(np.int64)
    return Tokens(content[:-num_texts], starts_of(lengths), lengths)


def learnt(stored: Stored, rows: np.ndarray, how: object, learn: Callable[[Texts], object]) -> Any:
    """Returns the JSON, such as a vocabulary, that `learn` made of these texts the first time."""
    which = hashlib.sha256(np.ascontiguousarray(rows).data).hexdigest()
    key = ["learnt", _digest_of_code(), how, which]
    return derived.document(stored.id, key, lambda: learn(stored.strings("x")[rows]))


@functools.cache
def _digest_of_code() -> str:
    return files.digest_of(
        path for pattern in _CODE for path in Path(__file__).parent.glob(pattern)
    )
