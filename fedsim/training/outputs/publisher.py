"""Publishes a run's generations, each with all that it takes to use it without the run."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fedsim.base import files
from fedsim.base.model import WeightNames
from fedsim.base.options import options_of
from fedsim.data.corpus import Corpus
from fedsim.data.encoding import description
from fedsim.hub.base_model import BaseModel
from fedsim.runtime.config import MachineConfig
from fedsim.training import interrupts
from fedsim.training.config import RunConfig, anchored
from fedsim.training.layout import Layout
from fedsim.training.outputs import generations, personal_models
from fedsim.training.outputs.output import Output
from fedsim.training.outputs.personal_models import Weights
from fedsim.training.rows import Row
from fedsim.training.run_state import RunState

if TYPE_CHECKING:
    import tensorflow_federated as tff

# The bytes that the personal models of a run's older generations may take in all.
ROOM_FOR_OLDER_MODELS = 1 << 30


class Source(NamedTuple):
    """What a generation is made from."""

    weights: Callable[[RunState], "tff.learning.models.ModelWeights"]
    weight_names: WeightNames
    participants: Callable[[range], np.ndarray]  # The clients that took part in some rounds.
    uses_compile: bool  # Whether the run goes by what its Keras model was compiled with.
    has_global_model: bool = True
    # Each client's id and own model, if it has one. Only the latest round's can be asked for.
    personal_models: Callable[[RunState], Iterable[tuple[str, Weights]]] | None = None
    base: BaseModel | None = None  # The pretrained model that the run starts from.


class Publisher(Output):
    """Publishes the run's models every `--rounds_per_model` rounds, and after the last."""

    def __init__(
        self,
        config: RunConfig,
        corpus: Corpus,
        digests: dict[str, str],
        source: Source,
        save_checkpoint: Callable[[RunState], None],
    ):
        self._base = source.base
        # Its generations name the very revision, since a branch may move.
        self._config = dataclasses.replace(config, model=self._base.name) if self._base else config
        self._corpus = corpus
        self._digests = digests
        self._source = source
        self._save_checkpoint = save_checkpoint
        self._layout = Layout.of(config.root_output_dir, config.experiment_name)
        self._latest = generations.latest(self._layout)

    def keep(self, state: RunState) -> None:
        published_round = self._latest.round_num if self._latest else 0
        is_due = state.is_last or state.round_num % self._config.rounds_per_model == 0
        if not is_due or state.round_num <= published_round:
            return
        self._save_checkpoint(state)  # So a resumed run never goes back behind a generation.
        number = self._latest.number + 1 if self._latest else 1
        self._write_personal_models(state, number)  # First, so that no generation lacks them.
        with interrupts.deferred():
            self._latest = self._publish(state, number, after_round=published_round)
            self._remove_older_personal_models()

    def prepare_best(self, state: RunState) -> None:
        """Writes what `publish_best` could no longer get once the run has gone on."""
        self._write_personal_models(state, number=0)

    def publish_best(self, state: RunState) -> None:
        """Publishes a round's model as `E:best`."""
        with interrupts.deferred():
            self._publish(state, number=0, after_round=0)

    def _publish(self, state: RunState, number: int, after_round: int) -> generations.Generation:
        clients = self._source.participants(range(after_round + 1, state.round_num + 1))
        names = self._source.weight_names
        facts = _describe(self._config, self._corpus, state.row) | self._digests
        facts["weight_names"] = [*names.trainable, *names.non_trainable]
        facts["uses_compile"] = self._source.uses_compile
        facts |= self._encoding
        if self._base:
            facts["base"] = self._base.to_json()
        if self._source.personal_models:
            path = generations.personal_file(self._layout.models, number, state.round_num)
            facts["personal_models"] = path.name
            facts["has_global_model"] = self._source.has_global_model
        weights = self._source.weights(state)
        return generations.publish(self._layout, number, facts, weights, clients)

    def _write_personal_models(self, state: RunState, number: int) -> None:
        if self._source.personal_models is None:
            return
        path = generations.personal_file(self._layout.models, number, state.round_num)
        origin = {"round_num": state.round_num, **self._digests}
        models = self._source.personal_models(state)
        personal_models.write(path, origin, self._source.weights(state), models)

    def _remove_older_personal_models(self) -> None:
        """Keeps those of the latest generation, and of as many before it as there is room for."""
        folder = self._layout.models / generations.PERSONAL
        numbered = [path for path in folder.glob("*.zip") if path.stem.isdecimal()]
        newest_first = sorted(numbered, key=lambda path: -int(path.stem))
        num_bytes = 0
        with files.writing(folder):
            for path in newest_first[1:]:
                num_bytes += path.stat().st_size
                if num_bytes > ROOM_FOR_OLDER_MODELS:
                    path.unlink()

    @functools.cached_property
    def _encoding(self) -> dict[str, object]:
        """The facts by which the model reads new examples without the corpus."""
        assert self._corpus.origin
        if self._corpus.task.kind == "text":
            return {}
        return {
            "encoding": description.describe(self._corpus),
            "has_gaps": self._corpus.origin.has_gaps,
        }


