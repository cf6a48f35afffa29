"""Runs one traced process on streams and on lanes."""

import contextlib

import numpy as np
import tensorflow as tf

from fedsim.runtime.config import MachineConfig
from fedsim.runtime.startup import open_runtime
from fedsim.training.trainer import Trainer
from tests.support import config_of, forget_client_states


@contextlib.contextmanager
def on_lanes(**options):
    with open_runtime(MachineConfig(execution="lanes", device="cpu", **options)) as runtime:
        yield runtime


def trainer_of(corpus, **options):
    return Trainer(config_of(**{"clients_per_round": len(corpus.train.sizes), **options}), corpus)


def three_rounds(trainer):
    """Returns the last state's tensors, and the rows of the rounds and of an evaluation."""
    forget_client_states(trainer)
    state, rows = trainer.process.initialize(), []
    for number in (1, 2, 3):
        state, outcome = trainer.round(state, number)
        rows.append(outcome.row)
    rows.append(trainer.evaluate(state).row)
    rows = [{k: v for k, v in row.items() if not k.startswith("time/")} for row in rows]
    return [np.asarray(tensor) for tensor in tf.nest.flatten(state)], rows


def assert_agree(found, expected, tolerance=1e-4):
    """Every column but those about windows, and every weight."""
    assert expected[0] and expected[1], "There is nothing to compare."
    for row, reference in zip(found[1], expected[1], strict=True):
        assert reference.keys() & {"train/loss", "eval/loss"}
        for name in (name for name in reference if not name.startswith("window/")):
            np.testing.assert_allclose(row[name], reference[name], 0, tolerance, err_msg=name)
    for tensor, reference in zip(found[0], expected[0], strict=True):
        np.testing.assert_allclose(tensor, reference, rtol=1e-4, atol=tolerance)


def assert_lanes_agree(corpus, lanes=None, **options):
    trainer = trainer_of(corpus, **options)
    expected = three_rounds(trainer)
    with on_lanes(lanes=lanes):
        found = three_rounds(trainer)
    assert "window/min_lanes" in found[1][0] and "window/min_lanes" not in expected[1][0]
    assert_agree(found, expected)
