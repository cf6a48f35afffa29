"""The text in LEAF's JSON: Shakespeare's next characters, Sent140's tweets, Reddit's comments."""

import collections
from pathlib import Path
from typing import Any

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data import names
from fedsim.data.reader_interface import Build

_MARKERS = ("<BOS>", "<EOS>", "<PAD>")
_ENDING_CHARACTERS = 10  # The last characters of a text, which are surely no padding.

# Sent140's x is the id, the date, the query, the user, the tweet and perhaps its first split.
_ID = 0
_QUERY = 2
_TWEET = 4


def has_next_characters(x: list[Any], y: list[Any]) -> bool:
    """Returns whether each label may be its text's next character, by one user's examples."""
    is_text = all(isinstance(text, str) for text in x)
    return is_text and all(isinstance(label, str) and len(label) == 1 for label in y)


def as_array(x: list[Any], path: Path) -> np.ndarray:
    """Returns one user's texts, to be classified."""
    return np.array([_text(example, path) for example in x], object)


def _has_class_labels(path: Path) -> InputError:
    return InputError(
        f"{path} holds text with class labels. To classify it, set --label_column=y. To learn the "
        "text itself, as a language model, set --text_column=x."
    )


class TextInputs:
    """Turns users' examples into texts, and keeps what shows if labels are next characters."""

    def __init__(self, build: Build):
        self._build = build
        self._endings: collections.Counter[str] = collections.Counter()
        self._following: collections.Counter[str] = collections.Counter()

    def convert(self, x: list[Any], y: list[Any], path: Path) -> list[str]:
        """Returns one user's texts. Where a label is the next character, it ends the text."""
        build = self._build
        config = build.config
        texts = [_text(example, path) for example in x]
        build.found_in["inputs"] = 'the texts in "x"'
        if config.text_column and names.fold(config.text_column) != "text":
            names.find("text_column", config.text_column, ["x"], path)  # It refuses any other.
        # Reddit's y is the next tokens, or facts about the comment.
        is_unlabelled = all(isinstance(label, dict) or _is_tokens(label) for label in y)
        if config.text_column or is_unlabelled:
            if config.label_type:
                raise InputError("--label_type would be ignored for text. Remove it.")
            self._note_whole_texts(x[0])
            return list(filter(None, texts))
        if config.label_type or not has_next_characters(x, y):
            raise _has_class_labels(path)
        build.traits["last_label_only"] = True
        build.note('Each "y" is taken for the character that follows its "x".')
        self._endings.update("".join(text[-_ENDING_CHARACTERS:] for text in texts))
        self._following.update(y)
        return [text + following for text, following in zip(texts, y, strict=True)]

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
            raise _has_class_labels(path)

    def _note_whole_texts(self, example: object) -> None:
        self._build.note('Each text is learnt whole, as a language model, and "y" is left out.')
        if _is_tweet(example):
            self._build.note("Of Sent140's fields, only the tweet is read.")
        elif not isinstance(example, str):
            self._build.note(
                "The tokens are joined by spaces, less <BOS>, <EOS> and <PAD>, and tokenised "
                "anew, so scores are not those of LEAF's vocabulary of words."
            )


def _text(example: Any, path: Path) -> str:
    if isinstance(example, str):
        return example
    if _is_tweet(example):
        return str(example[_TWEET])
    if _is_tokens(example):
        return " ".join(token for token in _flat(example) if token not in _MARKERS)
    raise InputError(f'In {path}, "x" is neither numbers of one shape, nor text, nor image names.')


def _is_tweet(example: object) -> bool:
    if not isinstance(example, list) or len(example) not in (5, 6):
        return False
    if not all(isinstance(field, str) for field in example):
        return False
    has_split = example[_TWEET + 1 :] in (["training"], ["test"])
    return example[_ID].isdigit() or example[_QUERY] == "NO_QUERY" or has_split


def _is_tokens(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(token, str) for token in _flat(value))


def _flat(tokens: list[Any]) -> list[Any]:
    """Reddit cuts each comment into sequences of ten tokens."""
    flat = []
    for part in tokens:
        flat += part if isinstance(part, list) else [part]
    return flat
