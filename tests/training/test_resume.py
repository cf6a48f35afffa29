import errno
import json
import os
import signal
import subprocess
import zipfile

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import fedsim
from fedsim.training.outputs import checkpoints
from tests.support import FEDSIM, assert_same_results, flags_of, results_of, started

STATEFUL = {
    "model": "cnn",
    "clients_per_round": 3,
    "server_optimizer": "adam",
    "server_learning_rate": 0.01,
    "client_lr_schedule": "exp_decay",
    "rounds_per_checkpoint": 2,
    "rounds_per_eval": 4,
}


def saved(folder):
    return sorted((folder / "checkpoints/e").iterdir())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_that_was_ended_three_ways_equals_an_unbroken_one(train, tmp_path):
    broken = tmp_path / "broken"
    command = [*FEDSIM, "train", "--resume", *flags_of(broken, total_rounds=10**6, **STATEFUL)]
    for ending, status in ((signal.SIGINT, 130), (signal.SIGKILL, -9), (signal.SIGTERM, 130)):
        with started(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
            tables = (line for line in run.stdout if line.startswith(b"  train"))
            next(tables)
            run.send_signal(ending)
            complaints = run.communicate(timeout=60)[1]
        assert run.returncode == status and b"Traceback" not in complaints
        if status == 130:
            assert saved(broken)[-1].name == f"round_{len(results_of(broken)) - 1:06}.zip"
    options = {"total_rounds": len(results_of(broken)) + 2, **STATEFUL}
    resumed = train(root_output_dir=broken, resume=True, workers=1, **options)
    np.testing.assert_equal(resumed.model_weights, train(**options).model_weights)
    assert_same_results(results_of(broken), results_of(tmp_path))
    assert len(saved(broken)) == checkpoints.KEPT


def test_a_truncated_checkpoint_is_passed_over_and_later_rows_are_dropped(train, tmp_path, caplog):
    train(total_rounds=6, rounds_per_checkpoint=2)
    whole, newest = results_of(tmp_path), saved(tmp_path)[-1]
    os.truncate(newest, newest.stat().st_size // 2)
    train(total_rounds=5, resume=True)
    assert "round_000006.zip is damaged" in caplog.text
    assert_same_results(results_of(tmp_path), whole[:6])
    board = EventAccumulator(str(tmp_path / "logdir/e")).Reload()
    assert [point.step for point in board.Scalars("eval/loss")] == list(range(6))


def test_a_flipped_bit_is_noticed_and_nothing_is_changed(train, tmp_path):
    train()
    [path] = saved(tmp_path)
    content = bytearray(path.read_bytes())
    content[content.index(b"state/0.npy") + 500] ^= 1
    path.write_bytes(content)
    before = contents(tmp_path)
    with pytest.raises(fedsim.InputError, match=r"Every checkpoint .* is damaged"):
        train(resume=True)
    assert contents(tmp_path) == before


def test_a_full_disk_gives_a_message_and_loses_nothing(train, tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    train(total_rounds=2)
    before = contents(tmp_path / "checkpoints")
    with monkeypatch.context() as patch:
        patch.setattr(np, "save", full)
        with pytest.raises(fedsim.InputError, match=r"No space left.*Free some disk space"):
            train(total_rounds=4, resume=True)
    assert contents(tmp_path / "checkpoints") == before
    assert len(train(total_rounds=4, resume=True).results) == 5


def test_only_the_same_run_may_go_on(train, tmp_path):
    data = tmp_path / "data.npz"
    np.savez(data, x=np.eye(40), y=np.arange(40) % 2)
    train(data=data, resume=True)
    before = results_of(tmp_path)
    for changes, message in [
        ({}, "already has output.*--resume"),
        ({"resume": True, "client_learning_rate": 0.2}, "--client_learning_rate was 0.1 .* 0.2"),
        ({"resume": True, "total_rounds": 2}, "has done 3 rounds"),
    ]:
        with pytest.raises(fedsim.InputError, match=message):
            train(data=data, **changes)
    np.savez(data, x=2 * np.eye(40), y=np.arange(40) % 2)
    with pytest.raises(fedsim.InputError, match="examples in --data"):
        train(data=data, resume=True)
    assert_same_results(results_of(tmp_path), before)


def test_a_checkpoint_of_a_later_format_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "round_000001.zip", "w") as archive:
        archive.writestr("checkpoint.json", json.dumps({"format_version": 10**6}))
    with pytest.raises(fedsim.InputError, match="later fedsim"):
        checkpoints.load_newest(tmp_path)
