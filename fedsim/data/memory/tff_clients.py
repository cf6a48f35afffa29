"""Reading `tff.simulation.datasets.ClientData`, whose datasets may be batched."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data.memory import examples
from fedsim.data.memory.examples import Examples
from fedsim.data.reader_interface import Build

if TYPE_CHECKING:
    import tensorflow as tf
    import tensorflow_federated as tff

_BATCH_EXAMPLES = 1024
_ELEMENTS_INSPECTED = 32
_WHERE = "the ClientData"


def is_client_data(value: object) -> bool:
    """It is told by its method, so that TFF need not be imported. A class has the method too."""
    return not isinstance(value, type) and hasattr(value, "create_tf_dataset_for_client")


def read(
    clients: "tff.simulation.datasets.ClientData", build: Build
) -> Iterator[tuple[str, Examples | None]]:
    """Yields each client's id with None, since it may be empty, and then with its examples."""
    import tensorflow as tf

    is_batched = None
    for client_id in clients.client_ids:
        client = client_id.decode() if isinstance(client_id, bytes) else str(client_id)
        yield client, None
        dataset = clients.create_tf_dataset_for_client(client_id)
        if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
            raise InputError(f'The client "{client}" repeats without end. Remove its repeat().')
        try:
            if is_batched is None:
                is_batched = _is_batched(dataset)
            if is_batched:
                build.note(
                    "The ClientData is taken to be batched, as its features share their first "
                    "axis. If each element is one example, preprocess it with batch(1)."
                )
                dataset = dataset.unbatch()
            for batch in dataset.batch(_BATCH_EXAMPLES).as_numpy_iterator():
                yield client, _as_examples(batch)
        except tf.errors.InvalidArgumentError as error:
            raise InputError(
                f'The examples of the client "{client}" cannot be stacked. Give them all one '
                f"shape. TensorFlow says: {error.message[:300]}"
            ) from error


def _is_batched(dataset: "tf.data.Dataset") -> bool | None:
    """Returns None if only examples could tell, and this client has none."""
    import tensorflow as tf

    shapes = [spec.shape for spec in tf.nest.flatten(dataset.element_spec)]
    if not all(shape.rank for shape in shapes) or len({shape[0] for shape in shapes}) > 1:
        return False
    if shapes[0][0] is None:
        return True
    # Batches of a fixed size look like examples whose inputs are as long as their labels.
    if shapes[0][0] == 1 or len({shape.rank for shape in shapes}) == 1:
        return False
    elements = list(map(tf.nest.flatten, dataset.take(_ELEMENTS_INSPECTED).as_numpy_iterator()))
    if not elements:
        return None
    return not any(all(map(_is_one_hot, feature)) for feature in zip(*elements, strict=True))


def _is_one_hot(values: np.ndarray) -> bool:
    return values.ndim == 1 and values[values != 0].tolist() == [1]


def _as_examples(batch: object) -> Examples:
    match batch:
        case np.ndarray():
            return Examples({"text": batch})
        case {"x": x, "y": y, **rest} if not rest and any(isinstance(z, Mapping) for z in (x, y)):
            return examples.of((x, y), _WHERE)
        case Mapping() | (_, _) | (_, _, _):
            return examples.of(batch, _WHERE)
    raise InputError("ClientData's elements must be (x, y) pairs, texts or flat mappings.")
