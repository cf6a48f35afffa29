"""A model's score on the held-out examples of the clients that lately trained it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data.corpus import Corpus
from fedsim.registry.config import ValidateConfig
from fedsim.registry.loading import corpus_of
from fedsim.runtime.config import MachineConfig
from fedsim.runtime.startup import open_runtime
from fedsim.training.layout import Layout
from fedsim.training.outputs import tensorboard_log
from fedsim.training.outputs.generations import Generation
from fedsim.training.outputs.registry import Registry
from fedsim.training.rows import Row, flatten

_LONGEST_RUN_NAME = 180  # Leaves room for a suffix within the longest name that a log may have.


class Validation(NamedTuple):
    """What `fedsim validate` reports."""

    subject: str  # Which model was scored on which examples, in words.
    scores: Row
    folder: Path  # The TensorBoard log that the scores were added to.


def validate(config: ValidateConfig) -> Validation:
    """Does what `fedsim validate` does, but for the printing."""
    registry = Registry(config.root_output_dir)
    generation = registry.find(config.model)
    generation.require_global_model("Validation")
    logdir = _log_folder(registry.root, generation, config.name)
    corpus = corpus_of(generation)
    split_name = "validation" if corpus.validation else "test"

    recent, span = _recent(registry, generation, config.generations)
    participants = np.unique(np.concatenate([other.clients() for other in recent]))
    if not len(participants):
        raise InputError(
            f"No client took part in {span}. Raise --generations, or choose a later model."
        )
    clients = _with_examples_in(corpus, split_name, participants)
    if not len(clients):
        raise InputError(
            f"None of the clients of {span} has {split_name} examples. Raise --generations, or "
            "train with --validation_fraction=0.1."
        )

    with open_runtime(MachineConfig()):
        from fedsim.registry.scoring import Scorer

        client_scores = Scorer(as_in_run=True)(generation, getattr(corpus, split_name), clients)
        scores = flatten(client_scores.summary())
    scores |= {"num_clients": len(clients), "generation": generation.number}
    row = flatten({"validate": scores}) | {"round_num": generation.round_num}
    tensorboard_log.append(logdir, row)
    subject = (
        f"{generation} ({generation.name}), on the {split_name} examples of the clients of {span}"
    )
    return Validation(subject, scores, logdir)


def _recent(registry: Registry, generation: Generation, count: int) -> tuple[list[Generation], str]:
    """Returns the generations whose clients count, and those in words."""
    if generation.is_best:  # It holds the clients of all its rounds.
        return [generation], f"rounds 1 to {generation.round_num}"
    last = generation.number
    first = max(1, last - count + 1)
    recent = [other for other in registry.runs[generation.run] if first <= other.number <= last]
    return recent, f"generations {first} to {last}"


def _log_folder(root: Path, generation: Generation, name: str | None) -> Path:
    if name is None:
        name = f"{generation.run[:_LONGEST_RUN_NAME]}-validation"
    layout = Layout.of(root, name)
    if layout.hparams.exists():
        raise InputError(f'--name: "{name}" is a run, with a log of its own. Choose another.')
    return layout.logdir


def _with_examples_in(corpus: Corpus, split_name: str, training_clients: np.ndarray) -> np.ndarray:
    """Given clients' indices in the training split, returns those in another, if they have any."""
    assert corpus.origin
    splits = corpus.origin.division.splits
    is_wanted = np.isin(splits[split_name].clients, splits["train"].clients[training_clients])
    has_examples = getattr(corpus, split_name).sizes > 0
    return np.flatnonzero(is_wanted & has_examples)
