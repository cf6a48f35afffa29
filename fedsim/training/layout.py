"""Where an experiment's files are, and who may write them."""

import contextlib
import dataclasses
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from fedsim.base import files
from fedsim.base.errors import InputError, TransientError

TUNING_SUFFIX = ".tuning.json"
_LONGEST_NAME = 200


@dataclasses.dataclass(frozen=True)
class Layout:
    """The paths of one experiment's files."""

    root: Path
    name: str

    @classmethod
    def of(cls, root: str | os.PathLike[str], name: str) -> "Layout":
        """Refuses a name that is no plain file name, and a folder that is not local."""
        if not _is_plain_name(name):
            raise InputError(
                f"The experiment name {name!r} is not a plain file name. Use up to "
                f"{_LONGEST_NAME} bytes, with no /, \\ or :, no dot first and no space at an end."
            )
        if not os.fspath(root) or "://" in os.fspath(root):
            raise InputError(f"The output folder {root!r} is not a local path. Give one.")
        return cls(Path(root).expanduser(), name)

    @property
    def results(self) -> Path:
        return self.root / f"{self.name}.results.csv.bz2"

    @property
    def hparams(self) -> Path:
        return self.root / f"{self.name}.hparams.csv"

    @property
    def client_log(self) -> Path:
        return self.root / f"{self.name}.clients.jsonl"

    @property
    def by_client(self) -> Path:
        return self.root / f"{self.name}.by_client.csv.bz2"

    @property
    def participation(self) -> Path:
        return self.root / f"{self.name}.participation.csv.bz2"

    @property
    def status(self) -> Path:
        return self.root / f"{self.name}.status.json"

    @property
    def tuning(self) -> Path:
        """The record of a tuned grid, if this is the name of one and not of a run."""
        return self.root / f"{self.name}{TUNING_SUFFIX}"

    @property
    def logdir(self) -> Path:
        return self.root / "logdir" / self.name

    @property
    def checkpoints(self) -> Path:
        return self.root / "checkpoints" / self.name

    @property
    def models(self) -> Path:
        return self.root / "models" / self.name

    def existing(self) -> Path | None:
        """Returns one of the experiment's files, if it has any."""
        with files.writing(self.root):
            return next((path for path in self._outputs if path.exists()), None)

    def remove(self) -> None:
        """Removes the experiment's files, the checkpoints first, so that no remains can resume."""
        with files.writing(self.root):
            for path in [self.status, *reversed(self._outputs)]:
                if path.is_dir() and not path.is_symlink():
                    shutil.rmtree(path)
                else:
                    path.unlink(missing_ok=True)

    @property
    def _outputs(self) -> list[Path]:
        tables = [self.results, self.hparams, self.client_log, self.by_client, self.participation]
        return [*tables, self.logdir, self.models, self.checkpoints]

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other processes from the experiment. The system frees the lock of a killed one."""
        import filelock

        lock = filelock.FileLock(self.root / ".locks" / self.name, timeout=0)
        with files.writing(self.root):
            (self.root / ".locks").mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except filelock.Timeout:
                raise TransientError(
                    f'Another process is running "{self.name}" in {self.root}. '
                    "Wait for it to end, or choose another --experiment_name."
                ) from None
        try:
            yield
        finally:
            lock.release()


def _is_plain_name(name: object) -> bool:
    return (
        isinstance(name, str)
        and name.isprintable()
        and 0 < len(name.encode()) <= _LONGEST_NAME
        and name == name.strip()
        and not name.startswith(".")
        and not set(name) & set("/\\:")
    )
