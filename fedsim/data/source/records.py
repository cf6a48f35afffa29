"""The SQLite tables of a corpus of source code, which also cache work for the next build."""

import hashlib
import json
import sqlite3
from pathlib import Path

from fedsim.data.source.outcomes import MAX_FILE_BYTES, Outcome, Rejected
from fedsim.data.source.repositories import Repository

# Tables named cached_ do not count in the corpus's id.
_TABLES = (
    "repositories (split, name, url, commit_id, commit_date, stars, forks)",
    """files (id INTEGER PRIMARY KEY, split, repository, path, sha256, size, examples,
        preprocessed, reason, detail)""",
    "contents (sha256 PRIMARY KEY, raw)",
    "cached_reads (stamp PRIMARY KEY, sha256)",
    "cached_outcomes (key PRIMARY KEY, outcome)",
)
_SELECT_CONTENT = "SELECT raw FROM cached_reads JOIN contents USING (sha256) WHERE stamp = ?"
_SELECT_OUTCOME = "SELECT outcome FROM cached_outcomes WHERE key = ?"


def digest(content: bytes) -> str:
    """Returns the SHA-256 of the content, in hexadecimal."""
    return hashlib.sha256(content).hexdigest()


class Records:
    """Creates the tables in `database` and fills them. `previous` is that of the last build."""

    def __init__(self, database: sqlite3.Connection, previous: sqlite3.Connection | None):
        self._database = database
        self._caches = [database, previous] if previous else [database]
        for table in _TABLES:
            database.execute(f"CREATE TABLE {table}")

    def read(self, path: Path) -> bytes:
        """Stores and returns a file's bytes. They come from the cache if the file is untouched."""
        try:
            status = path.stat()
            if status.st_size > MAX_FILE_BYTES:
                raise Rejected("too large", f"over {MAX_FILE_BYTES >> 20} MiB")
            version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            stamp = digest(repr((path.absolute(), version)).encode())
            cached = self._look_up(_SELECT_CONTENT, stamp)
            raw = cached if isinstance(cached, bytes) else path.read_bytes()
        except OSError as error:
            raise Rejected("unreadable", error.strerror or "") from error
        sha256 = digest(raw)
        self._insert("contents", sha256, raw)
        self._insert("cached_reads", stamp, sha256)
        return raw

    def cached_outcome(self, key: str) -> Outcome | None:
        """Returns the outcome that this build or the last one cached under the key, if any."""
        cached = self._look_up(_SELECT_OUTCOME, key)
        return Outcome(*json.loads(cached)) if cached else None

    def cache_outcome(self, key: str, outcome: Outcome) -> None:
        self._insert("cached_outcomes", key, json.dumps(outcome))

    def add_repository(self, split: str, repository: Repository) -> None:
        origin = repository.origin
        self._insert(
            "repositories",
            split,
            repository.name,
            origin.url,
            origin.commit_id,
            origin.commit_date,
            origin.stars,
            origin.forks,
        )

    def add_file(
        self, split: str, repository: Repository, path: str, sha256: str | None, outcome: Outcome
    ) -> None:
        """Records what became of the file at `path` within the repository."""
        self._insert(
            "files",
            None,  # SQLite numbers the row.
            split,
            repository.name,
            path,
            sha256,
            repository.files[path].stat().st_size,
            len(outcome.texts),
            "".join(outcome.texts),
            outcome.reason,
            outcome.detail,
        )

    def _look_up(self, query: str, key: str) -> bytes | str | None:
        """Returns the value that a query selects from the first cache that has the key."""
        for cache in self._caches:
            for (value,) in cache.execute(query, (key,)).fetchall():
                return value
        return None

    def _insert(self, table: str, *values: bytes | str | int | None) -> None:
        placeholders = ", ".join("?" * len(values))
        self._database.execute(f"INSERT OR IGNORE INTO {table} VALUES ({placeholders})", values)


def summary(database: sqlite3.Connection) -> dict[str, str]:
    """Returns the lines that `fedsim corpus show` adds for source code, by their headings."""
    (repositories,) = database.execute("SELECT count(*) FROM repositories").fetchone()
    found, rejected = database.execute("SELECT count(*), count(reason) FROM files").fetchone()
    return {
        "repositories": f"{repositories:,}",
        "files": f"{found - rejected:,} kept of {found:,}",
        "rejected": rejections(database) or "none",
    }


def rejections(database: sqlite3.Connection, split: str | None = None) -> str:
    """Counts the rejected files of one split or of all by reason, as in "2 duplicate, 1 empty"."""
    counts = database.execute(
        "SELECT count(*), reason FROM files WHERE reason IS NOT NULL AND split = ifnull(?, split) "
        "GROUP BY reason ORDER BY 1 DESC, 2",
        (split,),
    )
    return ", ".join(f"{count:,} {reason}" for count, reason in counts)
