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


class Sample(NamedTuple):
    text: str
    valid: bool | None  # None if there is no checker.
    complaint: str | None
    copy: bool | None  # None if the training text was not at hand.


def fingerprint(text: str) -> bytes:
    """Equal for texts that differ in white space alone."""
    return hashlib.blake2b("".join(text.split()).encode(errors="replace"), digest_size=16).digest()


class Judge:
    """Refuses on creation if a checker is missing. Threads may call it at once."""

    def __init__(self, generation: Generation, config: SamplerConfig):
        self._language, self._seconds = generation.facts["language"], config.checker_seconds
        self._command = _command(config.checker) if config.checker is not None else []
        if self._language:
            checkers.version(self._language)
        elif config.min_kernels and not self._command:
            raise InputError(
                f"--min_kernels needs a checker, and {generation} did not train on a --language. "
                "Give your own as --checker."
            )
        self._known = self._training_texts(generation)

    def __call__(self, text: str) -> Sample:
        copy = None if self._known is None else self._key(text) in self._known
        if not (self._language or self._command):
            return Sample(text, None, None, copy)
        complaint = None if text.strip() else "empty"
        if self._language:
            complaint = complaint or checkers.complaint(text, self._language)
        if self._command:
            complaint = complaint or self._own_complaint(text)
        return Sample(text, complaint is None, complaint, copy)

    def _own_complaint(self, text: str) -> str | None:
        suffix = LANGUAGES[self._language].suffixes[0] if self._language else ".txt"
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"sample{suffix}")
            path.write_text(text, encoding="utf-8", errors="replace")
            try:
                accepted, output = programs.run(
                    [*self._command, str(path)], "", self._seconds, False
                )
            except OSError as error:
                raise InputError(
                    f"--checker: cannot run {self._command[0]}: {error.strerror}."
                ) from error
        said = output.replace(str(path), path.name).strip()[:200]
        return None if accepted else said or "refused by --checker"

    def _key(self, text: str) -> bytes:
        # A kernel's name is given to it, so it says nothing.
        return fingerprint(text.partition("(")[2] if self._language == "opencl" else text)

    def _training_texts(self, generation: Generation) -> set[bytes] | None:
        try:
            origin = corpus_of(generation).origin
        except InputError as error:
            _log.warning("Copies cannot be told. %s", error)
            return None
        assert origin
        texts = list(origin.stored.strings("x")[origin.division.splits["train"].rows])
        if self._language == "opencl":
            texts += [kernel for text in texts for kernel in kernels.split(text)]
        return set(map(self._key, texts))


def _command(text: str) -> list[str]:
    try:
        program, *arguments = shlex.split(text)
    except ValueError:
        raise InputError("--checker is empty, or has an unclosed quote.") from None
    if not (found := shutil.which(Path(program).expanduser())):
        raise InputError(
            f"--checker: {program} is not a program on PATH. Install it, or give its full path."
        )
    return [str(found), *arguments]
