"""A column of categories or class names: which cells are missing, and which spell one value.

Both are settled once the whole column has been seen, and whatever is guessed goes into a note.
"""

import collections
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fedsim.data.names import quoted
from fedsim.data.reader_interface import Build
from fedsim.data.tables import cells

# These are missing unless they look like the column's other values: NA beside EU, - beside +.
_MISSING_UNLESS_USUAL = ("na", "-", ".")
_MAX_CODE_LENGTH = 6  # In a short word of odd case, such as AaBb or mW, the case is the meaning.
# In these columns, letter case is a slip of typing, unlike in those of alleles, units or grades.
_CASELESS_COLUMNS = ({"m", "f"}, {"y", "n"}, {"t", "f"}, {"no", "ok"})
_MAX_NOTES = 10
_MAX_EXAMPLES = 3
_MISSING_INDEX = -1


class SettledCategories(NamedTuple):
    """A column's final categories."""

    names: list[str]  # They are in the order in which they first occur.
    index_of_code: np.ndarray  # For each code, its index in `names`, or -1 if it means missing.


class Categories:
    """Gives each spelling in a column a code, and later maps the codes to categories."""

    def __init__(self, name: str, build: Build, *, is_label: bool = False):
        self.name = name
        self._config = build.config
        self._is_label = is_label
        self.typed = False  # Whether the format has a null of its own, and pads no cell.
        self.codes: dict[str, int] = {}  # By spelling. They count from 0.
        self.guesses: list[str] = []  # What `settle` guessed, for `note_guesses`.
        self.as_written: dict[str, str] = {}  # The first spelling of each name that is not its own.

    def add(self, column: pa.Array, *, typed: bool) -> np.ndarray:
        """Returns the code of each cell in the next chunk."""
        self.typed = typed
        encoded = cells.as_text(column).dictionary_encode()
        spellings = encoded.dictionary.to_pylist()
        codes = [self.codes.setdefault(spelling, len(self.codes)) for spelling in spellings]
        return np.asarray(np.array(codes, np.int32)[encoded.indices.to_numpy()])

    def settle(self) -> SettledCategories:
        """Decides what each spelling stands for, once all chunks have been added."""
        missing = self._missing_spellings()
        spellings = [spelling for spelling in self.codes if spelling not in missing]
        if self._config.missing_values is None:
            self._explain_missing(missing, spellings)
        category_of = self._merge(spellings)
        names = list(dict.fromkeys(category_of[spelling] for spelling in spellings))
        index_of = {name: index for index, name in enumerate(names)}
        indices = [
            _MISSING_INDEX if spelling in missing else index_of[category_of[spelling]]
            for spelling in self.codes
        ]
        return SettledCategories(names, np.array(indices, np.int32))

    def _missing_spellings(self) -> set[str]:
        given = self._config.missing_values
        if given is not None:
            return {cell for cell in self.codes if not cell or _trim_unless_blank(cell) in given}
        # A format with a null of its own means every label, and every word beside that null.
        if self.typed and (self._is_label or "" in self.codes):
            return {""}
        return self._guess_missing_spellings()

    def _guess_missing_spellings(self) -> set[str]:
        """Returns the usual markers of a missing value that do not fit in with the other values."""
        markers = {cell for cell in self.codes if cells.looks_missing(cell)}
        others = [cell for cell in self.codes if cell not in markers]
        trimmed_others = [cell.strip() for cell in others]
        holds_characters = _most_have_length(others, 1)
        # Among the characters of a text, with its spaces and commas, a question mark is a value.
        holds_punctuation = holds_characters and any(
            len(cell) == 1 and cell != "?" and not cell.isalnum() for cell in self.codes
        )

        def is_value(marker: str) -> bool:
            word = marker.strip().lower()
            if not word:
                return holds_characters and len(marker) == 1
            if word == "?":
                return holds_punctuation
            if self._is_label or word == "none":
                return True
            return word in _MISSING_UNLESS_USUAL and _most_have_length(trimmed_others, len(word))

        return {marker for marker in markers if not is_value(marker)}

    def _explain_missing(self, missing: Collection[str], spellings: list[str]) -> None:
        choices = []
        markers = sorted(set(map(_trim_unless_blank, missing)) - {""})
        if markers:
            choices.append(f"{quoted(markers)} for missing")
        kept_markers = [cell for cell in spellings if cells.looks_missing(cell)]
        if kept_markers:
            choices.append(f"{quoted(kept_markers)} for real, not missing")
        if choices:
            self.guesses.append(
                f"fedsim takes {', and '.join(choices)}. To change that, list what is missing in "
                "--missing_values."
            )

    def _merge(self, spellings: list[str]) -> dict[str, str]:
        """Returns the category that each spelling stands for."""
        if self._config.spellings == "keep":
            return {spelling: spelling for spelling in spellings}
        lookalikes = _group_by(spellings, _normalise_case)
        normalise = self._choose_normaliser(lookalikes)
        merged = _group_by(spellings, lambda spelling: _without_point_zero(normalise(spelling)))
        category_of: dict[str, str] = {}
        for group in merged:
            category_of |= dict.fromkeys(group, normalise(group[0]))
            written = _normalise_spacing(group[0])
            if normalise is not str and written != category_of[group[0]]:
                self.as_written[category_of[group[0]]] = written
        if self._config.spellings is None:
            self._explain_merging(merged, lookalikes, category_of)
        return category_of

    def _choose_normaliser(self, lookalikes: list[list[str]]) -> Callable[[str], str]:
        """Returns the function that removes those differences which mean nothing in this column.

        `lookalikes` groups the spellings that differ only in letter case, spacing or Unicode form.
        """
        if self._config.spellings == "merge":
            return _normalise_case
        if self.typed and any(map(_has_spacing_variants, lookalikes)):
            return str  # A typed format pads no cell, so every difference is meant.
        if self._case_matters(lookalikes):
            return _normalise_spacing
        return _normalise_class_name if self._is_label else _normalise_case

    def _case_matters(self, lookalikes: list[list[str]]) -> bool:
        groups = [set(map(_normalise_spacing, group)) for group in lookalikes]
        case_variants = [word for group in groups if len(group) > 1 for word in group]
        if not case_variants:
            return False
        if {_normalise_case(group[0]) for group in lookalikes} in _CASELESS_COLUMNS:
            return False
        if len(groups) == 1:  # Merging would leave a column of one value.
            return True
        if all(len(word) <= 2 for group in groups for word in group):  # Such as AA, Aa and aa.
            return True
        if not self._is_label and any(len(word) == 1 for word in case_variants):
            return True
        return any(len(word) <= _MAX_CODE_LENGTH and _has_odd_case(word) for word in case_variants)

    def _explain_merging(
        self, merged: list[list[str]], lookalikes: list[list[str]], category_of: dict[str, str]
    ) -> None:
        joined = [group for group in merged if len(group) > 1]
        if joined:
            self.guesses.append(
                "values that differ only in letter case, spacing or form are merged: "
                f"{_examples(joined)}. --spellings=keep keeps them apart."
            )
        apart = [group for group in lookalikes if len({category_of[cell] for cell in group}) > 1]
        if apart:
            self.guesses.append(
                "values that differ only in letter case or spacing are kept apart: "
                f"{_examples(apart)}. --spellings=merge merges them."
            )


