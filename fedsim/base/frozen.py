"""Weights that never change. They exist once in a process, and a graph holds only their names.

So a pretrained model's weights are in no computation, no state, no message and no checkpoint. In
a TFF computation each is an `ImmutableConst`, TensorFlow's operation for a named piece of memory,
and the runtime feeds that node the one tensor of that name.
"""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import tensorflow as tf

_PREFIX = "fedsim:"  # In a user's own TFF program, such a node names a file.

_by_name: weakref.WeakValueDictionary[str, Frozen] = weakref.WeakValueDictionary()


class Frozen:
    """One frozen weight, which graphs can name for as long as someone holds this object."""

    def __init__(self, name: str, value: tf.Tensor):
        """Equal names must mean equal values, so a name includes the digest of its model."""
        self.name = name
        self.value = value
        first = _by_name.setdefault(name, self)
        self._first = None if first is self else first  # It answers for the name, so it must stay.

    def tensor(self) -> tf.Tensor:
        """Returns the weight, for use in whichever graph is being built."""
        import tensorflow as tf

        with tf.init_scope():  # This leaves all loops and functions, which then capture it.
            if tf.executing_eagerly():
                return self.value
            graph = tf.compat.v1.get_default_graph()
            if not graph.get_collection(self.name):
                with graph.control_dependencies(None), graph.name_scope(None):
                    node = tf.raw_ops.ImmutableConst(
                        dtype=self.value.dtype,
                        shape=self.value.shape,
                        memory_region_name=_PREFIX + self.name,
                    )
                graph.add_to_collection(self.name, node)
            return graph.get_collection(self.name)[0]


def name_in(node: tf.compat.v1.NodeDef) -> str | None:
    """Returns the name of the frozen weight that a graph's node stands for, if any."""
    if node.op != "ImmutableConst":
        return None
    region = node.attr["memory_region_name"].s.decode()
    return region.removeprefix(_PREFIX) if region.startswith(_PREFIX) else None


def named(name: str) -> Frozen:
    """Returns the weight of this name, which some model of this process must hold."""
    return _by_name[name]
