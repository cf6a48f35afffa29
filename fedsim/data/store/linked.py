"""Files that a table points to. They may lie outside --data, yet a change to one must be seen."""

import json
from collections.abc import Iterable
from pathlib import Path

from fedsim.base.files import append

_NAME = "linked"


def add(draft: Path, paths: Iterable[Path]) -> None:
    """Notes the state of these files, before a build reads them."""
    outside = (path for path in paths if not path.is_relative_to(draft))
    append(draft / _NAME, "".join(_line(path.absolute()) + "\n" for path in outside).encode())


def listing(draft: Path) -> str:
    path = draft / _NAME
    return path.read_text() if path.exists() else ""


def are_unchanged(listed: str) -> bool:
    try:
        return all(line == _line(Path(json.loads(line)[0])) for line in listed.splitlines())
    except (OSError, ValueError):
        return False


def _line(path: Path) -> str:
    status = path.stat()
    return json.dumps([str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns])
