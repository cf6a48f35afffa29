"""Taking the object in `data` or `test_data` apart, as a folder falls into files."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fedsim.base.errors import InputError
from fedsim.data.memory import examples, tff_clients
from fedsim.data.memory.examples import Examples
from fedsim.data.memory.frames import is_frame
from fedsim.data.reader_interface import Build, Input


class Part(NamedTuple):
    """What one file would hold."""

    source: Input  # Its path is a few words for messages.
    examples: Examples | None  # None only says that the client exists.


def of(data: Any, split: str, build: Build) -> Iterator[Part]:
    """Yields the parts of `data`, whose split is train, or of `test_data`."""
    where = "the data" if split == "train" else "the test data"
    if tff_clients.is_client_data(data):
        build.found_in.setdefault("clients", "the ClientData's client_ids")
        for client, own in tff_clients.read(data, build):
            yield Part(_source("the ClientData", split, client), own)
    elif _is_dict_of_clients(data):
        build.found_in.setdefault("clients", "the dict's keys")
        by_id = {str(client): own for client, own in data.items()}
        if len(by_id) < len(data) or "" in by_id:
            raise InputError(f"The clients' ids in {where} must differ as texts, and not be empty.")
        for client in sorted(by_id):  # Equal dicts are equal data, in whatever order.
            source = _source(f'the client "{client}"', split, client)
            yield Part(source, examples.of(by_id[client], source.path))
    else:
        yield Part(_source(where, split, None), examples.of(data, where))


def _source(words: str, split: str, client: str | None) -> Input:
    return Input(Path(words.replace("/", "|")), split, client, name=client or "")


def _is_dict_of_clients(data: object) -> bool:
    return isinstance(data, Mapping) and any(map(_holds_examples, data.values()))


def _holds_examples(value: object) -> bool:
    """Whether a value is more than one array. A tuple of numbers is just an array."""
    if isinstance(value, tuple):
        return len(value) in (2, 3) and not isinstance(value[0], int | float | str)
    return is_frame(value) or isinstance(value, Mapping)
