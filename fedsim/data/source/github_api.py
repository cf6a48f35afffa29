"""Talking to GitHub: searches, downloads, rate limits and retries."""

import contextlib
import email.utils
import functools
import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import github
import requests
from github.PaginatedList import PaginatedList
from github.Repository import Repository, RepositorySearchResult

from fedsim.base.errors import InputError, TransientError

Result = TypeVar("Result")

MAX_ARCHIVE_BYTES = 1 << 30
_TIMEOUT_SECONDS = 60
_RETRIES = 5
_THROTTLED_SECONDS = 60  # What GitHub's documentation asks for, where an answer names no time.
_LONGEST_WAIT_SECONDS = 3700  # Its limits last for an hour at most.
_RESUME = "What was fetched is kept: run the same command again to go on."


class DamagedArchiveError(Exception):
    """What arrived is no whole archive, as when a connection is cut with no length announced."""


class _RefusedDownloadError(github.GithubException):
    """The API has allowed the download, so the link may have expired, or be throttled unsaid."""


_BROKEN_TRANSFER = (requests.RequestException, json.JSONDecodeError, DamagedArchiveError)


@contextlib.contextmanager
def connected(url: str) -> Iterator[github.Github]:
    """Yields a client, and reports its failures in words that cannot hold a token."""
    token = _token()
    try:
        auth = github.Auth.Token(token) if token else None
        # PyGithub's own retries cover neither an answer that breaks off nor an archive.
        with github.Github(auth=auth, base_url=url, per_page=100, retry=None) as client:
            yield client
    except github.BadCredentialsException:
        raise InputError("GitHub refused the token in GITHUB_TOKEN. Set a valid one.") from None
    except github.GithubException as error:
        said = str(error.data).replace(token or "\0", "...")[:300]
        kind = TransientError if is_transient(error) else InputError
        raise kind(f"GitHub answered {error.status}: {said}. {_RESUME}") from None
    except _BROKEN_TRANSFER as error:
        raise TransientError(f"{url} keeps failing ({type(error).__name__}). {_RESUME}") from None


def retried(request: Callable[[], Result]) -> Result:
    """Waits out rate limits, server errors and broken transfers. At last it raises the failure."""
    for attempt in range(_RETRIES):
        seconds: float = 2**attempt
        try:
            return request()
        except github.GithubException as error:
            if not (is_transient(error) or isinstance(error, _RefusedDownloadError)):
                raise
            seconds = max(seconds, _seconds_asked(error, attempt))
            cause = f"answered {error.status}"
        except _BROKEN_TRANSFER:
            cause = "gave no whole answer"
        if seconds > _LONGEST_WAIT_SECONDS:
            raise TransientError(f"GitHub asks to wait {seconds / 60:,.0f} minutes. {_RESUME}")
        print(f"GitHub {cause}. Waiting {seconds:.0f} s before asking again.", file=sys.stderr)
        time.sleep(seconds)
    return request()


def is_transient(error: github.GithubException) -> bool:
    return error.status >= 500 or error.status == 408 or _is_throttled(error)


def search(client: github.Github, queries: Iterable[str], limit: int) -> list[Repository]:
    """The most starred repositories that any of the queries finds."""
    found: dict[str, Repository] = {}
    for query in queries:
        results = client.search_repositories(query, sort="stars", order="desc")
        with contextlib.suppress(IndexError):  # There are no more results.
            for index in range(limit):  # Each page has retries of its own.
                result = retried(functools.partial(_result_at, results, index))
                found[result.full_name] = result
        if results.incomplete_results:
            print(f"GitHub cut its search for {query!r} short. Run it again.", file=sys.stderr)
    return sorted(found.values(), key=lambda r: (-r.stargazers_count, r.full_name))[:limit]


def download(repository: Repository, commit_id: str, path: Path) -> bool:
    """Saves a commit as a .tar.gz; False if it is too large. The link needs no token."""
    link = repository.get_archive_link("tarball", commit_id)
    with requests.get(link, stream=True, timeout=_TIMEOUT_SECONDS) as response:
        if not response.ok:
            kind = _RefusedDownloadError if response.status_code == 403 else github.GithubException
            said = next(response.iter_content(1000), b"").decode(errors="replace")
            raise kind(response.status_code, said or response.reason, dict(response.headers))
        with path.open("wb") as file:
            for chunk in response.iter_content(1 << 20):
                file.write(chunk)
                if file.tell() > MAX_ARCHIVE_BYTES:
                    return False
    return True


def _result_at(results: PaginatedList[RepositorySearchResult], index: int) -> Repository:
    return results[index]


def _is_throttled(error: github.GithubException) -> bool:
    """GitHub answers 403 both at a rate limit and for a repository that it has blocked."""
    headers = requests.structures.CaseInsensitiveDict(error.headers)
    says_so = (
        "Retry-After" in headers
        or headers.get("X-RateLimit-Remaining") == "0"
        or re.search("rate.limit|abuse detection|too many requests", str(error.data), re.IGNORECASE)
    )
    return error.status == 429 or (error.status == 403 and bool(says_so))


def _seconds_asked(error: github.GithubException, attempt: int) -> float:
    headers = requests.structures.CaseInsensitiveDict(error.headers)
    retry_after = headers.get("Retry-After", "").strip()
    if retry_after.isdecimal():
        return float(retry_after)
    if date := email.utils.parsedate_tz(retry_after):
        return email.utils.mktime_tz(date) - time.time()
    if not _is_throttled(error):
        return 0
    # Every answer says when the hourly limit is reset, even if another limit was hit.
    reset = headers.get("X-RateLimit-Reset", "")
    if reset.isdecimal() and headers.get("X-RateLimit-Remaining", "0") == "0":
        return float(reset) + 1 - time.time()
    return _THROTTLED_SECONDS * 2**attempt


def _token() -> str:
    token = os.environ.get("GITHUB_TOKEN", "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise InputError("GITHUB_TOKEN holds spaces or odd characters. Copy the token again.")
    if not token:
        print("GITHUB_TOKEN is not set, so GitHub allows few requests an hour.", file=sys.stderr)
    return token
