"""To and from `tff.simulation.datasets.ClientData`. Only calling these loads TensorFlow."""

import collections
import os
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data.arrays import conversion
from fedsim.data.building import builder
from fedsim.data.config import CorpusConfig, ReadConfig
from fedsim.data.corpus import Split
from fedsim.data.loading import load_corpus
from fedsim.data.reader_interface import Batch, Build
from fedsim.data.store import cache


def to_client_data(
    data: str | os.PathLike[str] | None = None, split: str = "train", **options: Any
) -> Any:
    """Returns one split of a corpus as a `tff.simulation.datasets.ClientData`.

    `data` is a path or a corpus id, and `options` are the data flags of `fedsim train`. Elements
    are `OrderedDict(x=..., y=...)`, one example each, as fedsim's own models are given them.
    """
    config = CorpusConfig(data=None if data is None else os.fspath(data), **options)
    splits = load_corpus(config).splits()
    if split not in splits:
        raise InputError(f'The corpus has no split "{split}". It has: {", ".join(splits)}.')
    return _wrap(splits[split])


def from_client_data(train: Any, test: Any = None, **options: Any) -> str:
    """Stores unbatched `ClientData` as a corpus, and returns the id that `--data` takes.

    Elements are `(x, y)` pairs, texts, or mappings of features. `options` may be `label_column`,
    `text_column`, `image_column`, `ignore_columns`, `label_type`, and `split_column` with its
    `test_values` and `validation_values`.
    """
    _check_is_client_data("train", train)
    if test is not None:
        _check_is_client_data("test", test)
    config = ReadConfig(**options)
    builder.refuse_unused(config, conversion.OPTIONS, "for ClientData")

    def read(build: Build) -> Iterator[Batch]:
        converter = conversion.Converter(build)
        build.found_in["clients"] = "the ClientData's client_ids"
        for split, clients in (("train", train), ("test", test)):
            for client in () if clients is None else clients.client_ids:
                name = client.decode() if isinstance(client, bytes) else str(client)
                yield Batch([], None, name, split)
                for arrays in _arrays(clients.create_tf_dataset_for_client(client), name):
                    yield from converter.batches(arrays, name, split, "the ClientData")
        converter.finish()

    with cache.draft(uuid.uuid4().hex) as draft:
        return builder.store(config, draft, "client_data", type(train).__name__, read).id


def _check_is_client_data(argument: str, value: Any) -> None:
    # By its method, so that TFF need not be imported. A class has the method too.
    if isinstance(value, type) or not hasattr(value, "create_tf_dataset_for_client"):
        raise InputError(
            f"from_client_data needs a tff.simulation.datasets.ClientData as {argument}, but got "
            f"{type(value).__name__}. TestClientData makes one from a dict of each client's "
            "arrays, and ClientData.from_clients_and_tf_fn from a function."
        )


def _arrays(dataset: Any, client: str) -> Iterator[Mapping[str, np.ndarray]]:
    import tensorflow as tf

    try:
        yield from map(_named, dataset.batch(1024).as_numpy_iterator())
    except tf.errors.InvalidArgumentError as error:
        raise InputError(
            f'The examples of the client "{client}" cannot be stacked. Give ClientData that is '
            f"unbatched, with examples of one shape. TensorFlow says: {error.message[:300]}"
        ) from error


def _named(batch: Any) -> Mapping[str, np.ndarray]:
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


def _wrap(split: Split) -> Any:
    import tensorflow as tf
    import tensorflow_federated as tff

    ids = list(split.ids)
    places = {client: place for place, client in enumerate(ids)}

    def dataset(x: Any, y: Any) -> Any:
        x = tf.cast(x, tf.float32) / 255 if x.dtype == tf.uint8 else x
        return tf.data.Dataset.from_tensor_slices(collections.OrderedDict(x=x, y=y))

    def in_graph(client_id: Any) -> Any:
        x, y = map(tf.constant, split.load(np.arange(len(ids))))
        place = tf.where(tf.equal(ids, client_id))[0, 0]
        ends = tf.constant(np.cumsum([0, *split.sizes]))
        return dataset(x[ends[place] : ends[place + 1]], y[ends[place] : ends[place + 1]])

    class CorpusClientData(tff.simulation.datasets.ClientData):
        client_ids = ids
        serializable_dataset_fn = staticmethod(in_graph)
        element_type_structure = dataset(*split.load(np.array([0]))).element_spec

        def create_tf_dataset_for_client(self, client_id: str) -> Any:
            if client_id not in places:
                raise InputError(f"There is no client {client_id!r}. See client_ids.")
            return dataset(*split.load(np.array([places[client_id]])))

    return CorpusClientData()
