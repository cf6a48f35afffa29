import collections
import contextlib

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_federated as tff

from fedsim.runtime.streams.context import LocalContext

local = tff.tensorflow.computation


@pytest.fixture(autouse=True)
def context():
    context = LocalContext(workers=3)
    with contextlib.closing(context), tff.framework.get_context_stack().install(context):
        yield


def on_each(function, values):
    kind = tff.FederatedType(function.type_signature.parameter, tff.CLIENTS)
    return tff.federated_computation(lambda x: tff.federated_map(function, x), kind)(values)


def fifo_queue(x):
    queue = tf.queue.FIFOQueue(99, tf.int32, shapes=[[]], shared_name="same")
    with tf.control_dependencies([queue.enqueue_many(tf.range(x))]):
        return queue.size()


def shuffle_queue(x):
    queue = tf.queue.RandomShuffleQueue(99, 0, tf.int32, shapes=[[]])

    @tf.function
    def fill():
        for i in tf.range(x):
            queue.enqueue(i)
        return queue.size()

    return fill()


def staging_area(x):
    with tf.control_dependencies([tf.raw_ops.Stage(values=[x], shared_name="area")]):
        return x * tf.raw_ops.StageSize(dtypes=[tf.int32], shared_name="area")


def critical_section(x):
    total = tf.Variable(0)
    return tf.CriticalSection().execute(lambda: total.assign_add(x))


def one_shot_iterator(x):
    return (
        x
        + tf.compat.v1.data.make_one_shot_iterator(
            tf.data.Dataset.from_tensor_slices([0, 9])
        ).get_next()
    )


@pytest.mark.parametrize(
    "function", [fifo_queue, shuffle_queue, staging_area, critical_section, one_shot_iterator]
)
def test_each_client_and_call_has_a_resource_of_its_own(function):
    computation = local(function, np.int32)
    assert on_each(computation, [3, 1, 4, 1, 5, 9]) == [3, 1, 4, 1, 5, 9]
    assert [computation(2), computation(2)] == [2, 2]


def test_datasets_text_and_tables_pass_through_a_session():
    @local(tff.SequenceType(np.int64), np.str_)
    def function(numbers, text):
        queue = tf.queue.FIFOQueue(1, tf.string, shapes=[[]])
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [7]), 0)
        with tf.control_dependencies([queue.enqueue(text)]):
            same = queue.dequeue()
        return numbers.map(lambda x: 2 * x), same, table.lookup(same)

    doubled, text, found = function(tf.data.Dataset.range(3), "a")
    assert (list(doubled.as_numpy_iterator()), text, found) == ([0, 2, 4], b"a", 7)
    assert function([], b"a\0")[1:] == (b"a\0", 0)


def test_a_session_may_run_for_each_element_of_a_sequence():
    size = local(fifo_queue, np.int32)
    sizes = tff.federated_computation(
        lambda x: tff.sequence_map(size, x), tff.SequenceType(np.int32)
    )
    assert list(sizes([2, 3]).as_numpy_iterator()) == [2, 3]


def test_tffs_decoder_of_heavy_hitters_finds_the_counts():
    iblt = tff.analytics.heavy_hitters.iblt
    words = ["fig", "plum", "fig"]
    encoder = iblt.IbltEncoder(capacity=5, string_max_bytes=4)
    sketch = encoder.compute_iblt(tf.constant(words))

    @local
    def decode(x):
        decoder = iblt.IbltDecoder(x, 5, 4)  # A tf.function holds its object only weakly.
        return decoder.get_freq_estimates_tf()

    found, counts, _ = decode(sketch.numpy())
    assert dict(zip(map(bytes.decode, found), counts, strict=True)) == collections.Counter(words)
