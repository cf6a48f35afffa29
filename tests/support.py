"""Small corpora and short ways to train, for tests."""

import contextlib
import functools
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from fedsim.base.task import Task
from fedsim.data.corpus import ArraySplit, Corpus
from fedsim.training.config import RunConfig

UNEVEN = (13, 4, 1, 22, 9)  # With batches of 4 or 5, most clients end on a short one.
FEDSIM = [sys.executable, "-m", "fedsim"]
QUICK_COMPILING = {
    "xla_backend_optimization_level": 0,
    "xla_llvm_disable_expensive_passes": True,
    "xla_cpu_parallel_codegen_split_count": 1,
    "xla_cpu_use_fusion_emitters": False,
}


@contextlib.contextmanager
def started(command, **options):
    """As `Popen`, but leaving the block kills the process, where `Popen` would wait forever."""
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def corpus_of(sizes=UNEVEN, shape=(6,), classes=3, seed=0):
    rng = np.random.default_rng(seed)
    rule = rng.normal(size=(int(np.prod(shape)), classes))

    def split(sizes):
        x = rng.normal(size=(sum(sizes), *shape)).astype(np.float32)
        y = (x.reshape(len(x), -1) @ rule).argmax(1).astype(np.int32)
        return ArraySplit([f"c{i}" for i in range(len(sizes))], np.array(sizes), x, y)

    task = Task(
        "classification", shape, "float32", classes, classes=tuple(map(str, range(classes)))
    )
    return Corpus(task, split(sizes), split([7, 0, 12]), digest="test")


def write_texts(folder, texts_by_client, suffix=".txt"):
    for client, texts in texts_by_client.items():
        (folder / client).mkdir(parents=True)
        for number, text in enumerate(texts):
            (folder / client / f"{number}{suffix}").write_text(text)
    return folder


def sentences(seed=0, clients=4, each=12):
    rng, words = np.random.default_rng(seed), ["red", "green", "blue", "cat", "dog", "owl"]
    return {f"c{c}": [" ".join(rng.choice(words, 5)) for _ in range(each)] for c in range(clients)}


def clients_of(split):
    return [split.load(np.array([client])) for client in range(len(split.sizes))]


def config_of(**options):
    return RunConfig(**{"experiment_name": "e", "root_output_dir": "unused", **options})


def weights_of(state):
    return [np.asarray(weight, np.float64) for weight in state.global_model_weights.trainable]


def train_rounds(corpus, rounds, **options):
    """Trains on every client. Returns the trainer, all states from the first, and the rows."""
    from fedsim.training.trainer import Trainer

    everyone = np.arange(len(corpus.train.sizes))
    trainer = Trainer(config_of(clients_per_round=len(everyone), **options), corpus)
    states, rows = [trainer.process.initialize()], []
    for _ in range(rounds):
        state, outcome = trainer.train(states[-1], everyone)
        states.append(state)
        rows.append(outcome.row)
    return trainer, states, rows


def assert_close(found, expected, tolerance=2e-6):
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, atol=tolerance, rtol=1e-5)


def results_of(folder, name="e"):
    """The columns that must repeat exactly."""
    table = pd.read_csv(folder / f"{name}.results.csv.bz2")
    return table.loc[:, ~table.columns.str.startswith("time/")]


def assert_same_results(a, b):
    pd.testing.assert_frame_equal(a, b, check_exact=True)


def flags_of(folder, **options):
    options = {"experiment_name": "e", "root_output_dir": folder, **options}
    return [f"--{name}={value}" for name, value in options.items()]


def fedsim(*arguments, prefix=(), **popen):
    command = [*prefix, *FEDSIM, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **popen)


@functools.cache
def closed_network():
    """A command prefix for a network that has only loopback, where the system allows one."""
    unshare = ["unshare", "-n"] if os.geteuid() == 0 else ["unshare", "-rn"]
    prefix = [*unshare, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    works = shutil.which("unshare") and not subprocess.run([*prefix, "true"]).returncode
    return prefix if works else []


def verdicts_of(command, folder):
    """Runs a program that prints a line of JSON for each thing that it checked."""
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder, timeout=280)
    assert done.returncode == 0, done.stderr
    lines = (json.loads(line) for line in done.stdout.splitlines() if line.startswith("{"))
    return {name: verdict for line in lines for name, verdict in line.items()}


def slow_unless(names, is_quick):
    """Parameters, of which only some are in the usual run. `pytest --slow` adds the others."""
    return [
        name if is_quick(name) else pytest.param(name, marks=pytest.mark.slow) for name in names
    ]


def forget_client_states(trainer):
    """Lets a trainer start anew, without being traced again."""
    trainer.sampler.restore(vars(trainer).setdefault("unused_clock", trainer.sampler.to_arrays()))
    if states := trainer.client_states:
        states.commit()
        everyone = np.arange(len(states.versions))
        states.set(everyone, np.zeros((len(everyone), states.size)))
