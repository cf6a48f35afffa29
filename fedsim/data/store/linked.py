"""Files that a table points to. They may lie outside --data, yet a change to one must be seen."""

import json
from collections.abc import Iterable
from pathlib import Path

from fedsim.base.files import append, stamp_of

_NAME = "linked"


def add(draft: Path, paths: Iterable[Path]) -> None:
    """Notes the state of these files, before a build reads them."""
    outside = [path.absolute() for path in paths if not path.is_relative_to(draft)]
    lines = "".join(f"{_state(path)}\n" for path in outside)
    append(draft / _NAME, lines.encode())


def listing(draft: Path) -> str:
    """Returns all that `add` has noted during this build, a line a file."""
    path = draft / _NAME
    return path.read_text() if path.exists() else ""


def are_unchanged(listed: str) -> bool:
    """Returns whether every file of a `listing` is still as it was."""
    try:
        for line in listed.splitlines():
            path, *_ = json.loads(line)
            if line != _state(Path(path)):
                return False
    except (OSError, ValueError):
        return False
    return True


def _state(path: Path) -> str:
    return json.dumps([str(path), *stamp_of(path)])
