import collections

import attrs
import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from fedsim.training import process_state
from fedsim.training.outputs import checkpoints


@attrs.define
class Named:
    words: object
    nothing: object


def process_of(make_state):
    initial = tff.tensorflow.computation(make_state)
    initialize = tff.federated_computation(lambda: tff.federated_eval(initial, tff.SERVER))
    same = tff.federated_computation(lambda state: state, initialize.type_signature.result)
    return tff.templates.IterativeProcess(initialize, same)


def saved_and_restored(process, state, folder):
    arrays = process_state.to_arrays(process, state)
    checkpoints.save(folder, checkpoints.Checkpoint(1, arrays, b"", {}))
    return process.next(process_state.from_arrays(process, checkpoints.load_newest(folder).state))


def test_a_state_of_any_tff_type_is_restored_exactly(tmp_path):
    process = process_of(
        lambda: collections.OrderedDict(
            named=Named(tf.constant([["é", ""], ["a\0", "bc"]]), ()),
            half=tf.constant(1.5, tf.bfloat16),
            name=tf.constant("b\0"),
            empty=tf.constant([], tf.string),
            anonymous=tff.structure.Struct([("b", tf.constant(True)), ("a", tf.ones(2))]),
            rows=tf.data.Dataset.range(3).map(lambda i: {"z": tf.range(i), "a": "x"}),
        )
    )
    state = saved_and_restored(process, process.initialize(), tmp_path)
    assert np.array(state["named"].words).tolist() == [["é".encode(), b""], [b"a\0", b"bc"]]
    assert (state["half"], state["name"], len(state["empty"])) == (1.5, b"b\0", 0)
    assert [len(row["z"]) for row in state["rows"]] == [0, 1, 2]


def test_plain_arrays_keep_the_order_of_earlier_checkpoints():
    process = process_of(lambda: collections.OrderedDict(z=1, a=Named([2, 3], {"y": 4, "b": 5})))
    state = process.initialize()
    assert process_state.to_arrays(process, state) == tf.nest.flatten(state) == [2, 3, 5, 4, 1]
    assert process_state.from_arrays(process, tf.nest.flatten(state)) == state
