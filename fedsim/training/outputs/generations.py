"""Generations: the numbered models that a run publishes. Each is one file that never changes."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import math
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import petname

from fedsim.base import files, seeds, zips
from fedsim.base.errors import InputError, later_format
from fedsim.base.options import options_of
from fedsim.base.task import Task
from fedsim.data.atomizers.vocabulary import Vocabulary
from fedsim.data.corpus import Corpus
from fedsim.runtime.config import MachineConfig
from fedsim.training.config import RunConfig, anchored, relocated
from fedsim.training.layout import Layout
from fedsim.training.outputs.results import Row

FORMAT_VERSION = 1

_FILE = re.compile(r"(\d+)-([a-z-]+)\.zip")
_PARTS = ("trainable", "non_trainable")


@dataclasses.dataclass(frozen=True)
class Generation:
    """Its run, number and name are in its path; the rest is read when it is asked for."""

    run: str
    number: int
    name: str
    path: Path

    def __str__(self) -> str:
        return f"{self.run}:{self.number}"

    @functools.cached_property
    def facts(self) -> dict[str, Any]:
        with self._opened() as archive:
            facts = json.loads(archive.read("generation.json"))
            is_later = facts["format_version"] > FORMAT_VERSION
        if is_later:
            raise later_format(self.path)
        return facts

    @property
    def id(self) -> str:
        """Tells it from a model that has taken the place of a removed one."""
        return self.facts["id"]

    @property
    def round_num(self) -> int:
        return self.facts["round_num"]

    @property
    def config(self) -> RunConfig:
        """Its paths follow the output folder, if they have moved along with it."""
        config = RunConfig.from_json(
            self.facts["spec"], experiment_name=self.run, root_output_dir="."
        )
        then = self.facts.get("root_output_dir")
        now = str(self.path.absolute().parents[2])
        return config if then in (None, now) else relocated(config, then, now)

    @property
    def vocabulary(self) -> Vocabulary | None:
        stored = self.facts["vocabulary"]
        return stored and Vocabulary.from_json(stored)

    @property
    def task(self) -> Task:
        task, vocabulary = self.facts["task"], self.vocabulary
        lengths = vocabulary.lengths if vocabulary else ()
        return Task(
            **task | {"input_shape": tuple(task["input_shape"])},
            token_lengths=lengths,
            target_mean=self.facts["target"]["mean"],
            target_scale=self.facts["target"]["scale"],
        )

    def weights(self) -> tuple[list[np.ndarray], ...]:
        """The trainable ones, and the others."""
        counts = self.facts["weights"]
        with self._opened() as archive:
            return tuple(
                [zips.read_array(archive, f"{part}/{i}.npy") for i in range(counts[part])]
                for part in _PARTS
            )

    def clients(self) -> np.ndarray:
        """The numbers of those that took part since the generation before."""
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
    """Those in one run's folder, oldest first."""
    matches = ((_FILE.fullmatch(path.name), path) for path in folder.glob("*.zip"))
    found = (Generation(folder.name, int(m[1]), m[2], path) for m, path in matches if m)
    return sorted(found, key=lambda generation: generation.number)


def latest(layout: Layout) -> Generation | None:
    return next(reversed(listing(layout.models)), None)


def describe(config: RunConfig, corpus: Corpus, row: Row) -> dict[str, Any]:
    """All that it takes to use a model without its run or its corpus."""
    options, origin = options_of(RunConfig), corpus.origin
    assert origin
    machine = options_of(MachineConfig).values()
    local = {declared.name: declared.default for declared in machine if not declared.defines_run}
    paths = {name: anchored(name, getattr(config, name)) for name in options if name not in local}
    spec = dataclasses.replace(config, **local, **paths).to_json()
    task = dataclasses.asdict(corpus.task)
    del spec["experiment_name"], spec["root_output_dir"], spec["resume"]
    del task["token_lengths"], task["target_mean"], task["target_scale"]
    return {
        "round_num": row["round_num"],
        "spec": spec,
        "task": task,
        "vocabulary": corpus.vocabulary and corpus.vocabulary.to_json(),
        "language": corpus.language,
        "classes": corpus.classes,
        "inputs": origin.inputs,
        "target": {"mean": corpus.task.target_mean, "scale": corpus.task.target_scale},
        "corpus_id": corpus.id,
        "problem": _problem(config, corpus),
        "metrics": {n: v for n, v in row.items() if n.startswith("eval/") and math.isfinite(v)},
    }


def _problem(config: RunConfig, corpus: Corpus) -> dict[str, Any]:
    """Two models' losses on one example can be compared if they agree in all of this."""
    assert corpus.origin
    stored, vocabulary = corpus.origin.stored, corpus.vocabulary
    problem: dict[str, Any] = {"kind of task": corpus.task.kind, "language": corpus.language}
    if corpus.language:  # Else one file could pass for two, and be both held out and trained on.
        preparing = ("preprocess", "rename_identifiers", "encoding")
        problem |= {f"corpus's --{name}": stored.options.get(name) for name in preparing}
    if vocabulary:
        return problem | {
            "treatment of unknown characters": vocabulary.exact,
            "characters to predict": bool(stored.traits.get("last_label_only")),
        }
    dtype, shape = stored.shapes["x"]
    columns = stored.traits.get("columns", {})
    return problem | {
        "form of their inputs": [dtype, *shape[1:]],
        "columns": [[name.casefold(), words is None] for name, words in columns.items()],
        "labels": [stored.options.get("label_column", "").casefold(), *corpus.classes],
        "data to reconstruct": config.reconstruct and corpus.digest,
    }


def publish(
    layout: Layout,
    before: Generation | None,
    facts: dict[str, Any],
    weights: Any,
    clients: np.ndarray,
) -> Generation:
    number, parts = before.number + 1 if before else 1, dict(zip(_PARTS, weights, strict=True))
    digest = hashlib.sha256(f"{layout.name}:{number} {facts['corpus_digest']}".encode())
    arrays = {f"{part}/{i}.npy": w for part in parts for i, w in enumerate(parts[part])}
    for array in arrays.values():
        digest.update(array.tobytes())
    rng = seeds.generator(0, digest.hexdigest())
    name = "-".join(map(rng.choice, (petname.adverbs, petname.adjectives, petname.names)))
    header = {"format_version": FORMAT_VERSION, "id": digest.hexdigest()[:32], **facts}
    header["root_output_dir"] = str(layout.root.absolute())
    header["weights"] = {part: len(parts[part]) for part in parts}
    path = layout.models / f"{number:06}-{name}.zip"
    with files.writing(path):
        layout.models.mkdir(parents=True, exist_ok=True)
        with files.atomic(path, durable=True) as file, zipfile.ZipFile(file, "w") as archive:
            archive.writestr("generation.json", json.dumps(header, indent=1))
            for member, array in (arrays | {"clients.npy": clients}).items():
                zips.write_array(archive, member, array)
    return Generation(layout.name, number, name, path)
