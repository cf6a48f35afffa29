"""Reads back a run's status, hyperparameters and results."""

import csv
import json
import math
from pathlib import Path
from typing import Any

import pandas as pd

from fedsim.base.errors import InputError
from fedsim.base.options import options_of
from fedsim.data.files import streams
from fedsim.training.config import RunConfig
from fedsim.training.outputs import results as results_file

_FORMAT_VERSION = 1


class LaterFormatError(InputError):
    pass


def read_status(path: Path) -> tuple[str, str] | None:
    if not path.exists():
        return None
    with streams.reading(path, "a run's status", KeyError, TypeError):
        content = json.loads(streams.read_text(path))
        _check_version(path, content["format_version"])
        return str(content["status"]), str(content.get("message") or "")


def read_hparams(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    with (
        streams.reading(path, "hyperparameters", csv.Error),
        path.open(encoding="utf-8-sig", newline="") as file,
    ):
        lines = [list(map(_unguarded, line)) for line in csv.reader(file) if line]
        if any(len(line) != 2 for line in lines):
            raise ValueError("each row must be a name and a value, with a comma between")
    hparams = {name: _typed(name, text) for name, text in lines if name}
    _check_version(path, hparams.pop("format_version", _FORMAT_VERSION))
    return hparams


def no_results() -> pd.DataFrame:
    return pd.DataFrame(index=pd.Index([], dtype=int, name="round_num"))


def read_results(path: Path) -> tuple[pd.DataFrame, bool]:
    """Returns the rows, and whether the last test loss is a non-finite number."""
    if not path.exists():
        return no_results(), False
    with streams.reading(path, "results", TypeError), streams.open_bytes(path) as file:
        # Only an empty cell is missing: "nan" is a result.
        rows = pd.read_csv(
            file,
            float_precision="round_trip",
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
        if "round_num" not in rows:
            raise ValueError("it has no column round_num")
        rows = rows.astype({"round_num": int}).drop_duplicates("round_num", keep="last")
        rows = rows.set_index("round_num").sort_index().rename(columns=_unguarded)
        losses = [str(loss) for loss in rows.get("eval/loss", pd.Series()).dropna()[-1:]]
    for name in rows.select_dtypes(object):
        try:
            rows[name] = rows[name].astype(float)
        except ValueError:
            rows[name] = rows[name].map(lambda v: _unguarded(v) if isinstance(v, str) else v)
    return rows, losses in (["nan"], ["inf"])


def _check_version(path: Path, version: Any) -> None:
    if version != _FORMAT_VERSION:
        raise LaterFormatError(
            f"{path} has format {version}, not {_FORMAT_VERSION}. Upgrade fedsim."
        )


def _unguarded(text: str) -> str:
    """Undoes what keeps a spreadsheet from running the text."""
    return text[1:] if text and results_file.cell(text[1:]) == text else text


def _typed(name: str, text: str) -> Any:
    """The value that was written. Text that merely resembles a number, such as 007, stays text."""
    declared = options_of(RunConfig).get(name)
    if not text or (declared and declared.kind is str):
        return text or None
    for kind in (int, float):
        try:
            if str(value := kind(text)) == text and math.isfinite(value):
                return value
        except (ValueError, OverflowError):
            continue
    return {"True": True, "False": False}.get(text, text)
