"""What clients keep: its file, its way through the runtime, and its part of a checkpoint."""

import os
import shutil
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import fedsim
from fedsim.base import zips
from fedsim.runtime.streams.client_pass import BoundPass
from fedsim.training.client_state import ClientStates
from fedsim.training.outputs import checkpoints
from fedsim.training.outputs.state_files import SavedStates
from tests.support import corpus_of, train_rounds


class Run:
    """Changes random states and saves them, with the truth in an array beside them."""

    def __init__(self, folder, num_clients=40, size=3):
        self.folder = folder
        self.states = ClientStates(size, num_clients, None)
        self.saved = SavedStates(self.states)
        self.truth = np.zeros((num_clients, size), np.float32)
        self.round_num = 0
        self.rng = np.random.default_rng(0)

    def change(self, count):
        clients = self.rng.permutation(len(self.truth))[:count]
        self.truth[clients] = self.rng.normal(size=self.truth[clients].shape)
        self.states.set(clients, self.truth[clients])
        self.round_num += 1

    def save(self):
        checkpoint = checkpoints.Checkpoint(self.round_num, [], b"", {}, self.saved)
        checkpoints.save(self.folder, checkpoint)

    def resumed(self, folder=None):
        run = Run(folder or self.folder, *self.truth.shape)
        checkpoint = checkpoints.load_newest(run.folder)
        checkpoints.restore_clients(checkpoint, run.saved)
        run.round_num = checkpoint.round_num
        run.truth = run.states.load(np.arange(len(self.truth)))
        run.rng = self.rng
        return run

    def rows_by_file(self):
        rows = {}
        for path in self.folder.glob("*.npz"):
            with np.load(path) as file:
                rows[int(path.stem.removeprefix("clients_"))] = len(file["vectors"])
        return rows


def test_a_draft_is_unseen_until_proposed_and_unsaved_until_committed(tmp_path):
    states = ClientStates(2, 4, tmp_path)
    states.set(np.array([0, 1]), np.array([[1, 1], [2, 2]]))
    everyone = np.arange(4)
    draft = states.draft(np.array([3, 1, 0]))
    draft.write(np.array([1, 2]), np.array([[7, 7], [8, 8]]))
    draft.write(np.array([0, 1]), np.array([[5, 5], [6, 6]]))  # Client 1 is retried.
    assert states.load(everyone)[:, 0].tolist() == [1, 2, 0, 0]
    states.propose(draft, left_out=[0])
    assert states.load(np.array([0, 1, 2, 3, -1]))[:, 0].tolist() == [1, 6, 0, 5, 0]
    assert states.load_committed(everyone)[:, 0].tolist() == [1, 2, 0, 0]
    states.commit()
    assert states.load_committed(everyone)[:, 0].tolist() == [1, 6, 0, 5]


def test_checkpoints_cost_what_changed_and_the_disk_stays_bounded(tmp_path):
    run = Run(tmp_path)
    run.change(40)
    run.save()
    run.change(3)
    run.save()
    assert run.rows_by_file() == {1: 40, 2: 3}
    changed = written = 43
    for count in run.rng.choice([0, 1, 5, 15, 30], 60):
        run.change(count)
        run.save()
        rows = run.rows_by_file()
        changed += count
        written += rows.get(run.round_num, 0)
        assert sum(rows.values()) <= 4 * 40 and written <= 2 * changed
        assert run.states._num_slots <= 2 * 40
        resumed = run.resumed()
        np.testing.assert_array_equal(resumed.truth, run.truth)
        if run.round_num % 7 == 0:
            run = resumed
    assert written > changed, "No file was ever taken over."


