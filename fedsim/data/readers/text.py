"""Plain text: a file an example, and a subfolder or a file a client."""

import collections
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from fedsim.data import names
from fedsim.data.file_finder import Input, Root
from fedsim.data.files import number_text, streams
from fedsim.data.layout import text_files
from fedsim.data.parse_config import ParseConfig
from fedsim.data.reader_interface import Batch, Build, Example, Reader

# A file is cut into passages of at least so many characters, unless that gives too many or too few.
_PASSAGE_CHARACTERS = 400
_MOST_PASSAGES = 100
_FEWEST_PASSAGES = 10
_LINE_CHARACTERS = 200  # Allowed beyond a passage's length, to reach the end of a line.


class TextReader(Reader):
    """Reads each file as one text, or as several if it is its client's only one."""

    suffixes = text_files.PROSE_SUFFIXES
    is_incidental = True

    def find(self, root: Root, config: ParseConfig) -> list[Input]:
        """Text may only describe the data, or be a table, so this reader is never sure."""
        return []

    def is_best_guess(self, root: Root, config: ParseConfig) -> bool:
        return bool(self.matching_files(root))

    def read(self, build: Build) -> Iterator[Batch]:
        build.found_in["inputs"] = "the files' text"
        num_files = collections.Counter((file.split, file.client) for file in build.inputs)
        numeric_files = []
        for file in build.inputs:
            with streams.reading(file.path, "text"):
                text = streams.read_text(file.path)
            if not build.format_was_given and number_text.is_numbers(text):
                numeric_files.append(file.path.name)
            stays_whole = num_files[file.split, file.client] > 1 and not file.is_shard
            texts = [text] if stays_whole else _passages(text)
            yield Batch(list(filter(None, texts)), None, file.client, file.split)
        if numeric_files:
            build.note(
                f"Files of numbers, read as text like the others: {names.listed(numeric_files)}."
            )

    def write_examples(self, folder: Path, examples: Sequence[Example]) -> None:
        for example in examples:
            (folder / example.client).mkdir(exist_ok=True)
            (folder / example.client / f"{example.value}.txt").write_text(example.text)


def _passages(text: str) -> list[str]:
    """Cuts a client's only file at line ends, so that part of it can be held out or dealt."""
    length = min(_PASSAGE_CHARACTERS, len(text) // _FEWEST_PASSAGES)
    length = max(length, math.ceil(len(text) / _MOST_PASSAGES))
    passages = []
    start = 0
    while start < len(text):
        line_end = text.find("\n", start + length, start + 2 * length + _LINE_CHARACTERS)
        end = line_end + 1 if line_end >= 0 else start + length + _LINE_CHARACTERS
        passages.append(text[start:end])
        start = end
    return passages
