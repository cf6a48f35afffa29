"""Where a pretrained model's files come from: a folder, or the hub through its own client."""

import functools
import logging
import re
from pathlib import Path

from fedsim.base import library_logs
from fedsim.base.errors import InputError
from fedsim.hub import extra, names

CONFIG = "config.json"

_COMMIT = re.compile("[0-9a-f]{40}")


class Folder:
    """A model that the user has on disk.

    Attributes:
      name: A value of `--model` that will give the same files later.
      revision: On the hub, the commit.
    """

    revision: str | None = None

    def __init__(self, name: str):
        self.path = Path(name).expanduser().absolute()
        self.name = str(self.path)
        if not self.path.is_dir():
            raise InputError(
                f"--model: there is no folder {name}. Give the folder of a pretrained model, "
                f"{names.HUB_PREFIX}OWNER/NAME for one on the hub, or path.py:name for your code."
            )

    def get(self, file: str) -> Path | None:
        """Returns the path of one of the model's files, or None if it has no such file."""
        return self.path / file if (self.path / file).is_file() else None


class Repository:
    """One commit of a model on the hub. It has the attributes of a `Folder`."""

    def __init__(self, name: str):
        self._given = name
        self._repository, _, revision = name.removeprefix(names.HUB_PREFIX).partition("@")
        self.revision = revision or "main"
        config = self.get(CONFIG)
        if config is None:
            raise InputError(f"--model={name} has no {CONFIG}. Choose a model that has one.")
        # A branch may move at any time, so all other files are taken from this one's commit.
        self.path = config.parent
        self.revision = self.path.name
        self.name = f"{names.HUB_PREFIX}{self._repository}@{self.revision}"

    def get(self, file: str) -> Path | None:
        """Returns the path of a file in the client's cache, which it downloads once."""
        hub = extra.library("huggingface_hub")
        errors = extra.library("huggingface_hub.errors")
        if _COMMIT.fullmatch(self.revision):  # What is known of a commit needs no network.
            known = hub.try_to_load_from_cache(self._repository, file, revision=self.revision)
            if known is not None:
                return Path(known) if isinstance(known, str) else None
        try:
            # The client logs each retry, and a failure gets one message here.
            with library_logs.hidden("huggingface_hub", below=logging.CRITICAL):
                return Path(hub.hf_hub_download(self._repository, file, revision=self.revision))
        except errors.RemoteEntryNotFoundError:
            return None
        except Exception as error:  # The client also lets through those of its HTTP library.
            raise InputError(f"--model={self._given}: {_cause(error)}") from error


def of(name: str) -> Folder | Repository:
    """Returns the source that a value of `--model` names."""
    return _repository(name) if names.is_on_hub(name) else Folder(name)


# So a branch is looked up once, and all parts of a process see the same commit.
_repository = functools.cache(Repository)


def _cause(error: Exception) -> str:
    errors = extra.library("huggingface_hub.errors")
    if isinstance(error, errors.HFValidationError):
        return f"write it as {names.HUB_PREFIX}OWNER/NAME, perhaps followed by @REVISION."
    if isinstance(error, errors.RevisionNotFoundError):
        return "the model has no such revision. Give a branch, a tag or a commit after the @."
    # The client wraps a refusal in its error for a file that it does not have.
    response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
    if getattr(response, "status_code", None) in (401, 403, 404):
        return (
            "the hub has no such model, or does not let you have it. Check the name. For a "
            "private or gated model, set HF_TOKEN."
        )
    if isinstance(error, OSError) and error.filename:
        return (
            f"cannot write {error.filename}: {error.strerror}. Set HF_HOME to a folder with room."
        )
    return (
        "the hub cannot be reached, and the model is not in its cache. Check the network and "
        "HF_HUB_OFFLINE, or download the model elsewhere and give its folder."
    )
