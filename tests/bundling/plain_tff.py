"""A TFF program that uses each patched part. It fails unless they give the right results.

It builds its processes before it imports fedsim, whose runtime then executes them. With --stock,
TFF's own runtime does, fedsim is never imported, and TFF leaves its workers running.
scripts/check_install also runs it, in an environment that has no test libraries.
"""

import asyncio
import signal
import sys

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff
from tensorflow.keras import layers

SIZE = 25_000  # TFF compresses only tensors of more than 20,000 values.
CLIENTS = 4
UPDATE = np.linspace(-1e-4, 1e-4, SIZE, dtype=np.float32)  # Too short for any default clip.


def build_fed_avg():
    def model():
        dense = layers.Dense(1, use_bias=False, kernel_initializer="zeros", input_shape=[1])
        spec = (tf.TensorSpec([None, 1]), tf.TensorSpec([None, 1]))
        loss = tf.keras.losses.MeanSquaredError()
        return tff.learning.models.from_keras_model(tf.keras.Sequential([dense]), loss, spec)

    optimizer = tff.learning.optimizers.build_sgdm(0.25)
    return tff.learning.algorithms.build_weighted_fed_avg(model, optimizer)


def build_aggregators():
    """Each averages with noise or rounding, whose deviation should be the one beside it."""
    private = tff.aggregators.DifferentiallyPrivateFactory
    spec = [tf.TensorSpec([SIZE])]
    factories = {
        "fixed": (private.gaussian_fixed(0.1, CLIENTS, 2.0), 0.1 * 2.0 / CLIENTS),
        "adaptive": (private.gaussian_adaptive(0.01, CLIENTS), 0.01 * 0.1 / CLIENTS),
        "tree": (private.tree_aggregation(0.1, CLIENTS, 2.0, spec), 0.1 * 2.0 / CLIENTS),
        "dp": (tff.learning.dp_aggregator(0.01, CLIENTS), 0.01 * 0.1 / CLIENTS),
        "robust": (tff.learning.robust_aggregator(), 0),
        # Random rounding to 256 levels errs by a step over the root of 6, for each client.
        "compression": (tff.learning.compression_aggregator(), 2e-4 / 255 / (6 * CLIENTS) ** 0.5),
        "ddp": (tff.learning.ddp_secure_aggregator(0.01, CLIENTS), 0.01 * 0.1 / CLIENTS),
        # It rounds to the nearest of 2**32 levels between -100 and 100.
        "secure": (tff.learning.secure_aggregator(), 200 / 2**32 / 12**0.5),
    }
    return {name: (create(factory), noise) for name, (factory, noise) in factories.items()}


def create(factory):
    if isinstance(factory, tff.aggregators.UnweightedAggregationFactory):
        factory = tff.aggregators.as_weighted_aggregator(factory)
    return factory.create(tff.to_type([(np.float32, [SIZE])]), tff.TensorType(np.float32))


def check_fed_avg(process):
    asyncio.set_event_loop(None)  # As a thread starts in Python 3.14.
    data = [tf.data.Dataset.from_tensors(([[1.0]], [[4.0]]))]
    state = tff.simulation.run_training_process(process, lambda _: data, total_rounds=2)
    np.testing.assert_allclose(process.get_model_weights(state).trainable, [[[3.0]]])


def check_aggregator(name, process, noise):
    [mean] = process.next(process.initialize(), [[UPDATE]] * CLIENTS, [1.0] * CLIENTS).result
    error = np.sqrt(np.mean(np.square(mean - UPDATE)))
    np.testing.assert_allclose(error, noise, rtol=0.1, atol=1e-10, err_msg=name)


def check_jax():
    double = tff.jax.computation(lambda x: 2 * x, tff.TensorType(np.int32, [2]))
    assert str(double.type_signature) == "(int32[2] -> int32[2])"


def main():
    fed_avg = build_fed_avg()
    aggregators = build_aggregators()
    assert "fedsim" not in sys.modules
    stock = "--stock" in sys.argv
    # TFF ends a worker by SIGINT, and waits forever if it inherited a background job's deafness.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if not stock:
        import fedsim

        fedsim.use_runtime()
    check_fed_avg(fed_avg)
    for name, (process, noise) in aggregators.items():
        if stock and name == "ddp":  # TFF's default backend refuses secure sums, which come last.
            tff.backends.test.set_sync_test_cpp_execution_context()
        check_aggregator(name, process, noise)
    check_jax()


if __name__ == "__main__":
    main()
