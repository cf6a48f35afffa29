"""How large and how deeply nested input may be."""

import math
from pathlib import Path

from fedsim.base.errors import InputError

MAX_FILES = 2_000_000  # In a folder or an archive.
MAX_DEPTH = 64  # Of folders.
MAX_BYTES = 64 << 30  # Of a corpus, and of anything unpacked.
MAX_RATIO = 200  # Unpacked size over packed size, for what unpacks to more than FREE_BYTES.
FREE_BYTES = 256 << 20
MAX_DOCUMENT_BYTES = 1 << 30  # A file that is parsed whole: LEAF's JSON, a text.
MAX_ROW_BYTES = 4 << 20  # A row of CSV or JSON Lines.
MAX_ROWS = 2**31 - 1
MAX_INPUTS = 1 << 22  # Numbers in one example.
MAX_COLUMNS = 20_000
MAX_CATEGORIES = 1_000  # In one column.
MAX_CLASSES = 100_000


def check_files(path: Path, count: int) -> None:
    """Refuses a folder or an archive that holds too many files."""
    if count > MAX_FILES:
        raise InputError(f"{path} holds over {MAX_FILES:,} files, the limit. Use a part.")


def check_shape(shape: tuple[int, ...], itemsize: int, where: object) -> None:
    """Refuses an array of examples by what its header claims, before it is read."""
    if math.prod(shape[1:]) > MAX_INPUTS or math.prod(shape) * itemsize > MAX_BYTES:
        raise InputError(
            f"{where} has an array of shape {list(shape)}. The limits are "
            f"{MAX_INPUTS:,} numbers an example and {MAX_BYTES >> 30} GiB."
        )


def check_unpacked(path: Path, packed: int, unpacked: int) -> None:
    """Refuses a compressed file that holds more than its size makes likely."""
    if unpacked > MAX_BYTES:
        raise InputError(f"{path} unpacks to over {MAX_BYTES >> 30} GiB, the limit. Use a part.")
    if unpacked > max(FREE_BYTES, MAX_RATIO * packed):
        raise InputError(
            f"{path} unpacks to over {MAX_RATIO} times its size, the limit. "
            "If you trust it, unpack it yourself, or save it uncompressed."
        )
