"""The file of all clients' personal models, which lies beside its generation.

It holds only the weights in which a client's model differs from the server's, and holds equal
models once. So shared layers cost nothing, and clients that have never trained cost one model.
"""

import hashlib
import json
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from fedsim.base import files, zips
from fedsim.base.errors import InputError, did_you_mean, later_format
from fedsim.data import names

FORMAT_VERSION = 1

NOT_PRIVATE = (
    "A personal model is trained on its client's examples without noise, so epsilon does not "
    "cover it. Give it to that client alone."
)

Weights = Sequence[Sequence[np.ndarray]]  # The trainable ones, and then the others.


def write(
    path: Path,
    origin: Mapping[str, object],
    server_weights: Weights,
    models: Iterable[tuple[str, Weights]],
) -> None:
    """Writes one client's model at a time. `origin` has facts that the generation will share."""
    server_bytes = _as_bytes(server_weights)
    number_by_digest: dict[bytes, int] = {}
    number_by_client: dict[str, int] = {}
    with files.writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    with files.atomic(path, durable=True) as file, zipfile.ZipFile(file, "w") as archive:
        for client, weights in models:
            record = _encode(_as_bytes(weights), server_bytes)
            digest = hashlib.sha256(record).digest()
            if digest not in number_by_digest:
                number_by_digest[digest] = len(number_by_digest)
                archive.writestr(f"models/{number_by_digest[digest]}", record)
            number_by_client[client] = number_by_digest[digest]
        header = {"format_version": FORMAT_VERSION, "origin": origin, "clients": number_by_client}
        archive.writestr("personal.json", json.dumps(header))


def read(
    path: Path, facts: Mapping[str, object], server_weights: Weights, client: str
) -> tuple[list[np.ndarray], ...]:
    """Returns one client's whole model. `facts` and `server_weights` are the generation's."""
    try:
        with zipfile.ZipFile(path) as archive:
            header = json.loads(archive.read("personal.json"))
            if header["format_version"] > FORMAT_VERSION:
                raise later_format(path)
            if any(facts.get(name) != value for name, value in header["origin"].items()):
                raise InputError(
                    f"{path} holds the personal models of another run or round, which may have "
                    "overwritten this one. Load the model again by its name."
                )
            if client not in header["clients"]:
                raise _unknown(client, list(header["clients"]))
            return _decode(archive.read(f"models/{header['clients'][client]}"), server_weights)
    except InputError:
        raise
    except zips.DAMAGE as error:
        raise InputError(
            f"The personal models in {path} are damaged ({error}). Restore the file."
        ) from error


def _as_bytes(weights: Weights) -> list[bytes]:
    return [weight.tobytes() for part in weights for weight in part]


def _encode(own: list[bytes], server: list[bytes]) -> bytes:
    """Returns a byte for each weight, which is 1 if it differs, and then those that differ."""
    differs = [weight != shared for weight, shared in zip(own, server, strict=True)]
    kept = [weight for weight, is_own in zip(own, differs, strict=True) if is_own]
    return b"".join([bytes(differs), *kept])


def _decode(record: bytes, server_weights: Weights) -> tuple[list[np.ndarray], ...]:
    parts = tuple(list(part) for part in server_weights)
    offset = sum(map(len, parts))
    differs = iter(record[:offset])
    for part in parts:
        for index, shared in enumerate(part):
            if next(differs):
                values = np.frombuffer(record, shared.dtype, shared.size, offset)
                part[index] = values.reshape(shared.shape).copy()
                offset += shared.nbytes
    return parts


def _unknown(client: str, known: list[str]) -> InputError:
    return InputError(
        f'The run has no training client "{client}".{did_you_mean(client, known)} Only training '
        f"clients have a personal model, and they are: {names.quoted(known[:10])}"
    )
