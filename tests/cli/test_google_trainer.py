import io
import lzma
import re
import sqlite3
import urllib.request
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow_federated.python.simulation.baselines.emnist import emnist_models

from fedsim.algorithms import gradients
from fedsim.base.errors import InputError
from fedsim.base.model import Place
from fedsim.cli import flags, google_trainer, main
from fedsim.cli.google_aliases import ALIASES, TASKS
from fedsim.data import tff_datasets, tff_download, tff_example
from fedsim.data.loading import load_corpus
from fedsim.metrics.metric_set import MetricSet
from fedsim.models.loading import build_model
from fedsim.training.config import RunConfig, resolve
from tests.support import assert_close, results_of

PAGE = (Path(__file__).parents[2] / "docs/how-to/google-trainer.md").read_text()


def config_of(line):
    return flags.parse(RunConfig, google_trainer.translate(["--exp_name=e", *line.split()]), "")


def save(path, splits, example):
    """Writes ten clients in TFF's schema. `splits` gives each split's number of classes."""
    rng, database = np.random.default_rng(0), sqlite3.connect(path)
    database.execute("CREATE TABLE examples (split_name, client_id, serialized_example_proto)")
    database.execute("CREATE TABLE client_metadata (client_id, split_name, num_examples)")
    for split, classes in splits.items():
        for client in map(str, range(10)):
            database.execute("INSERT INTO client_metadata VALUES (?, ?, 2)", (client, split))
            for label in (0, classes - 1):
                row = split, client, tff_example.serialize(example(rng, np.array(label)))
                database.execute("INSERT INTO examples VALUES (?, ?, ?)", row)
    database.commit()
    database.close()


