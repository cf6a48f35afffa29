"""Generations: the numbered models that a run publishes. Each is one file that never changes.

A run with validation data also has the generation `E:best`, whose place a better round takes.
If the clients have personal models, those are in a second file, in the folder `personal`.
"""

import contextlib
import dataclasses
import functools
import hashlib
import json
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import petname

from fedsim.base import files, seeds, zips
from fedsim.base.errors import InputError, later_format
from fedsim.base.task import Task
from fedsim.data.atomizers.vocabulary import Vocabulary
from fedsim.hub import base_model
from fedsim.hub.base_model import BaseModel
from fedsim.hub.tokenizer import Tokenizer
from fedsim.training.config import RunConfig, relocated
from fedsim.training.layout import Layout
from fedsim.training.outputs import personal_models

# A generation has the lowest version that holds it, so that earlier releases refuse only those that
# they could not use: 2 if it has no global model, and 3 if it needs a base model.
FORMAT_VERSION = 3

BEST = "best"  # The name of that generation. Its number is 0.
PERSONAL = "personal"  # The folder of personal models, within a run's folder of generations.

_FILE = re.compile(r"(?P<number>\d+)-(?P<name>[a-z-]+)\.zip")
_BEST_FILE = re.compile(r"best-(?P<round_num>\d+)\.zip")
_PARTS = ("trainable", "non_trainable")


