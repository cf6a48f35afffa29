"""Reads back a run's status, hyperparameters, results and clients' scores."""

import bisect
import bz2
import contextlib
import csv
import io
import itertools
import json
import math
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa

from fedsim.base.errors import InputError
from fedsim.base.options import options_of
from fedsim.data import limits
from fedsim.data.files import streams
from fedsim.training.config import RunConfig
from fedsim.training.outputs import results as results_file
from fedsim.training.outputs.status import Status

_FORMAT_VERSION = 1
_CHUNK_BYTES = 1 << 20
_BZ2_STREAM = re.compile(rb"BZh[1-9]1AY&SY")  # The ten bytes with which one begins.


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
    with streams.reading(path, "results", TypeError):
        content = _unpack(path)
        if b"round_num" not in content.partition(b"\n")[0]:
            raise ValueError("it has no column round_num")
        # Only an empty cell is missing: "nan" is a result.
        rows = pd.read_csv(
            io.BytesIO(content),
            index_col="round_num",
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
        # A report reads a thousand of these, so each step avoids copying the table.
        rows.index = rows.index.astype(int)
        if not (rows.index.is_unique and rows.index.is_monotonic_increasing):
            rows = rows[~rows.index.duplicated(keep="last")].sort_index()
        rows.columns = pd.Index([_unescape(name) for name in rows.columns.tolist()])
        # Once the text "nan" is a float, it cannot be told from an empty cell.
        losses = rows["eval/loss"].dropna() if "eval/loss" in rows else pd.Series()
        has_non_finite_loss = len(losses) > 0 and str(losses.iloc[-1]) in ("nan", "inf")
    for name, dtype in zip(rows.columns.tolist(), rows.dtypes.tolist(), strict=True):
        if dtype.kind == "O":
            rows[name] = _as_floats_or_text(rows[name])
    return rows, has_non_finite_loss


def _unpack(path: Path) -> bytes:
    """Each row is a bz2 stream. Arrow takes them all in one call, while other threads work."""
    content = bytearray()
    with pa.input_stream(path, compression="bz2") as file:
        while chunk := file.read(_CHUNK_BYTES):
            content += chunk
            limits.check_unpacked(path, path.stat().st_size, len(content))
    return bytes(content)


def read_client_scores(path: Path, rounds: Sequence[int]) -> pd.DataFrame:
    """Returns the rows of some rounds from the file of --record_clients."""
    with streams.reading(path, "clients' scores", KeyError):
        content = _unpack_rounds(path.read_bytes(), min(rounds), max(rounds))
        # An id is text, even if it is "007" or "NA".
        rows = pd.read_csv(
            io.BytesIO(content), dtype={"client": str}, keep_default_na=False, na_values=[""]
        )
        if not {"client", "split"} <= set(rows):
            raise ValueError("it lacks the column client or split")
        return rows[rows["round_num"].isin(rounds)]


def _unpack_rounds(packed: bytes, first: int, last: int) -> bytes:
    """Returns the header and at least these rounds, and unpacks little else.

    A run writes its header and each round's rows as bz2 streams of their own, in order.
    """
    starts = [match.start() for match in _BZ2_STREAM.finditer(packed)]
    header, *parts = [
        packed[start:end] for start, end in itertools.pairwise([0, *starts[1:], None])
    ]
    if bz2.decompress(header).count(b"\n") > 1:  # Another program has packed it anew.
        return bz2.decompress(packed)

    def round_of(part: bytes) -> int:
        return int(bz2.decompress(part).partition(b",")[0])

    start = bisect.bisect_left(parts, first, key=round_of)
    end = bisect.bisect_right(parts, last, key=round_of)
    return bz2.decompress(b"".join([header, *parts[start:end]]))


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
