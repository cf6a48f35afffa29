"""Turns the values of --split_column into the split of each row."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from fedsim.base.errors import InputError
from fedsim.data.names import listed
from fedsim.data.reader_interface import Build

OPTIONS = ("split_column", "test_values", "validation_values")

SPLITS = ("train", "validation", "test")
SPLIT_BY_WORD = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "dev": "validation",
    "test": "test",
    "testing": "test",
}


class Splitter:
    """Assigns splits by the column named `column`, whose values may come in several parts."""

    def __init__(self, build: Build, column: str):
        self._build = build
        self._column = column
        self._held_out = {
            **{_normalised(value): "validation" for value in build.config.validation_values},
            **{_normalised(value): "test" for value in build.config.test_values},
        }
        self._split_of: dict[str, str] = {}  # For each value that has been seen.

    def assign(self, values: Sequence[str]) -> np.ndarray:
        """Returns "train", "validation" or "test" for each value."""
        encoded = pa.array(values, pa.string()).fill_null("").dictionary_encode()
        distinct = [value.strip() for value in encoded.dictionary.to_pylist()]
        for value in distinct:
            if value not in self._split_of:
                self._split_of[value] = self._choose_split(value, distinct)
        splits = np.array([self._split_of[value] for value in distinct], str)
        return np.asarray(splits[encoded.indices.to_numpy()])

    def finish(self) -> None:
        """Refuses a held-out value that no row had, and notes which values went to which split."""
        seen = set(map(_normalised, self._split_of))
        for value, split in self._held_out.items():
            if value not in seen:
                raise InputError(
                    f'--{split}_values: no row has "{value}" in the column "{self._column}". '
                    f"Its values are: {listed(sorted(self._split_of))}."
                )
        descriptions = []
        for split in SPLITS:
            values = sorted(value for value, chosen in self._split_of.items() if chosen == split)
            if values:
                descriptions.append(f"{listed(values)} for {split}")
        self._build.notes.append(
            f'The column "{self._column}" gives the splits: {"; ".join(descriptions)}.'
        )

    def _choose_split(self, value: str, all_values: list[str]) -> str:
        if not value:
            raise InputError(f'A row has no split in the column "{self._column}". Fill it in.')
        word = _normalised(value)
        if word in self._held_out:
            return self._held_out[word]
        if word in SPLIT_BY_WORD:
            return SPLIT_BY_WORD[word]
        if self._held_out:
            return "train"
        raise InputError(
            f'The column "{self._column}" has the value "{value[:40]}", which is not train, '
            "validation or test. Name the values to hold out in --test_values, and any in "
            "--validation_values; the rest train. Its values include: "
            f"{listed(sorted(all_values))}."
        )


def _normalised(value: str) -> str:
    value = value.strip().lower()
    # pandas saves the fold 3 as 3.0 once the column has had a missing value.
    whole = value.removesuffix(".0")
    return whole if whole.lstrip("-").isdigit() else value
