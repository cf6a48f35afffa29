"""Bytes that wait in a scratch file until the whole table has been seen."""

from pathlib import Path
from typing import IO

from fedsim.base.errors import InputError
from fedsim.base.files import writing
from fedsim.data import limits


class Spool:
    """Appends bytes to `file`, and reads them back. A failure to write names `folder`."""

    def __init__(self, file: IO[bytes], folder: Path):
        self._file = file
        self._folder = folder
        self._size = 0

    def put(self, content: bytes) -> range:
        """Appends content, and returns the place at which `get` finds it."""
        place = range(self._size, self._size + len(content))
        self._size = place.stop
        if self._size > 2 * limits.MAX_BYTES:  # A number takes 8 bytes here, and 4 in a corpus.
            raise InputError(
                f"The data is over the limit of {limits.MAX_BYTES >> 30} GiB. Use a part of it."
            )
        with writing(self._folder):
            self._file.seek(place.start)
            self._file.write(content)
            self._file.flush()
        return place

    def get(self, place: range) -> bytes:
        """Returns the content that was put at a place."""
        self._file.seek(place.start)
        return self._file.read(len(place))
