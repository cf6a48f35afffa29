"""The text in LEAF's JSON: Shakespeare's next characters, Sent140's tweets, Reddit's comments."""

import collections
from pathlib import Path
from typing import Any

from fedsim.base.errors import InputError
from fedsim.data import names
from fedsim.data.arrays import roles
from fedsim.data.reader_interface import Build

_MARKERS = ("<BOS>", "<EOS>", "<PAD>")
_TWEET = 4  # Sent140's x is the id, the date, the query, the user, the tweet and its first split.
_ENDING = 10  # The last characters of a text, which are surely no padding.


def has_next_characters(x: list[Any], y: list[Any]) -> bool:
    """Whether they may be; `Texts.check_next_characters` judges by all users together."""
    is_text = all(isinstance(text, str) for text in x)
    return is_text and all(isinstance(label, str) and len(label) == 1 for label in y)


class Texts:
    def __init__(self, build: Build):
        self._build = build
        self._endings: collections.Counter[str] = collections.Counter()
        self._following: collections.Counter[str] = collections.Counter()

    def convert(self, x: list[Any], y: list[Any], path: Path) -> list[str]:
        """Returns one user's texts."""
        build, config = self._build, self._build.config
        texts = [_text(example, path) for example in x]
        build.found_in["inputs"] = 'the texts in "x"'
        if config.text_column and names.fold(config.text_column) != "text":
            names.find("text_column", config.text_column, ["x"], path)
        # Reddit's y is the next tokens, or facts about the comment.
        is_unlabelled = all(isinstance(label, dict) or _is_tokens(label) for label in y)
        if config.text_column or is_unlabelled:
            if config.label_type:
                raise InputError("--label_type would be ignored for text. Remove it.")
            build.note('Each text is learnt whole, as a language model, and "y" is left out.')
            if _is_tweet(x[0]):
                build.note("Of Sent140's fields, only the tweet is read.")
            elif not isinstance(x[0], str):
                build.note(
                    "The tokens are joined by spaces, less <BOS>, <EOS> and <PAD>, and tokenised "
                    "anew, so scores are not those of LEAF's vocabulary of words."
                )
            return list(filter(None, texts))
        if config.label_type or not has_next_characters(x, y):
            raise roles.text_with_labels(path, "x", config)
        build.traits["last_label_only"] = True
        build.note('Each "y" is taken for the character that follows its "x".')
        self._endings.update("".join(text[-_ENDING:] for text in texts))
        self._following.update(y)
        return [text + after for text, after in zip(texts, y, strict=True)]

    def check_next_characters(self, path: Path) -> None:
        """Refuses class labels of one character, which leave much of the text's alphabet out.

        Characters that truly follow are a sample of the text. By Good and Turing's estimate, the
        share of the text that a sample misses is at most about its variety over its size.
        """
        labels = self._following
        if len(labels) < 2 or not self._endings:
            return
        missed = 1 - sum(self._endings[label] for label in labels) / self._endings.total()
        allowed = 0.1 + 2 * len(labels) / labels.total()
        if all(label.isdigit() for label in labels):
            allowed = min(allowed, 0.5)
        if missed > allowed:
            raise roles.text_with_labels(path, "x", self._build.config)


def _text(example: Any, path: Path) -> str:
    if isinstance(example, str):
        return example
    if _is_tweet(example):
        return str(example[_TWEET])
    if _is_tokens(example):
        return " ".join(token for token in _flat(example) if token not in _MARKERS)
    raise InputError(f'In {path}, "x" is neither numbers of one shape, nor text, nor image names.')


def _is_tweet(example: Any) -> bool:
    if not (isinstance(example, list) and len(example) in (5, 6)):
        return False
    return all(isinstance(field, str) for field in example) and (
        example[0].isdigit() or example[2] == "NO_QUERY" or example[5:] in (["training"], ["test"])
    )


def _is_tokens(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(token, str) for token in _flat(value))


def _flat(tokens: list[Any]) -> list[Any]:
    """Reddit cuts each comment into sequences of ten tokens."""
    return [token for part in tokens for token in (part if isinstance(part, list) else [part])]
