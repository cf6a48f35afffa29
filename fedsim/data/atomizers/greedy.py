"""A token for each keyword and operator of a programming language, and for each character."""

from collections.abc import Iterable

from fedsim.base.errors import InputError
from fedsim.data.atomizers.vocabulary import Vocabulary
from fedsim.data.source.languages import LANGUAGES


def learn(texts: Iterable[str], language: str | None) -> Vocabulary:
    """Keeps the words that the training text uses, and all of its characters."""
    if language is None:
        raise InputError("--atomizer=greedy needs --language, whose keywords it matches.")
    candidates = Vocabulary(LANGUAGES[language].words)
    seen: set[str] = set()
    for text in texts:
        seen.update(text, candidates.split(text))
    return Vocabulary(tuple(sorted(seen)))
