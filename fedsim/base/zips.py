"""Arrays in zip files, whose members have checksums, without pickle."""

import io
import zipfile
import zlib

import numpy as np
from numpy.typing import ArrayLike

# What reading a damaged file may raise.
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, RuntimeError, ValueError)


def write_array(archive: zipfile.ZipFile, name: str, array: ArrayLike) -> None:
    with archive.open(name, "w", force_zip64=True) as member:
        np.save(member, np.asarray(array), allow_pickle=False)


def read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
