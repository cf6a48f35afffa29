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
from fedsim.models.keras.inputs import Feed, Inputs
from fedsim.models.keras.network import WeightValues
from fedsim.models.keras.probing import Arrays, Probe
from fedsim.models.keras.tracing import Trace

_log = logging.getLogger(__name__)

_READS_NO_VALUES = {"OnesLike", "Rank", "Shape", "ShapeN", "Size", "ZerosLike"}
# A frozen layer of these is a first layer too. One that only shifts and scales is not.
_LAYER_OPERATIONS = ("MatMul", "Conv", "Einsum", "Gather", "While")

_SHRUNK = 0.099  # The factor below which inputs count as scaled down.
_STRETCHED = 1.9  # The factor above which they count as scaled up, as from 0..1 to -1..1.
_OFF_CENTRE = 10  # The distance from zero, in spans, beyond which they count as shifted away.
_NEARLY_CONSTANT = 0.2  # Real examples that still span this much are not worth a warning.
_NUM_TRIAL_IMAGES = 8
_MOST_REAL_EXAMPLES = 64


class _Extent(NamedTuple):
    """How a tensor varies with the inputs."""

    span: float  # The most that an entry changes.
    offset: float  # The farthest that a changing entry stays from zero.

    @classmethod
    def of(cls, samples: Sequence[np.ndarray]) -> "_Extent":
        is_numeric = samples[0].dtype.kind in "fiu"
        if not is_numeric or len({sample.shape for sample in samples}) > 1:
            return cls(np.nan, np.nan)  # Every comparison with it is false.
        values = np.array(samples, np.float64).reshape(len(samples), -1)
        values[~np.isfinite(values)] = np.nan  # Which `fmax` and `fmin` pass over.
        spans = np.fmax.reduce(values) - np.fmin.reduce(values)
        offsets = np.fmin.reduce(np.abs(values))[spans > 0]
        return cls(span=np.fmax.reduce(spans, initial=0), offset=offsets.max(initial=0))

    @property
    def is_off_centre(self) -> bool:
        return self.offset > _OFF_CENTRE * self.span


