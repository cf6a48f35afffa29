"""Reads back a run's status, hyperparameters and results."""

import contextlib
import csv
import json
import math
from pathlib import Path

import pandas as pd

from fedsim.base.errors import InputError
from fedsim.base.options import options_of
from fedsim.data.files import streams
from fedsim.training.config import RunConfig
from fedsim.training.outputs import results as results_file
from fedsim.training.outputs.status import Status

_FORMAT_VERSION = 1


HparamValue = bool | int | float | str | None


class LaterFormatError(InputError):
    """A later release of fedsim wrote the file, which is therefore not damaged."""


def read_status(path: Path) -> Status | None:
    """Returns what a status file says, or None if there is no file. A damaged one is refused."""
    if not path.exists():
        return None
    with streams.reading(path, "a run's status", KeyError, TypeError):
        content = json.loads(streams.read_text(path))
        _check_version(path, content["format_version"])
        return Status(str(content["status"]), str(content.get("message") or ""))


def read_hparams(path: Path) -> dict[str, HparamValue]:
    """Returns the hyperparameters with the types that they had, or none if there is no file."""
    if not path.exists():
        return {}
    with (
        streams.reading(path, "hyperparameters", csv.Error),
        path.open(encoding="utf-8-sig", newline="") as file,
    ):
        lines = [[_unescape(text) for text in line] for line in csv.reader(file) if line]
        if any(len(line) != 2 for line in lines):
            raise ValueError("each row must be a name and a value, with a comma between")
    hparams = {name: _parse_hparam(name, text) for name, text in lines if name}
    _check_version(path, hparams.pop("format_version", _FORMAT_VERSION))
    return hparams


def no_results() -> pd.DataFrame:
    """Returns the results of a run that has recorded no round."""
    return pd.DataFrame(index=pd.Index([], dtype=int, name="round_num"))


def read_results(path: Path) -> tuple[pd.DataFrame, bool]:
    """Returns the rows, indexed by round, and whether the last test loss is NaN or infinite."""
    if not path.exists():
        return no_results(), False
    with streams.reading(path, "results", TypeError), streams.open_bytes(path) as file:
        # Only an empty cell is missing: "nan" is a result.
        rows = pd.read_csv(
            file,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
        if "round_num" not in rows:
            raise ValueError("it has no column round_num")
        rows = rows.astype({"round_num": int}).drop_duplicates("round_num", keep="last")
        rows = rows.set_index("round_num").sort_index().rename(columns=_unescape)
        # Once the text "nan" is a float, it cannot be told from an empty cell.
        losses = rows.get("eval/loss", pd.Series()).dropna()
        has_non_finite_loss = len(losses) > 0 and str(losses.iloc[-1]) in ("nan", "inf")
    for name in rows.select_dtypes(object):
        rows[name] = _as_floats_or_text(rows[name])
    return rows, has_non_finite_loss


def _as_floats_or_text(column: pd.Series) -> pd.Series:
    try:
        return column.astype(float)
    except ValueError:
        return column.map(lambda value: _unescape(value) if isinstance(value, str) else value)


def _check_version(path: Path, version: object) -> None:
    if version != _FORMAT_VERSION:
        raise LaterFormatError(
            f"{path} has format {version}, not {_FORMAT_VERSION}. Upgrade fedsim."
        )


def _unescape(text: str) -> str:
    """Removes the leading quote that keeps a spreadsheet from running the text as a formula."""
    without_first = text[1:]
    if text and results_file.cell(without_first) == text:
        return without_first
    return text


def _parse_hparam(name: str, text: str) -> HparamValue:
    """Returns the value that was written. Text that only resembles a number, as 007 does, stays."""
    if not text:
        return None
    declared = options_of(RunConfig).get(name)
    if declared and declared.kind is str:
        return text
    for kind in (int, float):
        with contextlib.suppress(ValueError, OverflowError):
            number = kind(text)
            if str(number) == text and math.isfinite(number):
                return number
    return {"True": True, "False": False}.get(text, text)
