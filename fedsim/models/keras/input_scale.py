"""Finds what scale a model expects of its inputs, from the values that reach its first weights.

So it does not matter how the model scales them: by `Rescaling`, `Normalization`, a `Lambda`, a
`preprocess_input` or its own code, at any depth.
"""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fedsim.base.errors import InputError
from fedsim.models.keras import graphs
from fedsim.models.keras.fitting import Fitting
from fedsim.models.keras.probing import Arrays, Probe
from fedsim.models.keras.tracing import Trace

_log = logging.getLogger(__name__)

_READS_NO_VALUES = {"OnesLike", "Rank", "Shape", "ShapeN", "Size", "ZerosLike"}
# A frozen layer of these is a first layer too. One that only shifts and scales is not.
_LAYER_OPERATIONS = ("MatMul", "Conv", "Einsum", "Gather", "While")
_SHRUNK = 0.099  # The factor below which inputs count as scaled down.
_OFF_CENTRE = 10  # The distance from zero, in spans, beyond which they count as shifted away.


class _Extent(NamedTuple):
    """How a tensor varies with the inputs."""

    span: float  # The most that an entry changes.
    offset: float  # The farthest that a changing entry stays from zero.

    @classmethod
    def of(cls, samples: Sequence[np.ndarray]) -> "_Extent":
        if len({sample.shape for sample in samples}) > 1 or samples[0].dtype.kind not in "fiu":
            return cls(np.nan, np.nan)  # Every comparison with it is false.
        values = np.array(samples, np.float64).reshape(len(samples), -1)
        values[~np.isfinite(values)] = np.nan
        spans = np.fmax.reduce(values) - np.fmin.reduce(values)
        offsets = np.fmin.reduce(np.abs(values))[spans > 0]
        return cls(np.fmax.reduce(spans, initial=0), offsets.max(initial=0))

    @property
    def is_off_centre(self) -> bool:
        return self.offset > _OFF_CENTRE * self.span


class InputScale:
    def __init__(
        self, traces: Sequence[Trace], weights: tuple[Arrays, ...], fitting: Fitting, flag: str
    ):
        """The traces are of evaluation, and of training, where augmentation may tell more."""
        self._fitting = fitting
        self._flag = flag
        trainable, others = weights
        self._probes = [
            Probe(trace, _before_weights(trace, len(trainable)), trainable + others, fitting.spec)
            for trace in traces
        ]

    def takes_bytes(self, declared: str | None) -> bool:
        """Whether pixels go in as 0 to 255. `declared` is the value of --model_pixels."""
        if self._fitting.takes_integers or self.expects_large_values():
            if declared == "0-1":
                raise self._contradiction(declared, "0 to 255")
            return True
        if declared == "0-255":
            if any(extent.span > 1.9 for extent in self._of_images(self._probes[0], 1)):
                raise self._contradiction(declared, "0 to 1")
            return True
        return False

    def expects_large_values(self) -> bool:
        """Whether inputs of 0 to 1 would reach the weights nearly constant, and 0 to 255 not."""
        for probe in self._probes:
            pairs = zip(self._of_images(probe, 1), self._of_images(probe, 255), strict=False)
            for small, large in pairs:
                is_shrunk = small.span < _SHRUNK and large.span < 255 * _SHRUNK
                is_shrunk |= small.span == 0  # As when they are cast to integers.
                if (is_shrunk or small.is_off_centre) and large.span > 10 * small.span:
                    return True
        return False

    def warn_if_scaled_twice(self, x: np.ndarray) -> None:
        """`x` holds real examples, of floats."""
        batches = [x[row : row + 2] for row in range(0, min(len(x), 64) - 1, 2)]
        if len(batches) < 2:
            return
        given = _Extent.of(batches)
        for reaching in _extents(self._probes[0], batches):
            is_shrunk = reaching.span < min(_SHRUNK * given.span, 0.2)
            if is_shrunk or (reaching.is_off_centre and not given.is_off_centre):
                _log.warning(
                    "%s rescales its inputs as if they were raw, such as pixels of 0 to 255, but "
                    "they are %.3g to %.3g, so its first weights get nearly constant values. "
                    "Remove that step from the model, or give it raw inputs (see --scaling).",
                    self._flag,
                    x.min(),
                    x.max(),
                )
                return

    def _of_images(self, probe: Probe, top: int) -> list[_Extent]:
        shape = (8, *self._fitting.spec.shape[1:])
        noise = np.random.default_rng(0).integers(255, size=(2, *shape))
        # White is 254, so that none of these becomes 1 if it is scaled and cast to an integer.
        images = [np.zeros(shape), np.full(shape, 254), *noise]
        return _extents(probe, [(image * top / 255).astype(np.float32) for image in images])

    def _contradiction(self, declared: str, found: str) -> InputError:
        return InputError(
            f"--model_pixels={declared}, but {self._flag} treats its inputs as pixels of {found}. "
            "Remove the flag, or change how the model scales them."
        )


def _extents(probe: Probe, batches: Arrays) -> list[_Extent]:
    found = [tensors for tensors in map(probe, batches) if tensors is not None]
    return [_Extent.of(samples) for samples in zip(*found, strict=True)]


def _before_weights(trace: Trace, num_trainable: int) -> list[str]:
    """Returns the tensors that come from the examples and are about to meet the first weights."""
    *weights, x, _, _, _ = map(graphs.node_of, trace.inputs)
    from_trainable = set(weights[:num_trainable])
    from_weights = set(weights)
    from_examples = {x}
    past_weights: set[str] = set()
    nodes = {node.name: node for node in graphs.needed_nodes(trace.graph, trace.results[:1])}
    found = []
    for node in nodes.values():
        if node.op in _READS_NO_VALUES:
            continue
        inputs = [name for name in node.input if not name.startswith("^")]
        sources = set(map(graphs.node_of, inputs))
        is_layer = any(word in node.op for word in _LAYER_OPERATIONS)
        if sources & past_weights:
            past_weights.add(node.name)
        elif sources & from_examples and sources & (from_weights if is_layer else from_trainable):
            past_weights.add(node.name)
            found += [name for name in inputs if graphs.node_of(name) in from_examples]
        else:
            for descendants in (from_trainable, from_weights, from_examples):
                if sources & descendants:
                    descendants.add(node.name)
    # A recurrent layer first makes a list of the time steps.
    lists = {name: n.input[0] for name, n in nodes.items() if n.op == "TensorListFromTensor"}
    return list(dict.fromkeys(graphs.tensor_of(lists.get(graphs.node_of(n), n)) for n in found))