@pytest.fixture(autouse=True)
def tff_cache(tmp_path, monkeypatch):
    """A home folder with TFF's three files. No download can start."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(urllib.request, "urlopen", None)
    monkeypatch.setattr(tff_datasets, "_in_new_process", tff_download.get)
    (folder := tmp_path / ".tff").mkdir()
    emnist = {"all_train": 62, "all_test": 62, "digits_only_train": 10, "digits_only_test": 10}
    both = {"train": 100, "test": 100}
    save(folder / "emnist_all.sqlite", emnist, lambda r, y: {"pixels": r.random(784), "label": y})
    save(folder / "shakespeare.sqlite", both, lambda *_: {"snippets": "To be, or not to be"})
    save(
        folder / "cifar100.sqlite",
        both,
        lambda r, y: {"image": r.integers(256, size=3072), "label": y, "coarse_label": y // 5},
    )
    return folder


@pytest.mark.usefixtures("runtime")
def test_the_documented_command_trains_from_tffs_cache(tmp_path):
    line = re.search(r"```sh\nfedsim (.*?)```", PAGE, re.S)[1].replace("\\", "").split()
    assert main.main([*line, "--total_rounds=2", f"--root_output_dir={tmp_path}"]) == 0
    results = results_of(tmp_path, "emnist_fedavg_experiment")
    assert results["train/num_examples"].tolist()[1:] == [20, 20]
    assert results["eval/loss"][0] == pytest.approx(np.log(62), abs=0.3)


@pytest.mark.usefixtures("runtime")
def test_the_autoencoder_learns_from_the_command_line_of_2020(tmp_path):
    line = "train --task emnist_ae --client_learning_rate 0.1 --total_rounds 2 --exp_name e"
    assert main.main([*line.split(), f"--root_output_dir={tmp_path}"]) == 0
    losses = results_of(tmp_path)["eval/loss"]
    assert 0.08 < losses[2] < losses[1] < losses[0] < 0.2  # A uniform pixel's variance is 1/12.


@pytest.mark.parametrize(
    "line, model, shape, outputs",
    [
        ("--task=shakespeare_character", "lstm", (80,), 90),
        ("--task=shakespeare --shakespeare_sequence_length=7", "lstm", (7,), 90),
        ("--task=emnist_character --emnist_character_only_digits", "cnn", (28, 28), 10),
        ("--task=emnist_cr --emnist_cr_model=2nn", "2nn", (28, 28), 62),
        ("--task=emnist_cr --data=~/.tff/emnist_all.sqlite", "cnn", (28, 28), 62),
        ("--task=emnist_autoencoder", "autoencoder", (28, 28), 784),
        ("--task=cifar100_image", "resnet18", (32, 32, 3), 100),
        ("--task=cifar100 --model=linear", "linear", (32, 32, 3), 100),
        ("--task=emnist_character --use_synthetic_data", "cnn", (28, 28), 10),
    ],
)
@pytest.mark.usefixtures("runtime")
def test_each_task_finds_its_data_and_model(line, model, shape, outputs):
    corpus = load_corpus(config := config_of(line))
    task = corpus.task
    assert (resolve(config, corpus).model, task.input_shape, task.num_outputs) == (
        (model, shape, outputs)
    )


@pytest.mark.parametrize("autoencoder", [False, True])
@pytest.mark.usefixtures("runtime")
def test_emnist_models_have_the_loss_and_gradient_of_tffs_own(autoencoder):
    plain = config_of("--task=emnist_character --emnist_character_model_id=cnn")
    config = config_of("--task=emnist_autoencoder") if autoencoder else plain
    corpus = load_corpus(config)
    model, (x, y) = build_model(config, corpus.task), corpus.train.load(np.arange(2))
    weights, place = model.initial_weights(1), Place(tf.constant(0, tf.int64), 0, 0)
    batch = gradients.Batch(tf.constant(x), tf.constant(y), place, 1 / y.size, 0.0)
    metrics = MetricSet(corpus.task, variational=False)
    found, sums, _ = gradients.at_once(model, metrics)(weights, [], batch)

    pixels, labels = load_corpus(plain).train.load(np.arange(2))
    if autoencoder:
        twin, loss = emnist_models.create_autoencoder_model(), tf.keras.losses.MeanSquaredError()
        pixels = labels = 1 - pixels.reshape(-1, 784)
    else:
        twin = emnist_models.create_original_fedavg_cnn_model(only_digits=False)
        loss = tf.keras.losses.SparseCategoricalCrossentropy()
    twin.set_weights(weights)
    with tf.GradientTape() as tape:
        expected = loss(labels, twin(pixels))
    assert_close(found, tape.gradient(expected, twin.weights))
    assert metrics.result(sums, "loss").numpy() == pytest.approx(expected.numpy(), 1e-5)


def test_a_download_is_tffs_own_and_leaves_nothing_if_it_breaks_off(tff_cache, monkeypatch):
    path, asked = tff_cache / "shakespeare.sqlite", []
    content = path.read_bytes()
    path.unlink()

    class Response(io.BytesIO):
        headers = property(lambda _: {})

        def read(self, size):
            if len(asked) == 1 and self.tell():
                raise KeyboardInterrupt
            return super().read(size)

    def serve(address):
        asked.append(address)
        return Response(lzma.compress(content))

    monkeypatch.setattr(urllib.request, "urlopen", serve)
    with pytest.raises(KeyboardInterrupt):
        tff_datasets.locate("tff:shakespeare")
    assert len(list(tff_cache.iterdir())) == 2
    for _ in range(2):
        assert Path(tff_datasets.locate("tff:shakespeare")).read_bytes() == content
    assert len(asked) == 2 and asked[0].endswith("/shakespeare.sqlite.lzma")


@pytest.mark.parametrize(
    "line, expected",
    [
        ("", {"seed": 1, "resume": True, "distort_train_images": True, "crop_width": 24}),
        ("--cifar100_crop_size 20 --noresume", {"crop_height": 20, "resume": False}),
        ("--nocifar100_distort_train_images", {"distort_train_images": False}),
        ("--server_optimizer=yogi", {"server_initial_accumulator": 1, "server_epsilon": 1e-3}),
        ("--server_optimizer=yogi --server_yogi_beta2=0.99", {"server_beta_2": 0.99}),
        ("--server_optimizer=adagrad", {"server_initial_accumulator": 0.1, "server_epsilon": 1e-7}),
        ("--client_optimizer=adam --noclient_adam_amsgrad", {"client_beta_2": 0.999}),
        ("--server_optimizer=sgd --server_sgd_momentum=0.8", {"server_optimizer": "momentum"}),
        ("--server_sgd_momentum=0.0 --server_sgd_nesterov", {"server_optimizer": "sgd"}),
        ("--client_lr_decay_steps=5 --client_lr_warmup_steps=-1", {"client_lr_warmup_steps": 0}),
        ("--server_lr_schedule=exp_decay --server_lr_decay_steps=5", {"server_lr_decay_steps": 5}),
        ("--task=emnist_ae --client_learning_rate=0.5", {"client_learning_rate": 10}),
    ],
)
def test_flags_and_defaults_are_the_trainers(line, expected):
    config = config_of(f"--task=cifar100 {line}")
    assert {name: config.setting(name) for name in expected} == expected


@pytest.mark.parametrize(
    "line, message",
    [
        ("--task=stackoverflow_nwp", "Stack Overflow is not supported"),
        ("--so_nwp_vocab_size=5", "Stack Overflow is not supported"),
        ("--server_optimizer=lars", "lars is not supported"),
        ("--client_shampoo_momentum=0.9", "shampoo is not supported"),
        ("--server_optimizer=adam --server_adam_amsgrad", "amsgrad=True is not supported"),
        ("--max_elements_per_client=5", "not supported.*--client_steps_per_round"),
        ("--server_adam_epsilon=0.1", "only with --server_optimizer=adam"),
        ("--emnist_cr_model=2nn", "only with --task=emnist_cr"),
        ("--seed=2 --client_datasets_random_seed=3", "disagree"),
        ("--task=emnist_charcter", 'mean "emnist_character"'),
        ("--client_epochs=2", 'mean "--client_epochs_per_round"'),
        ("--client_datasets_seed=2", 'mean "--client_datasets_random_seed"'),
        ("--max_elements_per_user=2", 'mean "--max_elements_per_client"'),
        ("--emnist_character_model=cnn", 'mean "--emnist_character_model_id"'),
        ("--cifar100_image_crop_size=2", 'mean "--cifar100_image_crop_height"'),
        ("--server_yogi_beta_1=0.5", 'mean "--server_yogi_beta1"'),
        ("extra", "not a flag"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(line, message):
    with pytest.raises(InputError, match=message):
        config_of(f"--task=emnist_character {line}")


def test_translation_changes_only_the_trainers_lines_and_warns_of_idle_flags(caplog):
    own = google_trainer.translate(["--task=shakespeare", "--rounds_per_profile=0", "--other=1"])
    assert "--rounds_per_profile has no effect" in caplog.text
    assert own[-1] == "--other=1" and google_trainer.translate(own) == own


def test_every_alias_leads_to_a_flag_of_fedsim():
    targets = {name for alias in ALIASES.values() for name in alias.targets}
    targets.update(*(task.flags for task in TASKS.values()))
    assert {"seed", "model"} < targets <= RunConfig.__dataclass_fields__.keys()
