"""To and from `tff.simulation.datasets.ClientData`. Only calling these loads TensorFlow."""

import collections
from typing import TYPE_CHECKING, Any

import numpy as np

from fedsim.base.errors import InputError
from fedsim.base.task import Task
from fedsim.data.building.finding import find_or_build
from fedsim.data.config import CorpusConfig, ReadConfig
from fedsim.data.corpus import Split
from fedsim.data.loading import load_corpus
from fedsim.data.memory import tff_clients

if TYPE_CHECKING:
    import tensorflow as tf
    import tensorflow_federated as tff


def to_client_data(
    data: Any = None, split: str = "train", **options: Any
) -> "tff.simulation.datasets.ClientData":
    """Returns one split of a corpus as a `tff.simulation.datasets.ClientData`.

    `data` and `options` are as the data options of `RunConfig`. Elements are
    `OrderedDict(x=..., y=...)`, one example each, as fedsim's own models are given them. With
    `weight_column`, those of the training split also have a `sample_weight`.
    """
    config = CorpusConfig(data=data, **options)
    corpus = load_corpus(config)
    splits = corpus.splits()
    if split not in splits:
        raise InputError(f'The corpus has no split "{split}". It has: {", ".join(splits)}.')
    is_weighted = split == "train" and corpus.task.weighted
    return _as_client_data(splits[split], corpus.task if is_weighted else None)


def from_client_data(
    train: "tff.simulation.datasets.ClientData",
    test: "tff.simulation.datasets.ClientData | None" = None,
    **options: Any,
) -> str:
    """Stores `ClientData` as a corpus, and returns the id that `--data` takes.

    Elements are `(x, y)` pairs, texts, or mappings of features. They may be batched. `options` are
    those that name arrays, such as `label_column`, `input_columns` and `weight_column`.
    """
    _check_is_client_data("train", train)
    if test is not None:
        _check_is_client_data("test", test)
    return find_or_build(ReadConfig(data=train, test_data=test, **options)).id


def _check_is_client_data(argument: str, value: object) -> None:
    if not tff_clients.is_client_data(value):
        raise InputError(
            f"from_client_data needs a tff.simulation.datasets.ClientData as {argument}, but got "
            f"{type(value).__name__}. TestClientData makes one from a dict of each client's "
            "arrays, and ClientData.from_clients_and_tf_fn from a function."
        )


def _as_client_data(split: Split, weighted: Task | None) -> "tff.simulation.datasets.ClientData":
    """`weighted` is the task, if the split's `y` holds weights."""
    import tensorflow as tf
    import tensorflow_federated as tff

    ids = list(split.ids)
    indices = {client: index for index, client in enumerate(ids)}

    def dataset(x: "np.ndarray | tf.Tensor", y: "np.ndarray | tf.Tensor") -> tf.data.Dataset:
        if x.dtype == tf.uint8:
            x = tf.cast(x, tf.float32) / 255
        features = collections.OrderedDict(x=x, y=y)
        if weighted:
            labels = tf.reshape(y[:, :-1], [-1, *weighted.label_shape])
            features.update(y=tf.cast(labels, weighted.label_dtype), sample_weight=y[:, -1])
        return tf.data.Dataset.from_tensor_slices(features)

    def dataset_in_graph(client_id: tf.Tensor) -> tf.data.Dataset:
        """The id is not known until the graph runs, so the graph holds every client's examples."""
        x, y = map(tf.constant, split.load(np.arange(len(ids))))
        index = tf.where(tf.equal(ids, client_id))[0, 0]
        boundaries = tf.constant(np.cumsum([0, *split.sizes]))
        rows = slice(boundaries[index], boundaries[index + 1])
        return dataset(x[rows], y[rows])

    class CorpusClientData(tff.simulation.datasets.ClientData):
        client_ids = ids
        serializable_dataset_fn = staticmethod(dataset_in_graph)
        element_type_structure = dataset(*split.load(np.array([0]))).element_spec

        def create_tf_dataset_for_client(self, client_id: str) -> tf.data.Dataset:
            if client_id not in indices:
                raise InputError(f"There is no client {client_id!r}. See client_ids.")
            return dataset(*split.load(np.array([indices[client_id]])))

    return CorpusClientData()
