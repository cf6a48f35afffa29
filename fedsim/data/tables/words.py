"""A column of categories or class names: which cells are missing, and which are one word.

Both are settled once the whole column has been seen, and whatever is guessed goes into a note.
"""

import collections
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fedsim.data.names import quoted
from fedsim.data.reader_interface import Build
from fedsim.data.tables import cells

# These are missing unless they look like the column's other values: NA beside EU, - beside +.
_DOUBTFUL = ("na", "-", ".")
_LONGEST_CODE = 6  # In a short word of odd case, such as AaBb or mW, the case is the meaning.
# Short words whose case is a slip of typing, unlike that of alleles, units or grades.
_CASELESS = ({"m", "f"}, {"y", "n"}, {"t", "f"}, {"no", "ok"})
_MOST_NOTES = 10


class Settled(NamedTuple):
    words: list[str]  # In the order in which they first occur.
    places: np.ndarray  # For each code that `add` gave, its place in `words`, or -1 if missing.


class Words:
    def __init__(self, name: str, build: Build, *, is_label: bool = False):
        self.name = name
        self._build = build
        self._is_label = is_label
        self.typed = False  # Whether the format has a null of its own, and pads no cell.
        self.codes: dict[str, int] = {}  # Of each spelling.
        self.remarks: list[str] = []  # What `settle` guessed, for `note`.

    def add(self, column: Any, *, typed: bool) -> np.ndarray:
        """Returns a code for each cell."""
        self.typed = typed
        encoded = column.cast(pa.string()).fill_null("").dictionary_encode()
        spellings = encoded.dictionary.to_pylist()
        codes = [self.codes.setdefault(spelling, len(self.codes)) for spelling in spellings]
        return np.asarray(np.array(codes, np.int32)[encoded.indices.to_numpy()])

    def settle(self) -> Settled:
        gaps = self._gaps()
        values = [spelling for spelling in self.codes if spelling not in gaps]
        self._note_gaps(gaps, values)
        word_of = self._words(values)
        words = list(dict.fromkeys(word_of.values()))
        place_of = {word: place for place, word in enumerate(words)}
        places = [-1 if cell in gaps else place_of[word_of[cell]] for cell in self.codes]
        return Settled(words, np.array(places, np.int32))

    def _gaps(self) -> set[str]:
        given = self._build.config.missing_values
        if given is not None:
            return {cell for cell in self.codes if not cell or (cell.strip() or cell) in given}
        # A format with a null of its own means every label, and every word beside that null.
        if self.typed and (self._is_label or "" in self.codes):
            return {""}
        marked = {cell for cell in self.codes if cell.strip().lower() in cells.MISSING}
        others = [cell for cell in self.codes if cell not in marked]
        usual = [len(cell.strip()) for cell in others]
        of_characters = _mostly([len(cell) for cell in others], 1)
        # A question mark is no gap among the characters of a text, such as spaces and commas.
        of_text = of_characters and any(
            len(cell) == 1 and cell != "?" and not cell.isalnum() for cell in self.codes
        )

        def is_gap(cell: str) -> bool:
            word = cell.strip().lower()
            if not word:
                return not (len(cell) == 1 and of_characters)
            if word == "?":
                return not of_text
            if self._is_label or word == "none":
                return False
            return not (word in _DOUBTFUL and _mostly(usual, len(word)))

        return set(filter(is_gap, marked))

    def _note_gaps(self, gaps: Collection[str], values: list[str]) -> None:
        taken = []
        if missing := sorted({cell.strip() or cell for cell in gaps} - {""}):
            taken.append(f"{quoted(missing)} for missing")
        if kept := [cell for cell in values if cell.strip().lower() in cells.MISSING]:
            taken.append(f"{quoted(kept)} for real, not missing")
        if taken and self._build.config.missing_values is None:
            self.remarks.append(
                f"fedsim takes {', and '.join(taken)}. To change that, list what is missing in "
                "--missing_values."
            )

    def _words(self, values: list[str]) -> dict[str, str]:
        """Returns the word that each spelling stands for."""
        choice = self._build.config.spellings
        if choice == "keep":
            return {value: value for value in values}
        alike = _groups(values, _lowered)
        spell: Callable[[str], str] = _class_name if self._is_label else _lowered
        if choice == "merge":
            spell = _lowered
        elif self.typed and any(len(_groups(group, _spaced)) < len(group) for group in alike):
            spell = str
        elif self._case_matters(alike):
            spell = _spaced
        word_of: dict[str, str] = {}
        # One client's file may have the code 1 where another's has 1.0.
        same = _groups(values, lambda value: re.sub(r"^(-?\d+)\.0$", r"\1", spell(value)))
        for group in same:
            word_of |= dict.fromkeys(group, spell(group[0]))
        if choice is None:
            self._note_spellings(same, alike, word_of)
        return {value: word_of[value] for value in values}

    def _case_matters(self, alike: list[list[str]]) -> bool:
        rivals = [{_spaced(value) for value in group} for group in alike]
        words = [word for group in rivals if len(group) > 1 for word in group]
        if not words:
            return False
        if {_lowered(group[0]) for group in alike} in _CASELESS:
            return False
        if len(alike) == 1 or all(len(word) <= 2 for group in rivals for word in group):
            return True
        if not self._is_label and any(len(word) == 1 for word in words):
            return True
        return any(len(word) <= _LONGEST_CODE and _has_odd_case(word) for word in words)

    def _note_spellings(
        self, same: list[list[str]], alike: list[list[str]], word_of: dict[str, str]
    ) -> None:
        if merged := [group for group in same if len(group) > 1]:
            self.remarks.append(
                "values that differ only in letter case, spacing or form are merged: "
                f"{_examples(merged)}. --spellings=keep keeps them apart."
            )
        if apart := [group for group in alike if len({word_of[value] for value in group}) > 1]:
            self.remarks.append(
                "values that differ only in letter case or spacing are kept apart: "
                f"{_examples(apart)}. --spellings=merge merges them."
            )


