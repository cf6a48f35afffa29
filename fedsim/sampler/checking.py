"""Verdicts on a sample: whether the checkers accept it, and whether it is a copy."""

import hashlib
import logging
import shlex
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from fedsim.base.errors import InputError
from fedsim.data.source import checkers, kernels, programs
from fedsim.data.source.languages import LANGUAGES
from fedsim.registry.loading import corpus_of
from fedsim.sampler.config import SamplerConfig
from fedsim.training.outputs.generations import Generation

_log = logging.getLogger(__name__)

_LONGEST_COMPLAINT = 200


class Sample(NamedTuple):
    """A generated text and its verdicts.

    Attributes:
      text: The text, with its start.
      valid: Whether every checker accepted it, or None if there is no checker.
      complaint: What the checker said that refused it.
      copy: Whether it is in the training text, or None if that text was not at hand.
    """

    text: str
    valid: bool | None
    complaint: str | None
    copy: bool | None


def fingerprint(text: str) -> bytes:
    """Returns a digest that is equal for texts that differ in white space alone."""
    without_space = "".join(text.split())
    return hashlib.blake2b(without_space.encode(errors="replace"), digest_size=16).digest()


class SampleChecker:
    """Runs the language's checker and the user's own. Threads may share one."""

    def __init__(self, generation: Generation, config: SamplerConfig):
        """Raises `InputError` if a checker that is needed is missing."""
        self._language = generation.facts["language"]
        self._user_command = [] if config.checker is None else _parse_command(config.checker)
        self._timeout_seconds = config.checker_seconds
        if self._language:
            checkers.version(self._language)  # Refuses if that checker is not installed.
        elif config.min_kernels and not self._user_command:
            raise InputError(
                f"--min_kernels needs a checker, and {generation} did not train on a --language. "
                "Give your own as --checker."
            )
        self._training_keys = self._keys_of_training_texts(generation)

    def check(self, text: str) -> Sample:
        """Returns the text with its verdicts."""
        is_copy = None if self._training_keys is None else self._key(text) in self._training_keys
        if not self._language and not self._user_command:
            return Sample(text, valid=None, complaint=None, copy=is_copy)
        complaint = self._first_complaint(text)
        return Sample(text, valid=complaint is None, complaint=complaint, copy=is_copy)

    def _first_complaint(self, text: str) -> str | None:
        if not text.strip():
            return "empty"
        complaint = checkers.complaint(text, self._language) if self._language else None
        if not complaint and self._user_command:
            return self._user_complaint(text)
        return complaint

    def _user_complaint(self, text: str) -> str | None:
        suffix = LANGUAGES[self._language].suffixes[0] if self._language else ".txt"
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"sample{suffix}")
            path.write_text(text, encoding="utf-8", errors="replace")
            command = [*self._user_command, str(path)]
            try:
                accepted, output = programs.run(
                    command, seconds=self._timeout_seconds, limit_memory=False
                )
            except OSError as error:
                raise InputError(
                    f"--checker: cannot run {command[0]}: {error.strerror}."
                ) from error
        if accepted:
            return None
        # The temporary folder's name would make the complaint differ from one time to the next.
        complaint = output.replace(str(path), path.name).strip()
        return complaint[:_LONGEST_COMPLAINT] or "refused by --checker"

    def _key(self, text: str) -> bytes:
        if self._language == "opencl":  # A kernel's name is given to it, so it says nothing.
            _, _, text = text.partition("(")
        return fingerprint(text)

    def _keys_of_training_texts(self, generation: Generation) -> set[bytes] | None:
        try:
            origin = corpus_of(generation).origin
        except InputError as error:
            _log.warning("Copies cannot be told. %s", error)
            return None
        assert origin
        training_rows = origin.division.splits["train"].rows
        texts = list(origin.stored.strings("x")[training_rows])
        if self._language == "opencl":  # A sample is one kernel, and a file may hold several.
            texts += [kernel for text in texts for kernel in kernels.split(text)]
        return set(map(self._key, texts))


def _parse_command(text: str) -> list[str]:
    try:
        program, *arguments = shlex.split(text)
    except ValueError:
        raise InputError("--checker is empty, or has an unclosed quote.") from None
    program_path = shutil.which(Path(program).expanduser())
    if not program_path:
        raise InputError(
            f"--checker: {program} is not a program on PATH. Install it, or give its full path."
        )
    return [str(program_path), *arguments]
