"""What becomes of a source file: its examples, or the reason why it is left out of the corpus."""

from typing import NamedTuple

# A file that exceeds one of these limits is rejected.
MAX_FILE_BYTES = 1 << 20  # This also applies to the file with its includes inlined.
MAX_INCLUDE_DEPTH = 64
MAX_BRACKET_DEPTH = 200  # Python's parser has the same limit.


class Outcome(NamedTuple):
    """A file's examples, or why it has none. It is stored as a JSON list of these fields."""

    texts: list[str]
    reason: str | None = None
    detail: str = ""


class Rejected(Exception):
    """Leaves a file out. Files are counted by `reason`, and `detail` is about this file alone."""

    def __init__(self, reason: str, detail: str = ""):
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    @property
    def outcome(self) -> Outcome:
        return Outcome([], self.reason, self.detail)
