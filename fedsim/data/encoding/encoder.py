"""From raw examples to a model's `x`, by a corpus's description alone."""

import math
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fedsim.base.errors import InputError
from fedsim.base.task import Task
from fedsim.data import names, reconstruction, scaling
from fedsim.data.config import ReadConfig
from fedsim.data.encoding import new_arrays, new_files, new_images, new_tables
from fedsim.data.encoding.description import VERSION, Description
from fedsim.data.files import streams
from fedsim.data.layout import text_files
from fedsim.data.reader_interface import Build, Input
from fedsim.data.subwords import SubwordEncoder
from fedsim.data.words import WordEncoder
from fedsim.hub.tokenizer import Tokenizer

# These said how the training files were laid out. New files show it, or `encode` is told.
_LAYOUT_OPTIONS = ("header", "column_names")
_VALUES_A_PART = 1 << 22


class Encoded(NamedTuple):
    """New examples, as a model gets them."""

    x: np.ndarray  # A row for each example, in the data's order, of the task's shape and dtype.
    notes: list[str]  # What was inferred, filled in or unseen, to show to the user.
    files: list[str]  # If the examples are image files, the path of each.


class Encoder:
    """Makes `x` of new examples, bit for bit as it was made of the corpus's own."""

    def __init__(self, description: Description, tokenizer: Tokenizer | None = None):
        """`tokenizer` is that of the base model, if a pretrained one reads the texts."""
        if description["version"] > VERSION:
            raise InputError(
                "This model's inputs were described by a later fedsim. Upgrade fedsim."
            )
        if description["form"] == "language":
            raise InputError("A language model has no label to predict. Use `fedsim sample`.")
        self._description = description
        self.task = Task.from_json(description["task"])
        self._words: WordEncoder | SubwordEncoder | None = None
        if tokenizer:
            self._words = SubwordEncoder(tokenizer, self.task.input_shape[0])
        elif description["words"]:
            self._words = WordEncoder.from_json(description["words"])
        self._scaling = None
        if description["scaling"]:
            columns = description["inputs"] if description["form"] == "columns" else []
            self._scaling = scaling.Encoder.from_json(
                description["scaling"], columns, description["dtype"]
            )

    def encode(
        self, data: object, *, header: str | None = None, decimal_mark: str | None = None
    ) -> Encoded:
        """Encodes a path, a DataFrame, arrays, a list of rows, of texts or of image files.

        Only the inputs are read: labels and other columns may be there or not, and a pair (x, y)
        stands for its x. `header` and `decimal_mark` are as the flags, for these files.
        """
        notes: list[str] = []
        parts = list(self.parts(data, notes, header=header, decimal_mark=decimal_mark))
        files = [file for part in parts for file in part.files]
        return Encoded(np.concatenate([part.x for part in parts]), notes, files)

    def parts(
        self,
        data: object,
        notes: list[str],
        *,
        header: str | None = None,
        decimal_mark: str | None = None,
    ) -> Iterator[Encoded]:
        """Yields what `encode` returns, a part at a time. After the last, it adds to `notes`."""
        options = self._description["options"]
        options = {name: value for name, value in options.items() if name not in _LAYOUT_OPTIONS}
        options |= {"header": header, "decimal_mark": decimal_mark or options.get("decimal_mark")}
        if isinstance(data, tuple) and len(data) in (2, 3) and not np.isscalar(data[0]):
            data = data[0]
        files: list[str] = []
        size = max(1, _VALUES_A_PART // math.prod(self.task.input_shape))
        num_done = 0
        with new_files.opened(data, ReadConfig(**options)) as build:
            for read in self._read(data, build, files):
                for start in range(0, len(read), size):
                    x = self._finish(read[start : start + size])
                    yield Encoded(x, notes, files[num_done : num_done + len(x)])
                    num_done += len(x)
        if not num_done:
            raise InputError(f"There are no examples in {build.roots[0].given}.")
        notes += build.notes

    def _read(self, data: object, build: Build, files: list[str]) -> Iterator[np.ndarray]:
        """Yields the examples before any scaling. It adds any image files to `files`."""
        description = self._description
        root = build.roots[0]
        [name, *_] = description["inputs"]
        rows = new_tables.cursors(data, description, build)
        if self._words:
            lines = self._lines(data, build)
            texts: Iterable[list[str]] = [lines] if lines else new_tables.texts(rows, name)
            yield from map(self._words, texts)
        elif description["form"] == "columns":
            yield from new_tables.values(rows, description, build)
        elif description["dtype"] == "uint8" and (paths := self._image_files(data, build)):
            files += [str(path).replace(str(root.path), str(root.given), 1) for path in paths]
            pixels = new_images.of_files(paths, self.task.input_shape, build)
            yield new_arrays.conformed([pixels], description, root.given)
        elif description["form"] == "images" and not isinstance(data, np.ndarray):
            yield new_images.of_column(rows, name, self.task.input_shape, build)
        else:
            yield new_arrays.read(data, description, build)

    def _finish(self, x: np.ndarray) -> np.ndarray:
        if self._scaling:
            x = self._scaling(x)
        if reconstruct := self._description["reconstruct"]:
            x = reconstruction.inputs(x, inverted=reconstruct == "inverted")
        return x

    def _image_files(self, data: object, build: Build) -> list[Path]:
        """Returns the image files that are the examples, or none if a table or LEAF names them."""
        paths = new_images.files_in(data, build)
        if len(self.task.input_shape) < 2:
            return []
        naming = ("csv", "parquet", "jsonl") if self._description["form"] == "images" else ("leaf",)
        formats = (new_files.format_of(Input.of(file)) for file in build.roots[0].files)
        return [] if paths and any(each in naming for each in formats) else paths

    def _lines(self, data: object, build: Build) -> list[str]:
        """Returns the lines of a plain file that holds a text on each, and is no table."""
        file = new_files.lone_file(build) if isinstance(data, str | os.PathLike) else None
        if file is None or not text_files.is_plain(file.path):
            return []
        with streams.reading(file.path, "text"):
            lines = [line for line in streams.read_text(file.path).split("\n") if line.strip()]
        table = self._description["table"]
        separator = (table and table["separator"]) or "\t"
        if not lines or all(separator in line for line in lines):
            return []
        first_cells = map(names.fold, re.split("[,;|]", lines[0]))
        has_header = names.fold(self._description["inputs"][0]) in first_cells
        if has_header or any("\t" in line for line in lines):
            return []
        build.note(f"Each line of {file.path.name} is read as a text, unless it is blank.")
        return lines
