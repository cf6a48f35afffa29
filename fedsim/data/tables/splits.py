"""From the values of --split_column to the split of each row."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from fedsim.base.errors import InputError
from fedsim.data.names import listed
from fedsim.data.reader_interface import Build

OPTIONS = ("split_column", "test_values", "validation_values")

WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
}


def of(values: Sequence[str], build: Build) -> np.ndarray:
    """Returns train, validation or test for each value of a whole column, and notes the choice."""
    splitter = Splitter(build, build.config.split_column or "")
    splits = splitter.assign(values)
    splitter.finish()
    return splits


class Splitter:
    """Does the same for a column that comes in parts."""

    def __init__(self, build: Build, column: str):
        self._build = build
        self._column = column
        self._flagged = {
            **{_spelling(value): "validation" for value in build.config.validation_values},
            **{_spelling(value): "test" for value in build.config.test_values},
        }
        self._seen: dict[str, str] = {}

    def assign(self, values: Sequence[str]) -> np.ndarray:
        encoded = pa.array(values, pa.string()).fill_null("").dictionary_encode()
        distinct = [value.strip() for value in encoded.dictionary.to_pylist()]
        for value in distinct:
            if value not in self._seen:
                self._seen[value] = self._split(value, distinct)
        splits = np.array([self._seen[value] for value in distinct], str)
        return np.asarray(splits[encoded.indices.to_numpy()])

    def finish(self) -> None:
        found = set(map(_spelling, self._seen))
        for value, split in self._flagged.items():
            if value not in found:
                raise InputError(
                    f'--{split}_values: no row has "{value}" in the column "{self._column}". '
                    f"Its values are: {listed(sorted(self._seen))}."
                )
        taken = []
        for split in ("train", "validation", "test"):
            if values := sorted(value for value in self._seen if self._seen[value] == split):
                taken.append(f"{listed(values)} for {split}")
        self._build.notes.append(
            f'The column "{self._column}" gives the splits: {"; ".join(taken)}.'
        )

    def _split(self, value: str, beside: list[str]) -> str:
        if not value:
            raise InputError(f'A row has no split in the column "{self._column}". Fill it in.')
        if split := self._flagged.get(_spelling(value)) or WORDS.get(_spelling(value)):
            return split
        if self._flagged:
            return "train"
        raise InputError(
            f'The column "{self._column}" has the value "{value[:40]}", which is not train, '
            "validation or test. Name the values to hold out in --test_values, and any in "
            f"--validation_values; the rest train. Its values include: {listed(sorted(beside))}."
        )


def _spelling(value: str) -> str:
    """pandas saves the fold 3 as 3.0 once the column has had a gap."""
    value = value.strip().lower()
    whole = value.removesuffix(".0")
    return whole if whole.lstrip("-").isdigit() else value
