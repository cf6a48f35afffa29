"""Finding the column that a flag names, whatever its letter case and spacing."""

import json
from collections.abc import Sequence

from fedsim.base.errors import InputError, did_you_mean

_LABELS = ("label", "labels", "target", "class", "y")
_CLIENTS = ("client", "clients", "client_id", "client_ids")


def fold(name: str) -> str:
    return "_".join(name.casefold().replace("-", " ").replace("_", " ").split())


def find(flag: str, wanted: str, names: Sequence[str], where: object) -> str:
    found = [name for name in names if name == wanted] or [
        name for name in names if fold(name) == fold(wanted)
    ]
    if not found:
        numbered = " Only a table without a header has numbered columns: see --header."
        raise InputError(
            f'--{flag}: {where} has no column "{wanted}". Its columns are: {listed(names)}.'
            + did_you_mean(wanted, names)
            + numbered * (wanted.isdigit() and "1" not in names)
        )
    return found[0]


def default_label(names: Sequence[str]) -> str | None:
    return next((name for label in _LABELS for name in names if fold(name) == label), None)


def default_client(names: Sequence[str]) -> str | None:
    return next((name for name in names if fold(name) in _CLIENTS), None)


def no_label(names: Sequence[str], where: object) -> InputError:
    return InputError(
        f"Which column of {where} is to be learnt? Set --label_column, or --text_column for "
        f"text. Its columns are: {listed(names)}."
    )


def listed(names: Sequence[str], most: int = 30) -> str:
    return ", ".join(name[:40] for name in names[:most]) + (", ..." if len(names) > most else "")


def quoted(values: Sequence[str]) -> str:
    """Lists cells so that their spaces show."""
    return listed([json.dumps(value[:30], ensure_ascii=False) for value in values], most=6)
