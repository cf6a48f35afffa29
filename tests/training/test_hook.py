import bz2
import collections
import copy
import threading

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tensorflow_federated as tff
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

from fedsim import InputError, MetricsHook
from tests import reference
from tests.support import corpus_of

State = collections.namedtuple("State", "global_model_weights")


def plain_hook(folder, name="e", hparams=None):
    return MetricsHook.build(name, folder, None, hparams or {}, lambda *_: {}, quiet=True)


@pytest.mark.parametrize("as_mapping", [False, True])
def test_it_evaluates_the_servers_weights_and_records_a_flat_row(tmp_path, capsys, as_mapping):
    split, rng = corpus_of().test, np.random.default_rng(0)
    examples = {"x": split.x, "y": split.y} if as_mapping else (split.x, split.y)
    model = tf.keras.Sequential([tf.keras.layers.Dense(3, input_shape=[6])])
    model.compile(loss=tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    hparams, metrics = {"rate": 0.1, "net": {"depth": 1}}, {"train": {"loss": 0.1 + 0.2}}
    untouched = copy.deepcopy((hparams, metrics))
    dataset = tf.data.Dataset.from_tensor_slices(examples).batch(5)
    hook = MetricsHook.build("e", tmp_path, dataset, hparams, model)
    weights = [rng.normal(size=shape).astype(np.float32) for shape in ((6, 3), (3,))]
    hook(State(tff.learning.models.ModelWeights(weights, [])), metrics, 1)

    [row] = pd.read_csv(tmp_path / "e.results.csv.bz2").to_dict("records")
    right = reference.forward(weights, split.x)[1].argmax(1) == split.y
    assert row == {
        "round_num": 1,
        "train/loss": 0.1 + 0.2,
        "eval/loss": pytest.approx(reference.losses(weights, split.x, split.y).mean()),
        "eval/sparse_categorical_accuracy": pytest.approx(right.mean()),
    }
    assert (hparams, metrics) == untouched and "train/loss" in capsys.readouterr().out
    stored = pd.read_csv(tmp_path / "e.hparams.csv", index_col=0).squeeze()
    assert (stored["rate"], stored["net/depth"]) == ("0.1", "1")
    board = EventAccumulator(str(tmp_path / "logdir/e")).Reload()
    [content] = board.PluginTagToContent("hparams").values()
    assert (
        metadata.parse_session_start_info_plugin_data(content).hparams["rate"].number_value == 0.1
    )
    assert board.Tensors("eval/loss")[0].step == 1


@pytest.mark.parametrize("name", ["", ".", "..", "a/b", "../e", "a\nb", " e", "x" * 300, 7])
def test_a_name_that_is_no_plain_file_name_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="not a plain file name"):
        plain_hook(tmp_path / "out", name)
    assert not list(tmp_path.iterdir())


def test_a_name_that_has_output_is_refused(tmp_path):
    plain_hook(tmp_path)
    with pytest.raises(InputError, match="Choose another experiment name"):
        plain_hook(tmp_path)


def test_only_new_rows_are_compressed_and_a_reader_never_sees_half_a_file(tmp_path):
    hook, path = plain_hook(tmp_path), tmp_path / "e.results.csv.bz2"
    hook(None, {"a": 0.5}, 0)
    first = path.read_bytes()
    writer = threading.Thread(target=lambda: [hook(None, {"a": 0.5}, n) for n in range(1, 300)])
    writer.start()
    while writer.is_alive():
        assert bz2.decompress(path.read_bytes()).endswith(b",0.5\n")
    assert path.read_bytes().startswith(first) and len(pd.read_csv(path)) == 300


def test_a_metric_may_appear_later_and_text_stays_text(tmp_path):
    hook = plain_hook(tmp_path, hparams={"note": "=1+1"})
    hook(None, {"a": 1}, 0)
    hook(None, {"b": "=cmd(),x"}, 1)
    table = pd.read_csv(tmp_path / "e.results.csv.bz2").fillna("")
    assert table.to_numpy().tolist() == [[0, 1, ""], [1, "", "'=cmd(),x"]]
    assert "note,'=1+1" in (tmp_path / "e.hparams.csv").read_text()
