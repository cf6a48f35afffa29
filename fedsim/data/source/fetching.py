"""Keeps a folder of GitHub's repositories up to date.

Each repository lies in `owner/name`, and is either whole or absent.
"""

import collections
import contextlib
import gzip
import re
import shutil
import sys
import tarfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import filelock
import github
import tqdm
from github.Repository import Repository

from fedsim.base.errors import InputError, TransientError, is_transient
from fedsim.base.files import atomic, writing
from fedsim.data.files import archives
from fedsim.data.source import github_api, origins, repositories
from fedsim.data.source.languages import Language

_REPOSITORY_NAME = re.compile(r"\w[\w.-]*/(?!\.+$)[\w.-]+", re.ASCII)
# The repository is blocked, deleted, empty, gone or taken down.
_UNAVAILABLE_STATUSES = (403, 404, 409, 410, 451)
_DAMAGED_ARCHIVE_ERRORS = (EOFError, gzip.BadGzipFile, tarfile.ReadError, zlib.error)


class _Skipped(Exception):
    """One repository cannot be fetched, for the reason in the message. The others still are."""


def fetch(
    folder: Path, language: Language, queries: Sequence[str], limit: int, url: str
) -> collections.Counter[str]:
    """Fetches the `limit` most starred repositories that the queries find at the API's `url`.

    Returns how many of them were new, updated, unchanged and skipped.
    """
    counts = collections.Counter(new=0, updated=0, unchanged=0, skipped=0)
    draft = folder / ".partial"  # The name is fixed, so that a fetch clears what a killed one left.
    with writing(folder), github_api.connected(url) as client, _locked(folder):
        found = github_api.search(client, queries, limit)
        for repository in tqdm.tqdm(found, unit=" repositories", delay=1, leave=False):
            try:
                change = _update(repository, folder, draft, language)
                counts[change] += 1
            except _Skipped as reason:
                tqdm.tqdm.write(f"Skipped {repository.full_name!r}: {reason}", sys.stderr)
                counts["skipped"] += 1
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    return counts


def _locked(folder: Path) -> contextlib.AbstractContextManager[object]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return filelock.FileLock(folder / ".fetch.lock").acquire(timeout=0)
    except filelock.Timeout:
        raise TransientError(f"Another fetch is writing to {folder}. Wait for it to end.") from None


def _update(repository: Repository, folder: Path, draft: Path, language: Language) -> str:
    """Brings one repository up to date, and returns "new", "updated" or "unchanged"."""
    if not _REPOSITORY_NAME.fullmatch(repository.full_name):
        raise _Skipped("that is not a repository's name.")
    target = folder / repository.full_name
    old = origins.read(target)
    if target.exists() and old.language != language.name:
        raise _Skipped(f"{target} exists, and was not fetched for {language.name}.")
    new = old._replace(
        url=repository.html_url,
        stars=repository.stargazers_count,
        forks=repository.forks_count,
        pushed_at=str(repository.pushed_at),
        language=language.name,
    )
    try:
        if new.pushed_at != old.pushed_at:  # The push may have been to another branch.
            commit_id, commit_date = github_api.with_retries(lambda: _latest_commit(repository))
            new = new._replace(commit_id=commit_id, commit_date=commit_date)
        if new.commit_id == old.commit_id:
            if new != old:
                with atomic(target / origins.RECORD) as file:
                    file.write(origins.record(new))
            return "unchanged"
        fresh = github_api.with_retries(lambda: _download(repository, new, draft, language))
    except github.GithubException as error:
        if error.status not in _UNAVAILABLE_STATUSES or github_api.is_transient(error):
            raise
        raise _Skipped(f"GitHub answered {error.status}.") from error
    if target.exists():
        target.rename(draft / "old")
    target.parent.mkdir(exist_ok=True)
    fresh.rename(target)
    return "updated" if old.commit_id else "new"


def _latest_commit(repository: Repository) -> tuple[str, str]:
    """Returns the id and the date of the default branch's last commit."""
    head = repository.get_branch(repository.default_branch).commit
    return head.sha, head.commit.committer.date.isoformat()


def _download(
    repository: Repository, origin: origins.Origin, draft: Path, language: Language
) -> Path:
    """Returns a folder of the commit's sources and headers, with the record of their origin."""
    shutil.rmtree(draft, ignore_errors=True)
    archive = draft / "commit.tar.gz"
    unpacked = draft / "unpacked"
    fresh = draft / "fresh"
    fresh.mkdir(parents=True)
    if not github_api.download(repository, str(origin.commit_id), archive):
        raise _Skipped(f"its archive is over {github_api.MAX_ARCHIVE_BYTES >> 20:,} MiB.")
    try:
        archives.unpack(archive, unpacked)
        sources = repositories.sources(unpacked, language)
    except InputError as error:
        if isinstance(error.__cause__, _DAMAGED_ARCHIVE_ERRORS):
            raise github_api.DamagedArchiveError from error
        if is_transient(error):  # A full disk says nothing about the repository.
            raise
        raise _Skipped(str(error).replace(str(archive), "its archive")) from error
    for name, path in sources.items():
        (fresh / name).parent.mkdir(parents=True, exist_ok=True)
        path.rename(fresh / name)
    (fresh / origins.RECORD).write_bytes(origins.record(origin))
    return fresh
