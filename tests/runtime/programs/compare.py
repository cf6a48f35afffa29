"""Runs each program on fedsim's runtime and on stock TFF, and prints a line of JSON for it.

With --every-variant, each builder takes both kinds of model with both loops, not one in turn.
"""

import contextlib
import functools
import json
import sys
import traceback

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

import fedsim
from fedsim.runtime.stock import StockContext
from tests.runtime.programs import computations, learning


class InsecureStock(StockContext):
    """As `tff.backends.test`: the default backend refuses secure sums."""

    def invoke(self, comp, arg):
        if "federated_secure" in str(comp.to_building_block()):
            plain = tff.backends.test.replace_secure_intrinsics_with_bodies(comp)
            result = tff.structure.from_container(super().invoke(plain, arg), recursive=True)
            return tff.types.type_to_py_container(result, comp.type_signature.result)
        return super().invoke(comp, arg)


def builders(every_variant):
    for program in computations.PROGRAMS:
        yield program.__name__, lambda program=program: program
    for index, name in enumerate(learning.FLEXIBLE):
        for model, loop in (
            learning.VARIANTS if every_variant else [learning.VARIANTS[-index % 4 - 2]]
        ):
            label = f"{name} {model} {loop.name}" if every_variant else name
            yield label, functools.partial(learning.flexible, name, model, loop)
    for name in learning.OTHERS:
        yield name, functools.partial(learning.other, name)
    for name in learning.PRESETS:
        yield name, functools.partial(learning.preset, name)


def assert_agree(found, expected):
    assert any(leaf is not None for leaf in tf.nest.flatten(expected)), "It has no results."
    tf.nest.assert_same_structure(found, expected)
    for a, b in zip(*(map(np.asarray, tf.nest.flatten(x)) for x in (found, expected)), strict=True):
        if b.dtype.kind in "OSU":
            np.testing.assert_array_equal(a.astype(bytes), b.astype(bytes))
        else:
            assert (a.dtype, a.shape) == (b.dtype, b.shape)
            np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-6)


def main():
    tf.constant(0)  # TensorFlow has started before the switch.
    fedsim.use_runtime(workers=3)
    with contextlib.closing(InsecureStock()) as stock:
        for name, build in builders("--every-variant" in sys.argv):
            try:
                program = build()
                found = program()
                with tff.framework.get_context_stack().install(stock):
                    assert_agree(found, program())
                verdict = "agreed"
            except Exception:
                verdict = traceback.format_exc()
            print(json.dumps({name: verdict}), flush=True)


if __name__ == "__main__":
    main()
