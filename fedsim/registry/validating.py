"""A model's score on the held-out examples of the clients that lately trained it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from fedsim.base.errors import InputError
from fedsim.registry.config import ValidateConfig
from fedsim.registry.finding import Registry
from fedsim.registry.loading import corpus_of
from fedsim.runtime.config import MachineConfig
from fedsim.runtime.startup import open_runtime
from fedsim.training.layout import Layout
from fedsim.training.outputs import tensorboard_log
from fedsim.training.rows import Row, flatten


class Validation(NamedTuple):
    subject: str
    scores: Row
    folder: Path


def validate(config: ValidateConfig) -> Validation:
    registry = Registry(config.root_output_dir)
    generation = registry.find(config.model)
    name = f"{generation.run[:180]}-validation" if config.name is None else config.name
    layout = Layout.of(registry.root, name)
    if layout.hparams.exists():
        raise InputError(f'--name: "{name}" is a run, with a log of its own. Choose another.')
    first, corpus = max(1, generation.number - config.generations + 1), corpus_of(generation)
    recent = (g for g in registry.runs[generation.run] if first <= g.number <= generation.number)
    took_part = np.unique(np.concatenate([earlier.clients() for earlier in recent]))
    assert corpus.origin
    part, groups = "validation" if corpus.validation else "test", corpus.origin.division.splits
    split = getattr(corpus, part)
    is_recent = np.isin(groups[part].clients, groups["train"].clients[took_part])
    clients = np.flatnonzero(is_recent & (split.sizes > 0))
    if not len(took_part):
        raise InputError(
            f"No client took part in generations {first} to {generation.number}. Raise "
            "--generations, or choose a later model."
        )
    if not len(clients):
        raise InputError(
            f"None of the clients of generations {first} to {generation.number} has {part} "
            "examples. Raise --generations, or train with --validation_fraction=0.1."
        )
    with open_runtime(MachineConfig()):
        from fedsim.registry.scoring import Scorer

        scores = flatten(Scorer()(generation, split, clients).summary())
    scores |= {"num_clients": len(clients), "generation": generation.number}
    tensorboard_log.append(
        layout.logdir, flatten({"validate": scores}) | {"round_num": generation.round_num}
    )
    subject = (
        f"{generation} ({generation.name}), on the {part} examples of the clients of generations "
        f"{first} to {generation.number}"
    )
    return Validation(subject, scores, layout.logdir)