def note(columns: Iterable[Words], build: Build) -> None:
    """Notes what was guessed of these settled columns, once for all of which it holds."""
    names_by_remark = collections.defaultdict(list)
    for column in columns:
        for remark in column.remarks:
            names_by_remark[remark].append(column.name)
    remarks = list(names_by_remark.items())
    build.notes += [f"In {quoted(names)}, {remark}" for remark, names in remarks[:_MOST_NOTES]]
    if rest := list(dict.fromkeys(name for _, names in remarks[_MOST_NOTES:] for name in names)):
        build.notes.append(f"The like holds of {len(rest):,} more columns: {quoted(rest)}.")


def _spaced(value: str) -> str:
    """One spelling for any spacing and Unicode form. A value of nothing but spaces stays."""
    return " ".join(unicodedata.normalize("NFC", value).replace("\u2019", "'").split()) or value


def _lowered(value: str) -> str:
    return _spaced(value).lower()


def _class_name(value: str) -> str:
    """A letter keeps its case, since `a` and `A` are two classes of handwriting."""
    word = _spaced(value)
    return word if len(word) == 1 else word.lower()


def _has_odd_case(word: str) -> bool:
    return word not in (word.lower(), word.upper(), word.title(), word.capitalize())


def _mostly(lengths: list[int], length: int) -> bool:
    return lengths.count(length) > len(lengths) / 2


def _groups(values: list[str], key: Callable[[str], str]) -> list[list[str]]:
    groups = collections.defaultdict(list)
    for value in values:
        groups[key(value)].append(value)
    return list(groups.values())


def _examples(groups: list[list[str]]) -> str:
    more = f"; and {len(groups) - 3:,} more such" if len(groups) > 3 else ""
    return "; ".join(map(quoted, groups[:3])) + more