def matching_of(names: list[str], spellings: str | None) -> str:
    """Returns which differences were merged in a column of inputs, given its settled categories.

    Merging leaves none of the differences that it removes, so the names show it.
    """
    if spellings:
        return "exact" if spellings == "keep" else "case"
    if any(name != _normalise_spacing(name) for name in names):
        return "point_zero"
    return "spacing" if any(name != name.lower() for name in names) else "case"


def look_up(
    column: pa.Array, names: list[str], matching: str, missing: Collection[str] | None
) -> tuple[np.ndarray, list[str]]:
    """Returns each cell's index in `names` or else NaN, and the spellings that are new.

    `matching` is what `matching_of` returned, and `missing` is --missing_values.
    """
    normalise = {"spacing": _normalise_spacing, "case": _normalise_case}.get(matching, str)

    def key(spelling: str) -> str:
        return spelling if matching == "exact" else _without_point_zero(normalise(spelling))

    index_of = {key(name): index for index, name in enumerate(names)}
    encoded = cells.as_text(column).dictionary_encode()
    indices = np.full(len(encoded.dictionary), np.nan)
    unseen = []
    for code, spelling in enumerate(encoded.dictionary.to_pylist()):
        if not spelling or _trim_unless_blank(spelling) in (missing or ()):
            continue
        # A spreadsheet may have saved the category 2.0 with a decimal comma.
        keys = (key(spelling), key(re.sub(r"^(-?\d+),(\d\d?)$", r"\1.\2", spelling)))
        if known := [each for each in keys if each in index_of]:
            indices[code] = index_of[known[0]]
        elif missing is not None or not cells.looks_missing(spelling):
            unseen.append(spelling)
    return indices[encoded.indices.to_numpy()], unseen


