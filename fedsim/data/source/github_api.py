"""Requests to GitHub: searches, downloads, rate limits and retries."""

import contextlib
import email.utils
import functools
import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from http import HTTPStatus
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
_RESULTS_PER_PAGE = 100
_CHUNK_BYTES = 1 << 20
_MAX_ERROR_BYTES = 1000  # What is read of a failed download, to learn the cause.
_MAX_SHOWN_CHARACTERS = 300  # What a message shows of an answer.
_THROTTLED_SECONDS = 60  # What GitHub's documentation asks for, where an answer names no time.
_LONGEST_WAIT_SECONDS = 3700  # Its limits last for an hour at most.
_RATE_LIMIT_MESSAGE = re.compile("rate.limit|abuse detection|too many requests", re.IGNORECASE)
_HOW_TO_RESUME = "What was fetched is kept: run the same command again to go on."


class DamagedArchiveError(Exception):
    """A download is not a whole archive, as when a connection with no announced length is cut."""


class _RefusedDownloadError(github.GithubException):
    """A download that the API allowed was forbidden. Its link may have expired, or be throttled."""


_BROKEN_TRANSFER = (requests.RequestException, json.JSONDecodeError, DamagedArchiveError)


@contextlib.contextmanager
def connected(url: str) -> Iterator[github.Github]:
    """Yields a client, and reports its failures in words that cannot hold a token."""
    token = _token()
    try:
        auth = github.Auth.Token(token) if token else None
        # PyGithub's own retries cover neither an answer that breaks off nor an archive.
        with github.Github(
            auth=auth, base_url=url, per_page=_RESULTS_PER_PAGE, retry=None
        ) as client:
            yield client
    except github.BadCredentialsException:
        raise InputError("GitHub refused the token in GITHUB_TOKEN. Set a valid one.") from None
    except github.GithubException as error:
        answer = str(error.data)
        if token:
            answer = answer.replace(token, "...")
        answer = answer[:_MAX_SHOWN_CHARACTERS]
        error_class = TransientError if is_transient(error) else InputError
        raise error_class(f"GitHub answered {error.status}: {answer}. {_HOW_TO_RESUME}") from None
    except _BROKEN_TRANSFER as error:
        raise TransientError(
            f"{url} keeps failing ({type(error).__name__}). {_HOW_TO_RESUME}"
        ) from None


def with_retries(request: Callable[[], Result]) -> Result:
    """Makes a request, and again after a rate limit, a server error or a broken transfer."""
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
            raise TransientError(
                f"GitHub asks to wait {seconds / 60:,.0f} minutes. {_HOW_TO_RESUME}"
            )
        print(f"GitHub {cause}. Waiting {seconds:.0f} s before asking again.", file=sys.stderr)
        time.sleep(seconds)
    return request()


def is_transient(error: github.GithubException) -> bool:
    """Returns whether the same request may succeed later."""
    return (
        error.status >= HTTPStatus.INTERNAL_SERVER_ERROR
        or error.status == HTTPStatus.REQUEST_TIMEOUT
        or _is_throttled(error)
    )


def search(client: github.Github, queries: Iterable[str], limit: int) -> list[Repository]:
    """Returns the `limit` most starred repositories that any of the queries finds."""
    found: dict[str, Repository] = {}
    for query in queries:
        results = client.search_repositories(query, sort="stars", order="desc")
        with contextlib.suppress(IndexError):  # There are no more results.
            for index in range(limit):  # Each page has retries of its own.
                result = with_retries(functools.partial(_result_at, results, index))
                found[result.full_name] = result
        if results.incomplete_results:
            print(f"GitHub cut its search for {query!r} short. Run it again.", file=sys.stderr)
    ranked = sorted(found.values(), key=lambda result: (-result.stargazers_count, result.full_name))
    return ranked[:limit]


def download(repository: Repository, commit_id: str, path: Path) -> bool:
    """Saves a commit as a .tar.gz, and returns False if that is too large."""
    link = repository.get_archive_link("tarball", commit_id)  # The link needs no token.
    with requests.get(link, stream=True, timeout=_TIMEOUT_SECONDS) as response:
        if not response.ok:
            raise _download_error(response)
        with path.open("wb") as file:
            for chunk in response.iter_content(_CHUNK_BYTES):
                file.write(chunk)
                if file.tell() > MAX_ARCHIVE_BYTES:
                    return False
    return True


def _download_error(response: requests.Response) -> github.GithubException:
    is_refused = response.status_code == HTTPStatus.FORBIDDEN
    error_class = _RefusedDownloadError if is_refused else github.GithubException
    answer = next(response.iter_content(_MAX_ERROR_BYTES), b"").decode(errors="replace")
    return error_class(response.status_code, answer or response.reason, dict(response.headers))


def _result_at(results: PaginatedList[RepositorySearchResult], index: int) -> Repository:
    return results[index]


def _is_throttled(error: github.GithubException) -> bool:
    if error.status != HTTPStatus.FORBIDDEN:
        return error.status == HTTPStatus.TOO_MANY_REQUESTS
    # GitHub answers 403 both at a rate limit and for a repository that it has blocked.
    headers = requests.structures.CaseInsensitiveDict(error.headers)
    return (
        "Retry-After" in headers
        or headers.get("X-RateLimit-Remaining") == "0"
        or _RATE_LIMIT_MESSAGE.search(str(error.data)) is not None
    )


def _seconds_asked(error: github.GithubException, attempt: int) -> float:
    """Returns how long GitHub wants its client to wait, or 0 if it does not say."""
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
    """Returns the user's token, or "" if there is none."""
    token = os.environ.get("GITHUB_TOKEN", "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise InputError("GITHUB_TOKEN holds spaces or odd characters. Copy the token again.")
    if not token:
        print("GITHUB_TOKEN is not set, so GitHub allows few requests an hour.", file=sys.stderr)
    return token
