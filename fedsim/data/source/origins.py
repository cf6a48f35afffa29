"""Where a repository came from, according to its git folder or to the record of its fetching."""

import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

from fedsim.base.errors import InputError
from fedsim.data.files import streams
from fedsim.data.source import programs

RECORD = ".fedsim-repository.json"  # What `corpus fetch-github` knows of a repository.
_RECORD_VERSION = 1


class Origin(NamedTuple):
    """What is known of a repository. A git folder tells only the first three fields."""

    url: str | None = None
    commit_id: str | None = None
    commit_date: str | None = None
    stars: int | None = None
    forks: int | None = None
    pushed_at: str | None = None
    language: str | None = None  # Only the files of this language were fetched.


def is_repository(folder: Path) -> bool:
    """Returns whether a folder is a git work tree, or was fetched by fedsim."""
    return (folder / ".git").exists() or (folder / RECORD).exists()


def read(folder: Path) -> Origin:
    """Returns the origin of a folder, which is empty unless the folder is a repository."""
    record_path = folder / RECORD
    if record_path.is_file() and not record_path.is_symlink():
        return _from_record(record_path)
    if (folder / ".git").exists():
        return _from_git(folder)
    return Origin()


def record(origin: Origin) -> bytes:
    """Returns the content of the file RECORD for this origin."""
    return json.dumps({"version": _RECORD_VERSION, **origin._asdict()}, indent=2).encode()


def _from_record(path: Path) -> Origin:
    with streams.reading(path, "a repository's record"):
        match json.loads(streams.read_text(path)):
            case {"version": version, **fields} if version == _RECORD_VERSION:
                values: dict[str, Any] = {name: fields.get(name) for name in Origin._fields}
                types = Origin.__annotations__
                if all(isinstance(value, types[name]) for name, value in values.items()):
                    return Origin(**values)
    raise InputError(f"{path} is damaged, or from another version of fedsim. Delete it.")


def _from_git(folder: Path) -> Origin:
    url = _git(folder, "config", "--local", "--get", "remote.origin.url")
    url_without_password = re.sub(r"(?<=://)[^/]*@", "", url) or None
    head = _git(folder, "rev-list", "--max-count=1", "--format=%cI", "HEAD", "--")
    match head.split():
        case [_, commit_id, commit_date]:  # The first word is "commit".
            return Origin(url_without_password, commit_id, commit_date)
    return Origin(url_without_password)


def _git(folder: Path, *arguments: str) -> str:
    """Returns what git prints, or "" if it takes too long.

    A repository's own settings can name programs to run. So the command must be one of git's
    plumbing commands, and it is allowed no transport.
    """
    command = [programs.find("git", "git"), f"--git-dir={folder / '.git'}", *arguments]
    environment = {**os.environ, "GIT_ALLOW_PROTOCOL": ""}
    try:
        done = subprocess.run(
            command, capture_output=True, env=environment, timeout=programs.MAX_SECONDS
        )
    except subprocess.TimeoutExpired:
        return ""
    return done.stdout.decode(errors="replace").strip()
