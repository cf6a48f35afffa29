"""Reads a column's cells as numbers or as text, whatever the locale in which they were saved."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# The cells that stand for a missing value, in lower case, unless --missing_values is given.
MISSING = ("", "?", "-", ".", "na", "n/a", "#n/a", "nan", "null", "none")

# The patterns below are read by both Python and Arrow.
_DIGIT_SPACERS = " '\u2019\u00a0\u202f"  # Spaces and apostrophes, which may group thousands.
_MINUS_SIGN = "\u2212"
_SIGNS = f"-+{_MINUS_SIGN}"
_EXPONENT = r"([eE][-+]?\d+)?"
# Whatever looks like a number to a person, such as "$1,250.00", "(3)" or "12 %".
NUMBER = rf"^[{_SIGNS}($€£ ]*[.,]?\d[\d.,{_DIGIT_SPACERS}]*{_EXPONENT}[ %$€£)]*$"
# A number as a program writes it.
_PLAIN_NUMBER = rf"^[-+]?(\d+\.?\d*|\.\d+){_EXPONENT}$"


def _proof_of_decimal(mark: str, other: str) -> str:
    """Matches the numbers in which `mark` cannot be a thousands separator, or `other` must be."""
    grouped = rf"\d{{1,3}}([{other}{_DIGIT_SPACERS}]\d{{3}})+"
    by_whole_part = rf"({grouped}|\d{{4,}}|0?)[{mark}]\d+"  # 1,234.567 or 1234.567 or 0.567
    by_fraction = rf"\d+[{mark}](\d\d?|\d{{4,}})"  # 1.5 or 1.2345
    by_other_mark = rf"\d{{1,3}}([{other}]\d{{3}}){{2,}}"  # 1,234,567
    return rf"^[-+]?({by_whole_part}|{by_fraction}|{by_other_mark}){_EXPONENT}$"


# For each mark, the numbers which prove that it is the decimal mark.
PROVES_DECIMAL = {"comma": _proof_of_decimal(",", "."), "point": _proof_of_decimal(".", ",")}
# For each mark, the numbers in which it may as well separate thousands, such as 1.250.
AMBIGUOUS = {"comma": r"^[-+]?[1-9]\d{0,2},\d{3}$", "point": r"^[-+]?[1-9]\d{0,2}\.\d{3}$"}

_MAX_EXACT_INTEGER = 2**53  # float64 holds every whole number up to this.
# Rounding does no harm to numbers whose range spans over this many steps of float64.
_ENOUGH_STEPS = 4096


class BadCell(ValueError):
    """A cell cannot be used. `row` counts from 0 within the column that was given."""

    def __init__(self, row: int, problem: str, fix: str | None = None):
        super().__init__(problem)
        self.row = row
        self.fix = fix  # This replaces the caller's advice, which suits most bad cells.


def is_text(column: pa.Array) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def is_nested(column: pa.Array) -> bool:
    """Returns whether the cells are lists or structs."""
    return bool(pa.types.is_nested(column.type))


def matching(text: pa.Array, pattern: str) -> pa.Array:
    """Returns the cells in which a regular expression is found."""
    return text.filter(pc.match_substring_regex(text, pattern))


def any_match(text: pa.Array, pattern: str) -> bool:
    """Returns whether a regular expression is found in any cell."""
    return len(matching(text, pattern)) > 0


def as_text(column: pa.Array) -> pa.Array:
    """Returns the cells as they were written. A null becomes the empty text."""
    return column.cast(pa.string()).fill_null("")


def looks_missing(cell: str) -> bool:
    """Returns whether a cell is one of the usual markers of a missing value."""
    return cell.strip().lower() in MISSING


def trimmed(column: pa.Array) -> pa.Array:
    """Returns the cells as text with no spaces around it. A null becomes the empty text."""
    return pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null("")


def with_nulls(column: pa.Array, missing: Sequence[str] | None = None) -> pa.Array:
    """Returns the cells as trimmed text, with a null for each missing value.

    `missing` is --missing_values, which replaces MISSING.
    """
    text = trimmed(column)
    if missing is None:
        is_missing = pc.is_in(pc.utf8_lower(text), pa.array(MISSING))
    else:
        is_missing = pc.is_in(text, pa.array(["", *missing]))
    return pc.if_else(is_missing, None, text)


def ids(column: pa.Array) -> pa.Array:
    """Returns the cells as client ids, which are text even where they look numeric or missing."""
    text = trimmed(column)
    require_ids(text)
    return text


def require_ids(text: pa.Array) -> None:
    """Raises BadCell for the first empty cell."""
    first_empty = pc.index(text, "").as_py()
    if first_empty >= 0:
        raise BadCell(first_empty, "there is no client id. Fill it in, or remove the row")


def numeric_share(parts: list[pa.Array], missing: Sequence[str] | None = None) -> float:
    """Returns the fraction of a column's values that look like numbers. Missing ones do not count.

    The column may come in several parts.
    """
    # A nested column is refused later, when it is converted, where the message can name the fix.
    parts = [part for part in parts if not is_nested(part)]
    if all(map(_has_numeric_type, parts)):
        return 1.0
    try:
        text = pa.chunked_array([trimmed(part) for part in parts])
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return 0.0  # Bytes that are not text are also refused later.
    share = pc.mean(pc.match_substring_regex(with_nulls(text, missing), NUMBER)).as_py()
    if share is not None:
        return float(share)
    # Every cell looks missing. If they differ, they may be categories, such as "-" and ".".
    spellings = set(pc.unique(text).to_pylist()) - {""}
    return 0.0 if len(spellings) > 1 else 1.0


def proven_marks(text: pa.Array) -> list[str]:
    """Returns those of "comma" and "point" that some cell proves to be a decimal mark."""
    return [mark for mark, proof in PROVES_DECIMAL.items() if any_match(text, proof)]


def numbers(
    column: pa.Array, mark: str | None, forced: str | None, missing: Sequence[str] | None = None
) -> np.ndarray:
    """Returns the cells as float64, with NaN where a value is missing. Raises BadCell.

    `mark` is the decimal mark that the file suggests, which the column's own cells may overrule.
    `forced` is --decimal_mark, which nothing overrules, and `missing` is --missing_values.
    """
    values = _parse(column, forced or mark, forced, missing)
    if missing:  # The marker -999 also stands for -999.0.
        markers = [float(marker) for marker in missing if re.fullmatch(_PLAIN_NUMBER, marker)]
        values = np.where(np.isin(values, markers), np.nan, values)
    is_too_large = np.abs(values) > np.finfo(np.float32).max
    if is_too_large.any():
        row = int(is_too_large.argmax())
        raise BadCell(row, f"{values[row]} is too large a number")
    return values


def check_digits(column: pa.Array, values: np.ndarray) -> None:
    """Refuses whole numbers that differ only in digits which even float64 does not hold."""
    is_inexact = np.abs(values) >= _MAX_EXACT_INTEGER
    if not is_inexact.any():
        return
    inexact = values[is_inexact]
    step = np.spacing(np.abs(inexact).max())
    if step < np.ptp(inexact) / _ENOUGH_STEPS:
        return
    as_written = matching(trimmed(column).filter(is_inexact), r"^-?\d+$")
    if len(pc.unique(as_written)) > len(np.unique(inexact)):
        raise BadCell(
            int(is_inexact.argmax()),
            "the numbers differ only after their 15th digit, which would be lost",
            " Subtract the smallest from them all, or put the column in --ignore_columns.",
        )


def _parse(
    column: pa.Array, mark: str | None, forced: str | None, missing: Sequence[str] | None
) -> np.ndarray:
    """Tries the cheapest way first: a cast, a cast without the missing values, and a rewrite."""
    can_cast_text = mark != "comma"  # Arrow would take the 1.250 of such a file for 1.25.
    if can_cast_text or _has_numeric_type(column):
        values = _try_cast(column)
        if values is not None:
            return values
    text = with_nulls(column, missing)
    if can_cast_text:
        values = _try_cast(text)
        if values is not None:
            return values
    plain = _to_plain_numbers(text, mark, forced)
    values = _try_cast(plain)
    if values is None:
        is_valid = pc.match_substring_regex(plain, _PLAIN_NUMBER)
        row = pc.index(is_valid, False).as_py()
        raise BadCell(row, f"{text[row].as_py()[:40]!r} is not a plain number")
    return values


def _to_plain_numbers(text: pa.Array, mark: str | None, forced: str | None) -> pa.Array:
    """Rewrites numbers with a decimal point, an ASCII minus and no thousands separators."""
    text = pc.replace_substring(text, _MINUS_SIGN, "-")
    if not forced:
        mark = _mark_of_column(text, default=mark)
    thousands_mark = "." if mark == "comma" else ","
    separator = f"[{thousands_mark}{_DIGIT_SPACERS}]"
    is_grouped = pc.match_substring_regex(
        text, rf"^[-+]?[1-9]\d{{0,2}}({separator}\d{{3}})+([.,]\d*)?$"
    )
    if mark is None:
        is_ambiguous = pc.and_(is_grouped, pc.match_substring(text, ","))
        row = pc.index(is_ambiguous, True).as_py()
        if row >= 0:
            raise _ambiguous_cell(text, text[row].as_py())
    text = pc.if_else(is_grouped, pc.replace_substring_regex(text, separator, ""), text)
    if mark == "comma":
        text = pc.replace_substring(text, ",", ".")
    return text


def _mark_of_column(text: pa.Array, default: str | None) -> str | None:
    """Returns the decimal mark that the cells prove, or `default` unless they prove just one."""
    proven = proven_marks(text)
    if len(proven) == 1:
        return proven[0]
    if proven:  # The cells contradict each other, so nothing can settle an ambiguous one.
        ambiguous = matching(text, "|".join(AMBIGUOUS.values()))
        if len(ambiguous):
            raise _ambiguous_cell(text, ambiguous[0].as_py())
    return default


def _ambiguous_cell(text: pa.Array, cell: str) -> BadCell:
    problem = f"{cell} can be read two ways; set --decimal_mark to point or comma"
    return BadCell(pc.index(text, cell).as_py(), problem, fix="")


def _has_numeric_type(column: pa.Array) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return any(test(column.type) for test in tests)


def _try_cast(column: pa.Array) -> np.ndarray | None:
    try:
        return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
