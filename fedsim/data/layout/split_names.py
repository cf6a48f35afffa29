"""The words for train, test and validation in the name of a file, a folder or an array."""

import re
from typing import NamedTuple

_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing", "t10k"), "test"),
    **dict.fromkeys(("val", "valid", "validation", "heldout"), "validation"),
}
# These may as well mean a device or a score, so they count only in a file that has no other.
_LOOSE_WORDS = _WORDS | dict.fromkeys(("dev", "eval", "evaluation"), "validation")

# A word counts only if no other letter touches it. It is matched with the separators before it.
_WORD = re.compile(rf"[-_. ]*(?<![^\W_])({'|'.join(_WORDS)})(?![^\W_])", re.IGNORECASE)
_LOOSE_WORD = re.compile(
    rf"[-_. ]*(?<![^\W_])({'|'.join(_LOOSE_WORDS)})(?![^\W\d_])", re.IGNORECASE
)
_JOINED = re.compile(rf"([xy])?({'|'.join(_WORDS)})([xy])?", re.IGNORECASE)


class SplitAndRest(NamedTuple):
    """A name taken apart."""

    split: str | None  # The split that the name speaks of, if any.
    rest: str  # The name without that word.


def take_split(name: str) -> SplitAndRest:
    """Takes the word for a split out of a name."""
    return _take(_WORD.search(name), name)


def take_split_of_array(name: str) -> SplitAndRest:
    """Takes the word for a split out of an array's name, even in `Xtrain` and `trainY`."""
    if joined := _JOINED.fullmatch(name):
        name = "_".join(filter(None, joined.groups()))
    return take_split(name)


def take_split_of_file(name: str) -> SplitAndRest:
    """Takes the word for a split out of a file's name, even `dev`, `eval` or that in `train1`."""
    return _take(_WORD.search(name) or _LOOSE_WORD.search(name), name)


def _take(word: re.Match[str] | None, name: str) -> SplitAndRest:
    if not word:
        return SplitAndRest(None, name)
    rest = name[: word.start()] + name[word.end() :]
    rest = rest.strip("-_. /").replace("//", "/")
    return SplitAndRest(_LOOSE_WORDS[word[1].casefold()], rest)
