"""A token for each character of the training text."""

from collections.abc import Iterable

from fedsim.data.atomizers.vocabulary import Vocabulary


def learn(texts: Iterable[str], language: str | None) -> Vocabulary:
    """Returns a vocabulary of the characters that the texts use."""
    seen: set[str] = set()
    for text in texts:
        seen.update(text)
    return Vocabulary(tuple(sorted(seen)))