def _describe(config: RunConfig, corpus: Corpus, row: Row) -> dict[str, object]:
    assert corpus.origin
    task = corpus.task
    scores = {column: value for column, value in row.items() if column.startswith("eval/")}
    return {
        "round_num": row["round_num"],
        "spec": _portable_spec(config),
        "task": task.to_json(),
        "vocabulary": corpus.vocabulary.to_json() if corpus.vocabulary else None,
        "language": corpus.language,
        "classes": corpus.classes,
        "inputs": corpus.origin.inputs,
        "target": {"mean": task.target_mean, "scale": task.target_scale},
        "corpus_id": corpus.id,
        "problem": _problem(config, corpus),
        "metrics": {column: value for column, value in scores.items() if math.isfinite(value)},
    }


def _portable_spec(config: RunConfig) -> dict[str, object]:
    """Returns the config with absolute paths, and without what concerns this machine alone."""
    values = {name: anchored(name, getattr(config, name)) for name in options_of(RunConfig)}
    for declared in options_of(MachineConfig).values():
        if not declared.defines_run:
            values[declared.name] = declared.default
    spec = dataclasses.replace(config, **values).to_json()
    for name in ("experiment_name", "root_output_dir", "resume", "overwrite"):
        spec.pop(name, None)
    return spec


def _problem(config: RunConfig, corpus: Corpus) -> dict[str, object]:
    """Two models' losses on one example can be compared if they agree in all of this."""
    assert corpus.origin
    stored = corpus.origin.stored
    problem: dict[str, object] = {"kind of task": corpus.task.kind, "language": corpus.language}
    if corpus.language:  # Otherwise one file could pass for two, and be held out and trained on.
        for name in ("preprocess", "rename_identifiers", "encoding"):
            problem[f"corpus's --{name}"] = stored.options.get(name)
    if corpus.vocabulary:
        return problem | {
            "treatment of unknown characters": corpus.vocabulary.exact,
            "characters to predict": bool(stored.traits.get("last_label_only")),
        }
    if targets := corpus.task.targets:  # Their losses are added up, each in its scaled unit.
        problem["classes of their targets"] = [own.classes for _, own in targets]
        problem["scaling of their targets"] = [own.target_scale for _, own in targets]
    dtype, shape = stored.shapes["x"]
    columns = stored.traits.get("columns", {})
    return problem | {
        "form of their inputs": [dtype, *shape[1:]],
        "columns": [[name.casefold(), words is None] for name, words in columns.items()],
        "labels": [stored.options.get("label_column", "").casefold(), *corpus.classes],
        "data to reconstruct": corpus.digest if config.reconstruct else config.reconstruct,
    }
