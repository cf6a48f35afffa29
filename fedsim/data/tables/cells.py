"""A column's cells as numbers or as words, however the sheet's locale wrote them."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING = ("", "?", "-", ".", "na", "n/a", "#n/a", "nan", "null", "none")

# Python and Arrow both read these patterns.
_SPACES = " '\u2019\u00a0\u202f"
_SIGNS = "-+\u2212"
NUMBER = rf"^[{_SIGNS}($€£ ]*[.,]?\d[\d.,{_SPACES}]*([eE][-+]?\d+)?[ %$€£)]*$"
_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def _only_decimal(mark: str, other: str) -> str:
    """Matches the numbers in which `mark` cannot be a thousands separator, or `other` must be."""
    whole = rf"(\d{{1,3}}([{other}{_SPACES}]\d{{3}})+|\d{{4,}}|0?)"
    return (
        rf"^[-+]?({whole}[{mark}]\d+|\d+[{mark}](\d\d?|\d{{4,}})|\d{{1,3}}([{other}]\d{{3}}){{2,}})"
        r"([eE][-+]?\d+)?$"
    )


DECIMAL = {"comma": _only_decimal(",", "."), "point": _only_decimal(".", ",")}
# The numbers in which a mark may be either.
EITHER = {"comma": r"^[-+]?[1-9]\d{0,2},\d{3}$", "point": r"^[-+]?[1-9]\d{0,2}\.\d{3}$"}

_EXACT = 2**53  # float64 holds every whole number up to this.


class BadCell(ValueError):
    def __init__(self, row: int, problem: str, fix: str | None = None):
        super().__init__(problem)
        self.row = row
        self.fix = fix  # In place of the advice that suits most bad cells.


def is_text(cells: Any) -> bool:
    return bool(pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type))


def is_nested(cells: Any) -> bool:
    return bool(pa.types.is_nested(cells.type))


def matching(text: Any, pattern: str) -> Any:
    return text.filter(pc.match_substring_regex(text, pattern))


def words(cells: Any) -> Any:
    return pc.utf8_trim_whitespace(cells.cast(pa.string())).fill_null("")


def present(cells: Any, missing: Sequence[str] | None = None) -> Any:
    """The cells as trimmed text, null where a number is missing. `missing` is --missing_values."""
    text = words(cells)
    if missing is None:
        return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(MISSING)), None, text)
    return pc.if_else(pc.is_in(text, pa.array(["", *missing])), None, text)


def ids(cells: Any) -> Any:
    """The cells as client ids, which are text even where they look like numbers or gaps."""
    text = words(cells)
    require_ids(text)
    return text


def require_ids(text: Any) -> None:
    if (row := pc.index(text, "").as_py()) >= 0:
        raise BadCell(row, "there is no client id. Fill it in, or remove the row")


def numeric_share(columns: list[Any], missing: Sequence[str] | None = None) -> float:
    """How many of the values that are present look like numbers."""
    # A nested column is refused when it is converted, which can name the fix.
    columns = [cells for cells in columns if not is_nested(cells)]
    if all(map(_typed, columns)):
        return 1.0
    try:
        text = pa.chunked_array([words(cells) for cells in columns])
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # So are bytes that are no text.
        return 0.0
    share = pc.mean(pc.match_substring_regex(present(text, missing), NUMBER)).as_py()
    if share is None:  # Nothing but gaps, unless they differ, as the categories "-" and "." do.
        return float(len(set(pc.unique(text).to_pylist()) - {""}) < 2)
    return float(share)


def marks_shown(text: Any) -> list[str]:
    """The marks that some cell shows to be decimal."""
    return [mark for mark, only in DECIMAL.items() if len(matching(text, only))]


def two_ways(text: Any, cell: str) -> BadCell:
    problem = f"{cell} can be read two ways; set --decimal_mark to point or comma"
    return BadCell(pc.index(text, cell).as_py(), problem, fix="")


def numbers(
    cells: Any, mark: str | None, forced: str | None, missing: Sequence[str] | None = None
) -> np.ndarray:
    """Returns float64, NaN where missing. `mark` is the decimal mark that the file suggests."""
    mark = forced or mark
    values = _cast(cells) if _typed(cells) or mark != "comma" else None
    if values is None:
        cells = present(cells, missing)
        values = _cast(cells) if mark != "comma" else None
    if values is None:
        plain = _plain(cells, mark, forced)
        if (values := _cast(plain)) is None:
            valid = pc.match_substring_regex(plain, _PLAIN)
            row = pc.index(valid, False).as_py()
            raise BadCell(row, f"{cells[row].as_py()[:40]!r} is not a plain number")
    if missing:  # -999 also stands for -999.0.
        markers = [float(marker) for marker in missing if re.fullmatch(_PLAIN, marker)]
        values = np.where(np.isin(values, markers), np.nan, values)
    if (huge := np.abs(values) > np.finfo(np.float32).max).any():
        raise BadCell(int(huge.argmax()), f"{values[huge.argmax()]} is too large a number")
    return values


def check_digits(cells: Any, values: np.ndarray) -> None:
    """Refuses whole numbers that differ only in digits which even float64 does not hold."""
    large = np.abs(values) >= _EXACT
    if not large.any() or np.spacing(np.abs(values[large]).max()) < np.ptp(values[large]) / 4096:
        return
    digits = matching(words(cells).filter(large), r"^-?\d+$")
    if len(pc.unique(digits)) > len(np.unique(values[large])):
        raise BadCell(
            int(large.argmax()),
            "the numbers differ only after their 15th digit, which would be lost",
            " Subtract the smallest from them all, or put the column in --ignore_columns.",
        )


def _plain(text: Any, mark: str | None, forced: str | None) -> Any:
    text = pc.replace_substring(text, "\u2212", "-")
    shown = marks_shown(text)
    if len(shown) == 2 and not forced and len(either := matching(text, "|".join(EITHER.values()))):
        raise two_ways(text, either[0].as_py())
    mark = forced or (shown[0] if len(shown) == 1 else mark)
    separators = f"[{'.' if mark == 'comma' else ','}{_SPACES}]"
    grouped = pc.match_substring_regex(
        text, rf"^[-+]?[1-9]\d{{0,2}}({separators}\d{{3}})+([.,]\d*)?$"
    )
    unsure = pc.index(pc.and_(grouped, pc.match_substring(text, ",")), True).as_py()
    if mark is None and unsure >= 0:
        raise two_ways(text, text[unsure].as_py())
    text = pc.if_else(grouped, pc.replace_substring_regex(text, separators, ""), text)
    return pc.replace_substring(text, ",", ".") if mark == "comma" else text


def _typed(cells: Any) -> bool:
    kind = cells.type
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def _cast(cells: Any) -> np.ndarray | None:
    try:
        return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
