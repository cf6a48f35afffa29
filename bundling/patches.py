"""Every change that fedsim makes to TensorFlow Federated and the libraries bundled with it."""

from typing import NamedTuple


class Patch(NamedTuple):
    """Replaces pieces of text in one file, where each must occur exactly once."""

    path: str
    reason: str
    replacements: dict[str, str]


_TFF = "tensorflow_federated/python"
_QUERIES = "tensorflow_privacy/privacy/dp_query"

_CHOOSE_KERAS_2 = """
import os
import sys

if os.environ.setdefault('TF_USE_LEGACY_KERAS', '1') in ('1', 'true', 'True'):
  import tensorflow as _tf
  import tf_keras.api._v2 as _keras_2

  # A TensorFlow that was imported earlier would look for `tensorflow.keras` in Keras 3.
  _tf.__path__[:0] = _keras_2.__path__
del os
"""

_IMPORT_VIZIER = """  try:
    from vizier import pyvizier
  except ImportError as error:
    raise ImportError(
        'Tuning with Vizier needs google-vizier, which fedsim does not install.'
    ) from error
"""

_GET_EVENT_LOOP = """  try:
    loop = asyncio.get_event_loop()
  except RuntimeError:
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
"""

_SAMPLE_GEOMETRIC = """
  def sample_geometric():
    uniform = 1.0 - tf.random.uniform(shape, dtype=tf.float64)  # In (0, 1].
    return tf.floor(tf.math.log(uniform) / tf.math.log1p(-geometric_probs))

"""

# Protobuf's constructors parse each message that they are given, and its parser stops at a depth of
# 100. `CopyFrom` does not parse, so these fill in a computation's parts after it is constructed.
_SERIALIZE_BY_COPYING = """  def _serialize(self):
    proto = pb.Computation(
        type=type_serialization.serialize_type(self.type_signature)
    )
    if isinstance(self, Selection):
      proto.selection.source.CopyFrom(self.source.proto)
      proto.selection.index = self.as_index()
    elif isinstance(self, Struct):
      proto.struct.SetInParent()
      for name, value in structure.iter_elements(self):
        proto.struct.element.add(name=name).value.CopyFrom(value.proto)
    elif isinstance(self, Call):
      proto.call.function.CopyFrom(self.function.proto)
      if self.argument is not None:
        proto.call.argument.CopyFrom(self.argument.proto)
    elif isinstance(self, Lambda):
      if self.parameter_name is not None:
        getattr(proto, 'lambda').parameter_name = self.parameter_name
      getattr(proto, 'lambda').result.CopyFrom(self.result.proto)
    elif isinstance(self, Block):
      for name, value in self.locals:
        proto.block.local.add(name=name).value.CopyFrom(value.proto)
      proto.block.result.CopyFrom(self.result.proto)
    else:
      return self._proto()
    return proto

"""

PATCHES = [
    Patch(
        "tensorflow_federated/__init__.py",
        "TFF needs `tf.keras` to be Keras 2.",
        {"\nimport sys\n": _CHOOSE_KERAS_2},
    ),
    Patch(
        f"{_TFF}/aggregators/differential_privacy.py",
        "The privacy libraries are slow to import, so they load on first use.",
        {
            "import dp_accounting\n": "",
            "query: tfp.DPQuery,": "query: 'tfp.DPQuery',",
            "-> dp_accounting.DpEvent:": "-> 'dp_accounting.DpEvent':",
            "  return dp_accounting.": "  import dp_accounting\n\n  return dp_accounting.",
        },
    ),
    Patch(
        f"{_TFF}/aggregators/quantile_estimation.py",
        "The privacy libraries are slow to import, so they load on first use.",
        {"query: tfp.QuantileEstimatorQuery,": "query: 'tfp.QuantileEstimatorQuery',"},
    ),
    Patch(
        f"{_TFF}/core/environments/jax_frontend/jax_computation.py",
        "JAX is slow to import, so it loads on first use.",
        {
            "import jax\n": "",
            "from tensorflow_federated.python.core.environments.jax_frontend import "
            "jax_serialization\n": "",
            "  del unpack, name, kwargs  # Unused.\n": "  del unpack, name, kwargs  # Unused.\n"
            "  import jax\n"
            "  from . import jax_serialization\n",
        },
    ),
    Patch(
        f"{_TFF}/core/environments/jax_frontend/jax_serialization.py",
        "JAX no longer has `OutInfo`.",
        {"jax.stages.OutInfo": "jax.ShapeDtypeStruct"},
    ),
    Patch(
        f"{_TFF}/core/environments/xla_backend/xla_serialization.py",
        "JAX no longer exports `xla_client`.",
        {"from jax.lib import xla_client": "from jaxlib import xla_client"},
    ),
    Patch(
        f"{_TFF}/core/impl/compiler/building_blocks.py",
        "Nested aggregators are deeper than protobuf's constructors allow.",
        {
            "self._cached_proto = self._proto()\n    return self._cached_proto\n\n": (
                "self._cached_proto = self._serialize()\n    return self._cached_proto\n\n"
                + _SERIALIZE_BY_COPYING
            ),
        },
    ),
    Patch(
        f"{_TFF}/learning/optimizers/adafactor.py",
        "TensorFlow no longer takes a number for `keepdims`.",
        {"keepdims=1": "keepdims=True"},
    ),
    Patch(
        f"{_TFF}/learning/programs/vizier_program_logic.py",
        "Vizier is optional.",
        {
            "import asyncio\n": "from __future__ import annotations\n\nimport asyncio\n",
            "from vizier import pyvizier\nfrom vizier.client import client_abc\n\n": "",
            "  return pyvizier.Measurement(": "  from vizier import pyvizier\n\n"
            "  return pyvizier.Measurement(",
            "  # TODO: b/238909797": f"{_IMPORT_VIZIER}\n  # TODO: b/238909797",
        },
    ),
    Patch(
        f"{_TFF}/simulation/training_loop.py",
        "Python 3.14 no longer makes an event loop when a thread has none.",
        {"  loop = asyncio.get_event_loop()\n": _GET_EVENT_LOOP},
    ),
    Patch(
        f"{_TFF}/core/impl/executor_stacks/executor_factory.py",
        "As Python exits, the module `subprocess` may be gone, which printed a traceback.",
        {
            "__del__(self):\n      if isinstance(self._process, subprocess.Popen):": (
                "__del__(self):\n      if self._process is not None:"
            )
        },
    ),
    Patch(
        f"{_QUERIES}/discrete_gaussian_utils.py",
        "Two draws use TensorFlow itself, in place of TensorFlow Probability.",
        {
            "import tensorflow_probability as tf_prob\n": "",
            "  sampler = tf_prob.distributions.Geometric(probs=geometric_probs)\n": (
                _SAMPLE_GEOMETRIC
            ),
            "sampler.sample(shape) - sampler.sample(shape)": (
                "sample_geometric() - sample_geometric()"
            ),
            "tf_prob.distributions.Bernoulli(probs=p, dtype=tf.int64).sample()": (
                "tf.cast(tf.random.uniform(tf.shape(p), dtype=p.dtype) < p, tf.int64)"
            ),
        },
    ),
    Patch(
        f"{_QUERIES}/tree_range_query.py",
        "Python 3.12 removed distutils.",
        {
            "import distutils\n": "",
            "distutils.version.LooseVersion(\n"
            "      tf.__version__) < distutils.version.LooseVersion('2.0.0')": (
                "tf.__version__.startswith('1.')"
            ),
        },
    ),
]
