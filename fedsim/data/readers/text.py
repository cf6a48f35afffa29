"""Plain text: a file an example, and a subfolder or a file a client."""

import collections
import math
from collections.abc import Iterator

from fedsim.data import names
from fedsim.data.files import number_text, streams
from fedsim.data.reader_interface import Batch, Build

OPTIONS = ()

_PASSAGES = 100


def matches(name: str) -> bool:
    return name.endswith((".txt", ".text", ".md", ".rst"))


def read(build: Build) -> Iterator[Batch]:
    files = collections.Counter((one.split, one.client) for one in build.inputs)
    build.found_in["inputs"] = "the files' text"
    numeric = []
    for one in build.inputs:
        with streams.reading(one.path, "text"):
            text = streams.read_text(one.path)
        if not build.format_was_given and number_text.is_numbers(text):
            numeric.append(one.path.name)
        is_whole = files[one.split, one.client] > 1 and not one.is_shard
        texts = [text] if is_whole else _passages(text)
        yield Batch([text for text in texts if text], None, one.client, one.split)
    if numeric:
        build.note(f"Files of numbers, read as text like the others: {names.listed(numeric)}.")


def _passages(text: str) -> list[str]:
    """Cuts a client's only file at line ends, so that part of it can be held out or dealt."""
    least = max(math.ceil(len(text) / _PASSAGES), min(400, len(text) // 10))
    passages, start = [], 0
    while start < len(text):
        end = text.find("\n", start + least, start + 2 * least + 200) + 1 or start + least + 200
        passages.append(text[start:end])
        start = end
    return passages
