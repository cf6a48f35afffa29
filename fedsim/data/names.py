"""Finding the column that a flag names, whatever its letter case and spacing, and listing names."""

import csv
import io
import json
from collections.abc import Sequence

from fedsim.base.errors import InputError, did_you_mean

_LABELS = ("label", "labels", "target", "class", "y")  # The likeliest first.
CLIENT_COLUMNS = ("client", "client_id", "clients", "client_ids")  # The likeliest first.

# Messages cut longer names and cells short.
_NAME_CHARACTERS = 40
_CELL_CHARACTERS = 30


def fold(name: str) -> str:
    """Returns the spelling by which names are compared: `Client-ID` becomes `client_id`."""
    words = name.casefold().replace("-", " ").replace("_", " ").split()
    return "_".join(words)


def find(flag: str, wanted: str, names: Sequence[str], where: object) -> str:
    """Returns the one of `names` that a flag means by `wanted`, or refuses the flag."""
    if wanted in names:
        return wanted
    for name in names:
        if fold(name) == fold(wanted):
            return name
    message = f'--{flag}: {where} has no column "{wanted}". Its columns are: {listed(names)}.'
    message += did_you_mean(wanted, names)
    if wanted.isdigit() and "1" not in names:
        message += " Only a table without a header has numbered columns: see --header."
    raise InputError(message)


def find_each(flag: str, wanted: str, names: Sequence[str], where: object) -> list[str]:
    """Returns those of `names` that a flag lists with commas between."""
    found = [find(flag, part, names, where) for part in meant(wanted, names)]
    for index, name in enumerate(found):
        if name in found[:index]:
            raise InputError(f'--{flag} names "{name}" twice. Remove one.')
    return found


def meant(wanted: str, names: Sequence[str]) -> list[str]:
    """Returns the names in a flag's value, which is one name if a column is called just that."""
    return [wanted] if fold(wanted) in map(fold, names) else split(wanted)


def split(text: str) -> list[str]:
    """Returns the names in a list with commas between. Quotes enclose one that has a comma."""
    if "," not in text or len(text) > csv.field_size_limit():
        return [text]
    [parts] = csv.reader([" ".join(text.splitlines())], skipinitialspace=True)
    return [part.strip() for part in parts if part.strip()] or [text]


def joined(value: object) -> object:
    """Returns a list of names as the text that `split` takes. Any other value stays as it is."""
    if not isinstance(value, list | tuple):
        return value
    if len(value) == 1:
        return str(value[0])
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow(value)
    return text.getvalue()


def default_label(names: Sequence[str]) -> str | None:
    """Returns the column that is named like a label, if there is one."""
    return next((name for label in _LABELS for name in names if fold(name) == label), None)


def default_client(names: Sequence[str]) -> str | None:
    """Returns the column that is named like client ids, if there is one."""
    return next((name for name in names if fold(name) in CLIENT_COLUMNS), None)


def no_label(names: Sequence[str], where: object) -> InputError:
    """Returns the error for data in which no column is known to be the label."""
    return InputError(
        f"Which column of {where} is to be learnt? Set --label_column, or --text_column for "
        f"text. Its columns are: {listed(names)}."
    )


def listed(names: Sequence[str], most: int = 30) -> str:
    """Joins the first `most` names with commas, for a message."""
    shown = ", ".join(name[:_NAME_CHARACTERS] for name in names[:most])
    return f"{shown}, ..." if len(names) > most else shown


def quoted(values: Sequence[str]) -> str:
    """Lists a few cells in quotes, so that their spaces show."""
    cells = [json.dumps(value[:_CELL_CHARACTERS], ensure_ascii=False) for value in values]
    return listed(cells, most=6)