@dataclasses.dataclass(frozen=True)
class Generation:
    """A published model. Its path gives its run, number and name; the rest is read on demand."""

    run: str
    number: int
    name: str
    path: Path
    client: str | None = None  # If it stands for this client's personal model.

    @classmethod
    def at(cls, path: Path) -> Self:
        """Returns the generation in a file, which may have been copied or renamed."""
        if not path.is_file():
            raise InputError(f"There is no file {path}. Give that of a model, in models/E.")
        if match := _FILE.fullmatch(path.name):
            return cls(path.parent.name, int(match["number"]), match["name"], path)
        return cls(
            path.parent.name, 0, BEST if _BEST_FILE.fullmatch(path.name) else path.stem, path
        )

    def __str__(self) -> str:
        return f"{self.run}:{self.number or self.name}"

    @property
    def title(self) -> str:
        """Its name for a sentence, which tells whose model it is."""
        return str(self) if self.client is None else f'{self} for the client "{self.client}"'

    @functools.cached_property
    def facts(self) -> dict[str, Any]:
        """The file's JSON: the run's options, the task, the scores and the digests."""
        with self._opened() as archive:
            facts = json.loads(archive.read("generation.json"))
            is_later = facts["format_version"] > FORMAT_VERSION
        if is_later:
            raise later_format(self.path)
        return facts

    def detached(self) -> Self:
        """Returns a copy whose facts outlast its file, and any change of the working folder."""
        return self._copy(path=self.path.absolute())

    def for_client(self, client: str | int | None) -> Self:
        """Returns a copy whose weights are this client's own, or for None the global ones."""
        if client is None:
            self.require_global_model()
        elif not self.has_personal_models:
            raise InputError(
                f"{self} has no personal models, so leave out the client. An algorithm such as "
                "ditto or fedper has them. The models of --finetune_epochs are not kept."
            )
        return self._copy(client=None if client is None else str(client))

    def _copy(self, **changes: Any) -> Self:
        """Returns a copy with these changes, which does not have to read the facts again."""
        copy = dataclasses.replace(self, **changes)
        vars(copy)["facts"] = self.facts
        return copy

    @property
    def has_global_model(self) -> bool:
        """If not, the server's weights are only the part that the clients' models share."""
        return self.facts.get("has_global_model", True)

    @property
    def has_personal_models(self) -> bool:
        """Whether it was published with a model for each training client."""
        return "personal_models" in self.facts

    def require_global_model(self, user: str | None = None) -> None:
        """Refuses a generation without one. `user` names what cannot take a client's instead."""
        if self.has_global_model:
            return
        fact = f"{self} has no global model, since each of its clients has its own."
        if user:
            raise InputError(
                f"{fact} {user} needs one, so choose another run. To use a client's model, give "
                "--client=ID to `fedsim predict` or `fedsim models export`."
            )
        raise InputError(f"{fact} Choose a client with --client=ID, or in Python with client=.")

    @property
    def id(self) -> str:
        """A digest, which tells it from a model that has taken the place of a removed one."""
        return self.facts["id"]

    @property
    def is_best(self) -> bool:
        """Whether it is `E:best`."""
        return self.name == BEST

    @property
    def round_num(self) -> int:
        return self.facts["round_num"]

    @property
    def config(self) -> RunConfig:
        """The run's config. Its paths follow the output folder, if they moved along with it."""
        config = RunConfig.from_json(
            self.facts["spec"], experiment_name=self.run, root_output_dir="."
        )
        old_root = self.facts.get("root_output_dir")
        root = str(self.path.absolute().parents[2])
        return config if old_root in (None, root) else relocated(config, old_root, root)

    @functools.cached_property
    def base(self) -> BaseModel | None:
        """The pretrained model that it was fine-tuned from, which is downloaded if need be."""
        if "base" not in self.facts:
            return None
        name = str(self.config.model)
        try:
            base = base_model.find(name)
        except InputError as error:
            cause = error if self.facts["base"]["revision"] else f"Put it back at {name}."
            raise InputError(f"{self} needs its base model. {cause}") from error
        if base.digest != self.facts["base"]["digest"]:
            raise InputError(
                f"The files of {name} have changed since it trained {self}. Restore them."
            )
        return base

    @property
    def vocabulary(self) -> Vocabulary | Tokenizer | None:
        """That of a language model."""
        stored = self.facts["vocabulary"]
        if not stored:
            return None
        return self.base.tokenizer if self.base else Vocabulary.from_json(stored)

    @property
    def task(self) -> Task:
        # Early releases stored these beside the task, and not in it.
        details = {
            "target_mean": self.facts["target"]["mean"],
            "target_scale": self.facts["target"]["scale"],
            "classes": self.facts["classes"],
        }
        if "token_lengths" not in self.facts["task"] and (vocabulary := self.vocabulary):
            details["token_lengths"] = vocabulary.lengths
        return Task.from_json(details | self.facts["task"])

    def weights(self) -> tuple[list[np.ndarray], ...]:
        """Returns the trainable weights and the others, of the global model or of `client`'s."""
        if self.client is None:
            self.require_global_model()
            return self.server_weights()
        path = self.path.parent / PERSONAL / Path(self.facts["personal_models"]).name
        if not self.path.exists():
            raise InputError(
                f"{self.path} is gone, as after --overwrite, and its personal models with it. Load "
                "a model that the run has now."
            )
        if not path.exists():
            raise InputError(
                f"The personal models of {self} are no longer in {path}. A run removes those of "
                f"its older generations to save room. Use {self.run}:latest, or restore the file."
            )
        return personal_models.read(path, self.facts, self.server_weights(), self.client)

    def server_weights(self) -> tuple[list[np.ndarray], ...]:
        """Returns what the server held. It has every model's shapes, but need not be a model."""
        counts = self.facts["weights"]
        with self._opened() as archive:
            return tuple(
                [zips.read_array(archive, f"{part}/{i}.npy") for i in range(counts[part])]
                for part in _PARTS
            )

    def clients(self) -> np.ndarray:
        """Returns the numbers of the clients that took part since the generation before.

        For `E:best`, they are those of all the rounds up to its own.
        """
        with self._opened() as archive:
            return zips.read_array(archive, "clients.npy")

    @contextlib.contextmanager
    def _opened(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                yield archive
        except zips.DAMAGE as error:
            raise InputError(
                f"The model {self.path} is damaged ({error}). Restore it, or remove it."
            ) from error


def listing(folder: Path) -> list[Generation]:
    """Returns the generations in one run's folder, oldest first."""
    found = []
    for path in folder.glob("*.zip"):
        if match := _FILE.fullmatch(path.name):
            found.append(Generation(folder.name, int(match["number"]), match["name"], path))
    return sorted(found, key=lambda generation: generation.number)


def latest(layout: Layout) -> Generation | None:
    """Returns a run's newest generation, if it has any."""
    return next(reversed(listing(layout.models)), None)


def best_files(folder: Path) -> dict[int, Path]:
    """Returns the files of one run's best rounds, by round."""
    matches = {path: _BEST_FILE.fullmatch(path.name) for path in folder.glob("best-*.zip")}
    return {int(match["round_num"]): path for path, match in matches.items() if match}


def best(folder: Path) -> Generation | None:
    """Returns one run's generation `E:best`, if it has one."""
    paths = best_files(folder)
    return Generation.at(paths[max(paths)]) if paths else None


def personal_file(folder: Path, number: int, round_num: int) -> Path:
    """Returns the place of the personal models of a generation, or for 0 of the best."""
    name = f"{number:06}.zip" if number else f"{BEST}-{round_num:06}.zip"
    return folder / PERSONAL / name


def publish(
    layout: Layout,
    number: int,
    facts: dict[str, object],
    weights: Sequence[Sequence[np.ndarray]],
    clients: np.ndarray,
) -> Generation:
    """Writes a generation, or for 0 the best. `weights` has the trainable ones, and the others."""
    parts = dict(zip(_PARTS, weights, strict=True))
    arrays = {f"{part}/{i}.npy": array for part in parts for i, array in enumerate(parts[part])}
    digest = hashlib.sha256(f"{layout.name}:{number} {facts['corpus_digest']}".encode())
    for array in arrays.values():
        digest.update(array.tobytes())
    if "base" in facts:
        digest.update(str(facts["base_digest"]).encode())
    if "personal_models" in facts:  # They may differ where the server's weights do not.
        digest.update(f"{facts['config_digest']} {facts['round_num']}".encode())
    header = {
        "format_version": _version_for(facts),
        "id": digest.hexdigest()[:32],
        **facts,
        "root_output_dir": str(layout.root.absolute()),
        "weights": {part: len(parts[part]) for part in parts},
    }
    name = _memorable_name(digest.hexdigest())
    file_name = f"{number:06}-{name}.zip" if number else f"{BEST}-{facts['round_num']:06}.zip"
    path = layout.models / file_name
    with files.writing(path):
        layout.models.mkdir(parents=True, exist_ok=True)
        with files.atomic(path, durable=True) as file, zipfile.ZipFile(file, "w") as archive:
            archive.writestr("generation.json", json.dumps(header, indent=1))
            for member, array in arrays.items():
                zips.write_array(archive, member, array)
            zips.write_array(archive, "clients.npy", clients)
    return Generation.at(path)


def _version_for(facts: dict[str, object]) -> int:
    if "base" in facts:
        return 3
    return 1 if facts.get("has_global_model", True) else 2


def _memorable_name(digest: str) -> str:
    """Returns a name such as "constantly-eager-octopus", which the digest decides."""
    rng = seeds.generator(0, digest)
    words = (petname.adverbs, petname.adjectives, petname.names)
    return "-".join(rng.choice(choices) for choices in words)
