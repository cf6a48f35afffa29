"""The training clients' profiles and availability: drawn from the seed, or read from tables."""

import difflib
import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fedsim.base.errors import InputError, did_you_mean
from fedsim.clock import availability, profiles
from fedsim.clock.config import DAILY, TABLE_OPTIONS, ClockConfig
from fedsim.data import side_tables
from fedsim.data.files import streams
from fedsim.data.names import quoted
from fedsim.data.side_tables import NO_CLIENT, SideTable

_INTERVAL_COLUMNS = {
    "start_s": ("start", "start_seconds", "from"),
    "end_s": ("end", "end_seconds", "to", "until"),
}


def digests(config: ClockConfig) -> dict[str, str]:
    """Returns a digest of each table that the config names."""
    found = {}
    for flag in TABLE_OPTIONS:
        if path := _path(config, flag):
            with streams.reading(path, "a table"), path.open("rb") as file:
                found[f"{flag}_digest"] = hashlib.file_digest(file, "sha256").hexdigest()
    return found


def load_profiles(config: ClockConfig, ids: Sequence[str], notes: list[str]) -> profiles.Profiles:
    """Returns the profile of each client. What it leaves out of a table, it adds to `notes`."""
    if config.setting("client_profiles") is None:
        return profiles.instant(len(ids))
    path = _path(config, "client_profiles")
    if path is None:
        return profiles.draw(config, len(ids))
    table = side_tables.read(
        "client_profiles", path, dict.fromkeys(profiles.Profiles._fields, ()), ids
    )
    for name, column in table.columns.items():
        table.refuse_first(column <= 0, f"{name} is {{{name}}}. It must be above 0.")

    rows = np.flatnonzero(table.clients != NO_CLIENT)
    clients, first_rows = np.unique(table.clients[rows], return_index=True)
    is_repeat = table.clients != NO_CLIENT
    is_repeat[rows[first_rows]] = False
    table.refuse_first(is_repeat, "the client has an earlier row. Remove one of the two.")
    if len(clients) < len(ids):
        missing = np.setdiff1d(np.arange(len(ids)), clients)
        raise InputError(
            f"{table.where} has no row for {len(missing):,} of the {len(ids):,} clients: "
            f"{_some(ids, missing)}. Add a row for each.{_hint(table, ids[int(missing[0])])}"
        )
    notes += _notes(table, path)
    return profiles.Profiles(*(column[rows[first_rows]] for column in table.columns.values()))


def load_availability(
    config: ClockConfig, ids: Sequence[str], notes: list[str]
) -> availability.Availability:
    """Returns when each client is online. What it leaves out of a table, it adds to `notes`."""
    if config.availability == DAILY:
        return availability.daily(config.seed, len(ids), config.online_hours)
    path = _path(config, "availability")
    if path is None:
        return availability.Availability()
    table = side_tables.read("availability", path, _INTERVAL_COLUMNS, ids)
    starts, ends = table.columns.values()
    period = config.availability_period_s
    table.refuse_first(starts < 0, "it starts at {start_s}. Count seconds from 0, the run's start.")
    table.refuse_first(ends < starts, "it ends at {end_s}, before it starts. Correct it.")
    if period:
        problem = "it ends at {end_s}, after --availability_period_s. Raise that, or cut the row."
        table.refuse_first(ends > period, problem)

    is_used = (table.clients != NO_CLIENT) & (ends > starts)
    if not is_used.any():
        raise InputError(
            f"{table.where}: nobody is ever online, since no training client has an interval that "
            f"ends after it starts. Add some.{_hint(table, ids[0])}"
        )
    notes += _notes(table, path)
    never = np.setdiff1d(np.arange(len(ids)), table.clients[is_used])
    if len(never):
        notes.append(
            f"{len(never):,} of the {len(ids):,} clients have no interval in {path.name}, and are "
            f"never online: {_some(ids, never)}."
        )
    return availability.Intervals(table.clients[is_used], starts[is_used], ends[is_used], period)


def _path(config: ClockConfig, flag: str) -> Path | None:
    """Returns the file that an option names, if it names one."""
    text = config.table(flag)
    if text is None:
        return None
    path = Path(text).expanduser()
    with streams.reading(path, "a table"):
        is_file = path.is_file()
    if not is_file:
        choices = TABLE_OPTIONS[flag]
        raise InputError(
            f'--{flag}: there is no file "{text}". Give a table, or choose from: '
            f"{', '.join(choices)}.{did_you_mean(text, choices)}"
        )
    return path


def _notes(table: SideTable, path: Path) -> list[str]:
    notes = list(table.notes)
    if unknown := table.unknown_ids():
        notes.append(
            f"The rows of {path.name} for {len(unknown):,} ids are not used, since no training "
            f"client has them: {quoted(unknown[:7])}."
        )
    return notes


def _hint(table: SideTable, missing: str) -> str:
    """Points to ids that may be misspelt, such as a 7 that a spreadsheet has made of 007."""
    unknown = table.unknown_ids()
    if not unknown:
        return ""
    likeliest = difflib.get_close_matches(missing, unknown[:1000], n=3, cutoff=0)
    return f" The table has ids that are no client's, such as {quoted(likeliest)}."


def _some(ids: Sequence[str], clients: np.ndarray) -> str:
    return quoted([ids[client] for client in clients[:7].tolist()])
