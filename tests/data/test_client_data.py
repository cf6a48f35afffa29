"""To and from TFF, checked with TFF's own classes."""

import collections

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_federated as tff

import fedsim
from fedsim.cli.main import main

pytestmark = pytest.mark.usefixtures("runtime")

IDS = ["007", "100%", "O'Brien"]


@pytest.fixture
def pictures(tmp_path):
    x = np.arange(30 * 6, dtype=np.uint8).reshape(30, 2, 3)
    np.savez(tmp_path / "a.npz", x=x, y=np.arange(30) % 4, client=np.repeat(IDS, 10))
    return tmp_path / "a.npz"


def export(data, folder, *flags):
    assert main(["corpus", "export", str(data), f"--output={folder}/a.sqlite", *flags]) == 0
    return folder / "a.sqlite"


@pytest.mark.parametrize("name", ["train", "test"])
def test_tffs_reader_opens_an_export(name, pictures, tmp_path, load):
    theirs = tff.simulation.datasets.SqlClientData(str(export(pictures, tmp_path)), name)
    ours = load(pictures).splits()[name]
    assert theirs.client_ids == ["007", "100%25", "O%27Brien"]
    form = {
        "image": tf.io.FixedLenFeature([2, 3], tf.int64),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }
    for index, client in enumerate(theirs.client_ids):
        (protos,) = theirs.create_tf_dataset_for_client(client).batch(99)
        parsed, (x, y) = tf.io.parse_example(protos, form), ours.load(np.array([index]))
        np.testing.assert_array_equal(parsed["image"], x)
        np.testing.assert_array_equal(parsed["label"], y)


def test_an_export_reads_back_as_it_was(pictures, tmp_path, load, examples):
    before, after = load(pictures), load(export(pictures, tmp_path))
    assert (after.task, list(after.train.ids)) == (before.task, IDS)
    for name, split in before.splits().items():
        np.testing.assert_equal(examples(after.splits()[name]), examples(split))


def test_tffs_reader_gets_exported_text(table, tmp_path):
    path = table("who,text\na,é\na,é\n")
    path = export(path, tmp_path, "--client_column=who", "--text_column=text")
    clients = tff.simulation.datasets.SqlClientData(str(path), "test")
    (proto,) = clients.create_tf_dataset_for_client("a").as_numpy_iterator()
    feature = tf.train.Example.FromString(proto).features.feature["text"]
    assert feature.bytes_list.value == ["é".encode()]


def test_a_corpus_is_client_data_eagerly_and_in_a_graph(pictures, load):
    clients, split = fedsim.to_client_data(pictures, seed=3), load(pictures, seed=3).train
    assert isinstance(clients, tff.simulation.datasets.ClientData) and clients.client_ids == IDS
    x, y = split.load(np.array([2]))
    for dataset in (
        clients.create_tf_dataset_for_client("O'Brien"),
        tf.function(clients.serializable_dataset_fn)(tf.constant("O'Brien")),
    ):
        (batch,) = dataset.batch(99)
        np.testing.assert_allclose(batch["x"], x / 255, 1e-6)
        np.testing.assert_array_equal(batch["y"], y)
    assert len(list(clients.create_tf_dataset_from_all_clients())) == split.sizes.sum()
    assert clients.dataset_computation.type_signature.result.element["x"].shape == (2, 3)
    with pytest.raises(fedsim.InputError, match='no split "validation"'):
        fedsim.to_client_data(pictures, "validation")


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        (([[1.0], [2.0]], [0, 1]), [([1], "0"), ([2], "1")]),
        (collections.OrderedDict(pixels=[[1.0], [2.0]], label=[0, 1]), [([1], "0"), ([2], "1")]),
        (["to be", "or not"], ["to be", "or not"]),
    ],
)
def test_any_client_data_becomes_a_corpus(own, expected, store, contents):
    clients = tff.simulation.datasets.ClientData.from_clients_and_tf_fn(
        IDS, lambda _: tf.data.Dataset.from_tensor_slices(own)
    )
    stored = store(fedsim.from_client_data(clients, clients))
    assert contents(stored) == contents(stored, "test") == dict.fromkeys(IDS, expected)


@pytest.mark.parametrize("wrong", [{}, None, "emnist", tff.simulation.datasets.ClientData])
def test_what_is_not_client_data_is_refused(wrong):
    with pytest.raises(fedsim.InputError, match="ClientData as train, but got"):
        fedsim.from_client_data(wrong)


@pytest.mark.parametrize("drop_remainder", [False, True])
def test_batched_client_data_is_the_corpus_that_its_examples_are(drop_remainder, store):
    inputs = {"a": np.arange(12.0).reshape(6, 2), "b": np.ones(6)}
    clients = tff.simulation.datasets.ClientData.from_clients_and_tf_fn(
        IDS, lambda _: tf.data.Dataset.from_tensor_slices((inputs, [0, 1, 1, 0, 1, 0]))
    )
    plain = store(clients)
    batched = store(clients.preprocess(lambda dataset: dataset.batch(3, drop_remainder)))
    assert (batched.id, batched.shapes["x"][1]) == (plain.id, [18, 3])
    assert "taken to be batched" in batched.notes[0] and not plain.notes
    with pytest.raises(fedsim.InputError, match="repeats without end"):
        store(clients.preprocess(lambda dataset: dataset.repeat()))
    with pytest.raises(fedsim.InputError, match="as test, but got list"):
        fedsim.from_client_data(clients, [])


def test_one_hot_labels_as_long_as_the_inputs_are_no_batch(store):
    own = {"x": np.ones((6, 3, 2)), "y": np.eye(3)[[0, 1, 2] * 2]}
    stored = store(tff.simulation.datasets.TestClientData({"a": own}))
    assert (stored.shapes["x"][1], stored.classes) == ([6, 3, 2], ["0", "1", "2"])


def test_a_further_feature_does_not_join_the_inputs(store):
    own = {"x": [[1.0, 2.0], [3.0, 4.0]], "y": [0, 1], "weight": [0.5, 2.0]}
    stored = store(fedsim.from_client_data(tff.simulation.datasets.TestClientData({"a": own})))
    assert (stored.shapes["x"][1], stored.notes) == ([2, 2], ["Arrays left out: weight."])


def test_weights_leave_as_a_feature_of_their_own(table, tmp_path, load, examples):
    path = table("client,x,w,y\n" + "a,1,0.5,0\na,2,3,1\n" * 9)
    clients = fedsim.to_client_data(path, weight_column="w")
    (batch,) = clients.create_tf_dataset_for_client("a").batch(99).as_numpy_iterator()
    assert batch["y"].dtype == np.int32
    np.testing.assert_array_equal(batch["sample_weight"], np.where(batch["y"], 3, 0.5))
    again = load(export(path, tmp_path, "--weight_column=w"), weight_column="sample_weight")
    np.testing.assert_equal(examples(again.train), examples(load(path, weight_column="w").train))
