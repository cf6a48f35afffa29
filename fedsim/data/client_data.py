"""To and from `tff.simulation.datasets.ClientData`. Only calling these loads TensorFlow."""

import collections
import os
import uuid
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from fedsim.base.errors import InputError
from fedsim.base.task import Task
from fedsim.data.arrays import conversion
from fedsim.data.building import builder
from fedsim.data.config import CorpusConfig, ReadConfig
from fedsim.data.corpus import Split
from fedsim.data.loading import load_corpus
from fedsim.data.reader_interface import Batch, Build
from fedsim.data.store import cache

if TYPE_CHECKING:
    import tensorflow as tf
    import tensorflow_federated as tff

_BATCH_EXAMPLES = 1024


def to_client_data(
    data: str | os.PathLike[str] | None = None, split: str = "train", **options: Any
) -> "tff.simulation.datasets.ClientData":
    """Returns one split of a corpus as a `tff.simulation.datasets.ClientData`.

    `data` is a path or a corpus id, and `options` are the data flags of `fedsim train`. Elements
    are `OrderedDict(x=..., y=...)`, one example each, as fedsim's own models are given them. With
    `weight_column`, those of the training split also have a `sample_weight`.
    """
    config = CorpusConfig(data=None if data is None else os.fspath(data), **options)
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
    """Stores unbatched `ClientData` as a corpus, and returns the id that `--data` takes.

    Elements are `(x, y)` pairs, texts, or mappings of features. `options` may be `label_column`,
    `text_column`, `image_column`, `ignore_columns`, `label_type`, and `split_column` with its
    `test_values` and `validation_values`.
    """
    splits = {"train": train}
    if test is not None:
        splits["test"] = test
    for split, client_data in splits.items():
        _check_is_client_data(split, client_data)
    config = ReadConfig(**options)
    builder.refuse_unused(config, conversion.OPTIONS, "for ClientData")

    def read(build: Build) -> Iterator[Batch]:
        converter = conversion.Converter(build)
        build.found_in["clients"] = "the ClientData's client_ids"
        for split, client_data in splits.items():
            for client_id in client_data.client_ids:
                client = client_id.decode() if isinstance(client_id, bytes) else str(client_id)
                yield Batch.empty(client, split)
                dataset = client_data.create_tf_dataset_for_client(client_id)
                for arrays in _batches_of(dataset, client):
                    yield from converter.batches(arrays, client, split, "the ClientData")
        converter.finish()

    with cache.draft(uuid.uuid4().hex) as draft:
        return builder.store(config, draft, "client_data", type(train).__name__, read).id


def _check_is_client_data(argument: str, value: object) -> None:
    # It is told by its method, so that TFF need not be imported. A class has the method too.
    if isinstance(value, type) or not hasattr(value, "create_tf_dataset_for_client"):
        raise InputError(
            f"from_client_data needs a tff.simulation.datasets.ClientData as {argument}, but got "
            f"{type(value).__name__}. TestClientData makes one from a dict of each client's "
            "arrays, and ClientData.from_clients_and_tf_fn from a function."
        )


def _batches_of(dataset: "tf.data.Dataset", client: str) -> Iterator[conversion.Arrays]:
    import tensorflow as tf

    try:
        yield from map(_as_named_arrays, dataset.batch(_BATCH_EXAMPLES).as_numpy_iterator())
    except tf.errors.InvalidArgumentError as error:
        raise InputError(
            f'The examples of the client "{client}" cannot be stacked. Give ClientData that is '
            f"unbatched, with examples of one shape. TensorFlow says: {error.message[:300]}"
        ) from error


def _as_named_arrays(batch: object) -> conversion.Arrays:
    match batch:
        case np.ndarray():
            return {"text": batch}
        case (np.ndarray() as x, np.ndarray() as y):
            return {"x": x, "y": y}
        case (np.ndarray() as x, np.ndarray() as y, np.ndarray() as weights):
            return {"x": x, "y": y, "sample_weight": weights}
        case Mapping() if all(isinstance(value, np.ndarray) for value in batch.values()):
            return batch
    raise InputError("ClientData's elements must be (x, y) pairs, texts or flat mappings.")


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