class InputScale:
    """Answers questions about how a model scales its inputs."""

    def __init__(
        self, evaluation: Trace, training: Trace, weights: WeightValues, inputs: Inputs, flag: str
    ):
        def probe(trace: Trace) -> Probe:
            return Probe(trace, _inputs_of_first_weights(trace), weights, inputs.examples_spec)

        self._inputs = inputs
        self._flag = flag
        self._evaluation = probe(evaluation)
        self._training = probe(training)  # Layers that augment the images may tell more.

    def takes_bytes(self, declared: str | None, feed: Feed | None = None) -> bool:
        """Whether pixels go in as 0 to 255: those of one input, or else the whole example.

        `declared` is the value of --model_pixels.
        """
        pixels = feed.pixels if feed else None
        if (feed or self._inputs).takes_integers or self.expects_large_values(pixels):
            if declared == "0-1":
                raise self._contradiction(declared, "0 to 255")
            return True
        if declared == "0-255":
            extents = self._extents_of_images(self._evaluation, pixels, brightest=1)
            if any(extent.span > _STRETCHED for extent in extents):
                raise self._contradiction(declared, "0 to 1")
            return True
        return False

    def expects_large_values(self, pixels: slice | None = None) -> bool:
        """Whether inputs of 0 to 1 would reach the weights nearly constant, and 0 to 255 not."""
        for probe in (self._evaluation, self._training):
            of_small = self._extents_of_images(probe, pixels, brightest=1)
            of_large = self._extents_of_images(probe, pixels, brightest=255)
            for small, large in zip(of_small, of_large, strict=False):
                is_shrunk = small.span < _SHRUNK and large.span < 255 * _SHRUNK
                is_lost = small.span == 0  # As when the inputs are cast to integers.
                large_varies_more = large.span > 10 * small.span
                if (is_shrunk or is_lost or small.is_off_centre) and large_varies_more:
                    return True
        return False

    def warn_if_scaled_twice(self, x: np.ndarray) -> None:
        """Warns if the model rescales these real examples, of floats, to nearly constant values."""
        num_examples = min(len(x), _MOST_REAL_EXAMPLES)
        pairs = [x[row : row + 2] for row in range(0, num_examples - 1, 2)]
        if len(pairs) < 2:
            return
        given = _Extent.of(pairs)
        for scaled in _extents(self._evaluation, pairs):
            is_shrunk = scaled.span < min(_SHRUNK * given.span, _NEARLY_CONSTANT)
            is_shifted = scaled.is_off_centre and not given.is_off_centre
            if is_shrunk or is_shifted:
                _log.warning(
                    "%s rescales its inputs as if they were raw, such as pixels of 0 to 255, but "
                    "they are %.3g to %.3g, so its first weights get nearly constant values. "
                    "Remove that step from the model, or give it raw inputs (see --scaling).",
                    self._flag,
                    x.min(),
                    x.max(),
                )
                return

    def _extents_of_images(
        self, probe: Probe, pixels: slice | None, brightest: int
    ) -> list[_Extent]:
        """Tries black, white and noisy images, with pixels of 0 to `brightest`.

        If `pixels` says where they lie in a flat example, the rest of it stays 0.
        """
        shape = (_NUM_TRIAL_IMAGES, *self._inputs.examples_spec.shape[1:])
        noise = np.random.default_rng(0).integers(255, size=(2, *shape))
        # White is 254, so that none of these becomes 1 if it is scaled and cast to an integer.
        batches = [np.zeros(shape), np.full(shape, 254), *noise]
        if pixels:
            for batch in batches:
                batch[:, : pixels.start] = 0
                batch[:, pixels.stop :] = 0
        return _extents(probe, [(batch * brightest / 255).astype(np.float32) for batch in batches])

    def _contradiction(self, declared: str, found: str) -> InputError:
        return InputError(
            f"--model_pixels={declared}, but {self._flag} treats its inputs as pixels of {found}. "
            "Remove the flag, or change how the model scales them."
        )


def _extents(probe: Probe, batches: Arrays) -> list[_Extent]:
    """Returns how each of the probe's tensors varies over the batches that the model accepts."""
    by_batch = [tensors for tensors in map(probe, batches) if tensors is not None]
    return [_Extent.of(samples) for samples in zip(*by_batch, strict=True)]


def _inputs_of_first_weights(trace: Trace) -> list[str]:
    """Returns the tensors that come from the examples and are about to meet the first weights."""
    from_trainable = set(map(graphs.node_of, trace.trainable))
    from_weights = from_trainable | set(map(graphs.node_of, trace.non_trainable))
    from_examples = {graphs.node_of(trace.examples)}
    past_first_weights: set[str] = set()
    nodes = graphs.needed_nodes(trace.graph, [trace.outputs])
    found = []
    for node in nodes:
        if node.op in _READS_NO_VALUES:
            continue
        inputs = graphs.data_inputs(node)
        sources = set(map(graphs.node_of, inputs))
        is_layer = any(word in node.op for word in _LAYER_OPERATIONS)
        meets_weights = sources & (from_weights if is_layer else from_trainable)
        if sources & past_first_weights:
            past_first_weights.add(node.name)
        elif sources & from_examples and meets_weights:
            past_first_weights.add(node.name)
            found += [name for name in inputs if graphs.node_of(name) in from_examples]
        else:
            for descendants in (from_trainable, from_weights, from_examples):
                if sources & descendants:
                    descendants.add(node.name)

    # A recurrent layer first makes a list of the time steps, so take what goes into that list.
    listed = {node.name: node.input[0] for node in nodes if node.op == "TensorListFromTensor"}
    found = [listed.get(graphs.node_of(name), name) for name in found]
    return list(dict.fromkeys(map(graphs.tensor_of, found)))