def note_guesses(columns: Iterable[Categories], build: Build) -> None:
    """Notes what was guessed of these settled columns. Columns with the same guess share a note."""
    names_by_guess = collections.defaultdict(list)
    for column in columns:
        for guess in column.guesses:
            names_by_guess[guess].append(column.name)
    guesses = list(names_by_guess.items())
    for guess, names in guesses[:_MAX_NOTES]:
        build.notes.append(f"In {quoted(names)}, {guess}")
    other_names = list(dict.fromkeys(name for _, names in guesses[_MAX_NOTES:] for name in names))
    if other_names:
        build.notes.append(
            f"The like holds of {len(other_names):,} more columns: {quoted(other_names)}."
        )


def _trim_unless_blank(spelling: str) -> str:
    return spelling.strip() or spelling


def _normalise_spacing(spelling: str) -> str:
    """Returns one spelling for any spacing and Unicode form. A cell of nothing but spaces stays."""
    composed = unicodedata.normalize("NFC", spelling).replace("\u2019", "'")
    return " ".join(composed.split()) or spelling


def _normalise_case(spelling: str) -> str:
    return _normalise_spacing(spelling).lower()


def _normalise_class_name(spelling: str) -> str:
    """Lowers all but a single letter, since `a` and `A` are two classes of handwriting."""
    word = _normalise_spacing(spelling)
    return word if len(word) == 1 else word.lower()


def _without_point_zero(spelling: str) -> str:
    """Turns 1.0 into 1, since one client's file may have either where another's has the other."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", spelling)


def _has_spacing_variants(spellings: list[str]) -> bool:
    return len(set(map(_normalise_spacing, spellings))) < len(spellings)


def _has_odd_case(word: str) -> bool:
    return word not in (word.lower(), word.upper(), word.title(), word.capitalize())


def _most_have_length(spellings: list[str], length: int) -> bool:
    return sum(len(spelling) == length for spelling in spellings) > len(spellings) / 2


def _group_by(spellings: list[str], key: Callable[[str], str]) -> list[list[str]]:
    groups = collections.defaultdict(list)
    for spelling in spellings:
        groups[key(spelling)].append(spelling)
    return list(groups.values())


def _examples(groups: list[list[str]]) -> str:
    examples = [quoted(group) for group in groups[:_MAX_EXAMPLES]]
    if len(groups) > _MAX_EXAMPLES:
        examples.append(f"and {len(groups) - _MAX_EXAMPLES:,} more such")
    return "; ".join(examples)