def test_a_kill_before_any_step_of_saving_leaves_a_whole_round(tmp_path, monkeypatch):
    """A kill runs no handler, so it leaves the folder as a copy made at that moment is."""
    run = Run(tmp_path / "run")
    run.change(40)
    run.save()
    truths = {1: run.truth.copy()}
    copies = []

    def after_a_copy(function):
        def step(*arguments, **keywords):
            copy = shutil.copytree(run.folder, tmp_path / str(len(copies)))
            copies.append((copy, run.round_num))
            return function(*arguments, **keywords)

        return step

    with monkeypatch.context() as patch:
        for owner, name in ((Path, "replace"), (Path, "unlink"), (zips, "write_array")):
            patch.setattr(owner, name, after_a_copy(getattr(owner, name)))
        for count in (5, 25, 5, 25, 5):
            run.change(count)
            truths[run.round_num] = run.truth.copy()
            run.save()
    assert len(copies) > 20
    for copy, round_num in copies:
        resumed = run.resumed(copy)
        assert resumed.round_num in (round_num - 1, round_num)
        np.testing.assert_array_equal(resumed.truth, truths[resumed.round_num])
        resumed.change(2)
        resumed.save()
        np.testing.assert_array_equal(resumed.resumed().truth, resumed.truth)
        assert not list(copy.glob(".*"))


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[content.index(b"vectors.npy") + 170] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [flip_a_bit, os.remove])
def test_a_checkpoint_whose_state_file_is_damaged_is_passed_over(tmp_path, caplog, damage):
    run = Run(tmp_path)
    for count in (40, 5, 5):
        run.change(count)
        run.save()
    damage(tmp_path / "clients_000002.npz")
    run = run.resumed()
    assert run.round_num == 1 and "clients_000002.npz" in caplog.text
    run.change(5)
    run.save()  # Round 3 of the first attempt must not take this for its own file.
    assert run.resumed().round_num == 2


def test_a_folder_that_is_emptied_during_a_run_gets_all_states_again(tmp_path):
    run = Run(tmp_path / "run")
    run.change(40)
    run.save()
    shutil.rmtree(run.folder)
    run.change(1)
    run.save()
    np.testing.assert_array_equal(run.resumed().truth, run.truth)


def test_saving_and_restoring_hold_few_states_in_memory(tmp_path):
    run = Run(tmp_path, num_clients=1000, size=8000)
    run.change(1000)
    tracemalloc.start()
    run.save()
    restored = SavedStates(ClientStates(8000, 1000, tmp_path))
    checkpoints.restore_clients(checkpoints.load_newest(tmp_path), restored)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < run.truth.nbytes / 4
    np.testing.assert_array_equal(restored.states.load(np.arange(1000)), run.truth)


def test_the_states_of_a_version_1_checkpoint_go_on_in_version_2(tmp_path):
    stored = Path(__file__).parents[1] / "stored/1/runs/checkpoints/e/round_000002.zip"
    shutil.copy(stored, tmp_path)
    with zipfile.ZipFile(stored) as archive:
        expected = np.stack([zips.read_array(archive, f"clients/{i}.npy") for i in range(4)])
    run = Run(tmp_path, *expected.shape).resumed()
    assert expected.any(axis=1).all()
    np.testing.assert_array_equal(run.truth, expected)
    for _ in range(checkpoints.KEPT):
        run.change(0)
        run.save()
    assert not (tmp_path / stored.name).exists()
    np.testing.assert_array_equal(run.resumed().truth, expected)


def test_a_full_disk_during_a_round_gives_a_message(train, monkeypatch):
    with Path("/dev/full").open("wb", buffering=0) as full:
        monkeypatch.setattr(os, "pwrite", lambda _, content, offset: full.write(content))
        with pytest.raises(fedsim.InputError, match=r"No space left.*Free some disk space"):
            train(algorithm="scaffold")


@pytest.mark.parametrize("shuffle", [False, True], ids=["one node", "TensorFlow's loop"])
def test_blocks_give_the_states_that_single_clients_do(shuffle, monkeypatch):
    corpus = corpus_of([3, 0, 5, 4] * 30)
    everyone = np.arange(120)
    options = {"algorithm": "scaffold", "model": "linear"}
    trainer, [_, state], _ = train_rounds(corpus, 1, shuffle=shuffle, **options)
    *_, expected = trainer.process.next(state, trainer._driver.cohort(corpus.train, everyone))
    monkeypatch.setattr(BoundPass, "_tensors_of", None)  # No client may go alone.
    trainer.train(state, everyone)
    np.testing.assert_array_equal(trainer.client_states.load(everyone), expected)


def test_a_client_that_is_left_out_after_its_block_ran_keeps_its_old_state(monkeypatch):
    add = BoundPass.add

    def add_and_fail(bound, start, members, *rest):
        result = add(bound, start, members, *rest)
        if 2 in bound.cohort.clients[members]:
            raise tf.errors.ResourceExhaustedError(None, None, "OOM")
        return result

    options = {"algorithm": "scaffold", "model": "linear"}
    trainer, [_, state], _ = train_rounds(corpus_of([3, 6, 5, 4]), 1, **options)
    everyone = np.arange(4)
    before = trainer.client_states.load(everyone)
    monkeypatch.setattr(BoundPass, "add", add_and_fail)
    trainer.train(state, everyone)
    is_same = (trainer.client_states.load(everyone) == before).all(axis=1)
    assert is_same.tolist() == [False, False, True, False]
