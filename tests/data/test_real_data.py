"""Published data sets as they are, against the counts that their sources give."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from fedsim.cli.main import main

ROOT = Path(__file__).resolve().parents[2]
PATIENTS = {
    "client_column": "subject#",
    "label_column": "total_UPDRS",
    "ignore_columns": ["motor_UPDRS"],
}
SENTENCES = {"text_column": "1", "label_column": "2"}
ROLES = {"text_column": "text"}

# Options, the task, and the examples and clients of each stored split.
SETS = {
    "tables/heart_disease": ({}, ("classification", (13,)), {"train": (920, 4)}),
    "tables/parkinsons": (PATIENTS, ("regression", (19,)), {"train": (5875, 42)}),
    "sentences": (SENTENCES, ("classification", (36,)), {"train": (3000, 3)}),
    "shakespeare/lines.csv.gz": (ROLES, ("text", (80,)), {"train": (30_913, 1338)}),
    "shakespeare": ({}, ("text", (80,)), {"train": (16_068, 715), "test": (2356, 715)}),
    "mnist": ({}, ("classification", (28, 28)), {"train": (60_000, 0), "test": (10_000, 0)}),
    "leaf/femnist.tar.gz": (
        {},
        ("classification", (28, 28)),
        {"train": (14_708, 105), "test": (1685, 105)},
    ),
    # The test file's num_samples adds up to 4,671, which is 79 a role more than it holds.
    "leaf/shakespeare.tar.gz": ({}, ("text", (80,)), {"train": (41_990, 10), "test": (3881, 10)}),
}


@pytest.mark.parametrize("name", SETS)
def test_a_published_set_loads_as_it_is(name, shared, store, load, examples):
    options, task, counts = SETS[name]
    corpus = load(shared / "data" / name, **options)
    assert (corpus.task.kind, corpus.task.input_shape) == task
    splits = store(corpus.id).splits
    assert {name: (s["examples"], s["clients"]) for name, s in splits.items()} == counts
    assert all(np.isfinite(array).all() for array in examples(corpus.train))


@pytest.mark.usefixtures("runtime")
def test_the_documented_parkinsons_flags_leave_no_client_out(shared, tmp_path, monkeypatch, caplog):
    page = (ROOT / "docs/reference/layouts.md").read_text()
    flags = shlex.split(re.search("`(--data=parkinsons.*?)`", page)[1])
    monkeypatch.chdir(shared / "data/tables/parkinsons")
    run = ["train", f"--root_output_dir={tmp_path}", "--total_rounds=2", "--clients_per_round=42"]
    assert main([*run, "--exp_name=documented", *flags]) == 0
    assert not caplog.text
    assert main([*run, "--exp_name=fast", *flags, "--client_learning_rate=0.1"]) == 0
    assert caplog.text.count("non-finite update") == 2
    assert caplog.text.count("Lower --client_learning_rate") == 1


def test_shakespeare_gives_tffs_windows_and_vocabulary(shared, load):
    corpus = load(shared / "data/shakespeare")
    assert (corpus.train.sizes.sum(), corpus.test.sizes.sum()) == (37_784, 5490)
    assert corpus.task.num_outputs == 90


def test_mnist_divides_by_writer(shared, load):
    folder = shared / "data/mnist"
    files = [folder / f"qmnist-{split}-labels.tsv.gz" for split in ("train", "test")]
    corpus = load(folder, client_ids=files, client_column="3")
    sizes = [(len(s.sizes), s.sizes.min(), s.sizes.max()) for s in (corpus.train, corpus.test)]
    assert sizes == [(539, 19, 131), (297, 8, 130)]
    assert not set(corpus.train.ids) & set(corpus.test.ids)
