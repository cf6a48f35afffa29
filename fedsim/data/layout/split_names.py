"""The words for train, test and validation in the name of a file, a folder or an array."""

import re

_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing", "t10k"), "test"),
    **dict.fromkeys(("val", "valid", "validation", "heldout"), "validation"),
}
# These may as well mean a device or a score, so they count only in a file that has no other.
_LOOSE_WORDS = _WORDS | dict.fromkeys(("dev", "eval", "evaluation"), "validation")

_WORD = re.compile(rf"[-_. ]*(?<![^\W_])({'|'.join(_WORDS)})(?![^\W_])", re.IGNORECASE)
_LOOSE_WORD = re.compile(
    rf"[-_. ]*(?<![^\W_])({'|'.join(_LOOSE_WORDS)})(?![^\W\d_])", re.IGNORECASE
)
_JOINED = re.compile(rf"([xy])?({'|'.join(_WORDS)})([xy])?", re.IGNORECASE)


def take_split(name: str) -> tuple[str | None, str]:
    """Returns the split that a name speaks of, if any, and the name without that word."""
    return _take(_WORD.search(name), name)


def take_split_of_array(name: str) -> tuple[str | None, str]:
    """Does the same, and also knows `Xtrain` and `trainY`."""
    if joined := _JOINED.fullmatch(name):
        name = "_".join(filter(None, joined.groups()))
    return take_split(name)


def take_split_of_file(name: str) -> tuple[str | None, str]:
    """Does the same, and also knows `dev`, `eval` and the likes of `train1`."""
    return _take(_WORD.search(name) or _LOOSE_WORD.search(name), name)


def _take(word: re.Match[str] | None, name: str) -> tuple[str | None, str]:
    if not word:
        return None, name
    rest = name[: word.start()] + name[word.end() :]
    return _LOOSE_WORDS[word[1].casefold()], rest.strip("-_. /").replace("//", "/")
