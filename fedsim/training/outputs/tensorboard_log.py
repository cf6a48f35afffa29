"""A run's TensorBoard event file: scalars, and hyperparameters and status for the HParams tab."""

import io
import struct
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import api_pb2, metadata, summary_v2
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from tensorboard.summary.writer.record_writer import RecordWriter

from fedsim.base import files
from fedsim.training.outputs.output import Output
from fedsim.training.rows import Row
from fedsim.training.run_state import RunState

# An open TensorBoard keeps the first status that it reads of a run, so none says "running".
STARTED = "started"
ENDINGS = {
    "done": api_pb2.STATUS_SUCCESS,
    "diverged": api_pb2.STATUS_FAILURE,
    "crashed": api_pb2.STATUS_FAILURE,
    "pruned": api_pb2.STATUS_FAILURE,
}

_FILE_VERSION = "brain.Event:2"
_HEAD_RECORDS = 2  # Those that `start_file` writes before the opening event.


class EventFile(NamedTuple):
    """The content of a file that `start_file` began."""

    opening: HParamsPluginData
    rest: bytes


class TensorBoardLog(Output):
    """Starts a file that holds `rows`, in place of any earlier ones in the folder."""

    def __init__(self, folder: Path, hparams: Mapping[str, object], rows: Sequence[Row]):
        summary = summary_v2.hparams_pb({"status": STARTED, **hparams}, trial_id=folder.name)
        opening = Event(summary=Summary.FromString(summary.SerializeToString()))
        self._path = start_file(folder, opening, _records(*map(_scalars, rows)))

    def record(self, state: RunState) -> None:
        with files.writing(self._path), self._path.open("ab") as file:
            file.write(_records(_scalars(state.row)))


def add_ending(folder: Path, status: str) -> None:
    """Adds a run's ending, both to the tab's filter and as a column."""
    if not (content := read_file(folder)):
        return
    start = content.opening
    start.session_start_info.hparams["status"].string_value = status
    ending = HParamsPluginData(
        session_end_info={"status": ENDINGS[status], "end_time_secs": time.time()}
    )
    opening = hparams_event(
        {metadata.SESSION_START_INFO_TAG: start, metadata.SESSION_END_INFO_TAG: ending}
    )
    start_file(folder, opening, content.rest)


def append(folder: Path, row: Row) -> None:
    """Adds one step's scalars to a folder that is no run's, as a file of their own."""
    stamp = time.time_ns()
    with files.writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / f".draft.{stamp}"
        draft.write_bytes(_records(Event(file_version=_FILE_VERSION), _scalars(row)))
        draft.replace(folder / f"events.out.tfevents.{stamp}.scores")


def hparams_event(by_tag: Mapping[str, HParamsPluginData]) -> Event:
    """Returns an event that holds data for the HParams tab."""
    values = [
        Summary.Value(
            tag=tag, metadata=metadata.create_summary_metadata(data), tensor=metadata.NULL_TENSOR
        )
        for tag, data in by_tag.items()
    ]
    return Event(summary=Summary(value=values))


def event_files(folder: Path) -> list[Path]:
    """Returns the files that `start_file` has written in the folder, oldest first."""
    return sorted(folder.glob("events.out.tfevents.*.fedsim"))


def start_file(folder: Path, opening: Event, rest: bytes = b"") -> Path:
    """Replaces the folder's files by one with a later name, which an open TensorBoard turns to."""
    path = folder / f"events.out.tfevents.{time.time_ns()}.fedsim"
    # The second tells a TensorBoard that is already open to forget the earlier files' points.
    head = Event(file_version=_FILE_VERSION), Event(session_log={"status": SessionLog.START})
    with files.writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        earlier = event_files(folder)
        draft = folder / ".draft"  # TensorBoard would read any name with "tfevents" in it.
        draft.write_bytes(_records(*head, opening) + rest)
        draft.replace(path)
        for old in earlier:
            old.unlink()
    return path


def read_file(folder: Path) -> EventFile | None:
    """Returns the content of the folder's file, or None if it has no sound one."""
    try:
        with event_files(folder)[-1].open("rb") as file:
            for _ in range(_HEAD_RECORDS):
                _read_record(file)
            opening = _read_record(file)
            content = Event.FromString(opening).summary.value[0].metadata.plugin_data.content
            return EventFile(HParamsPluginData.FromString(content), file.read())
    except (IndexError, struct.error, DecodeError):
        return None


def _read_record(file: BinaryIO) -> bytes:
    (length,) = struct.unpack("<I8x", file.read(12))  # A length and the data, each with a CRC.
    return file.read(length + 4)[:length]


def _records(*events: Event) -> bytes:
    records = io.BytesIO()
    for event in events:
        event.wall_time = time.time()
        RecordWriter(records).write(event.SerializeToString())
    return records.getvalue()


def _scalars(row: Row) -> Event:
    values = [
        Summary.Value(tag=name, simple_value=value)
        for name, value in row.items()
        if isinstance(value, int | float)
    ]
    return Event(step=row["round_num"], summary=Summary(value=values))
