import asyncio
import contextlib
import inspect
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_federated as tff
import tensorflow_privacy
from scipy import stats
from tensorflow_privacy.privacy.dp_query import discrete_gaussian_utils

from bundling.patches import PATCHES
from fedsim.runtime.streams.context import LocalContext
from tests.support import closed_network


@pytest.mark.slow  # CI runs the first case through scripts/check_install.
@pytest.mark.parametrize("flags", [[], ["--stock"]], ids=["fedsim", "stock"])
def test_a_tff_program_runs_without_fedsim_having_been_imported(tmp_path, flags):
    environment = {k: v for k, v in os.environ.items() if k != "TF_USE_LEGACY_KERAS"}
    command = [*closed_network(), sys.executable, Path(__file__).with_name("plain_tff.py"), *flags]
    log = tmp_path / "log"  # A worker that stock TFF leaves running would hold a pipe open.
    with log.open("w") as file:
        program = subprocess.Popen(
            command, stdout=file, stderr=file, cwd=tmp_path, env=environment, process_group=0
        )
    try:
        assert program.wait(timeout=280) == 0, log.read_text()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(program.pid, signal.SIGKILL)


def test_computations_nest_deeper_than_protobuf_parses():
    def around(inner):
        return tff.federated_computation(lambda x: inner(x), np.int32)

    computation = tff.tensorflow.computation(lambda x: x + 1, np.int32)
    for _ in range(30):  # Each adds six levels, and protobuf's parser stops at 100.
        computation = around(computation)
    assert computation(1) == 2


def test_the_patched_serializer_writes_what_tffs_own_does():
    process = tff.aggregators.MeanFactory().create(*[tff.TensorType(np.float32)] * 2)
    pending = [process.initialize.to_building_block(), process.next.to_building_block()]
    while pending:
        block = pending.pop()
        assert block._serialize() == block._proto()
        pending += block.children()


@pytest.mark.parametrize("patch", PATCHES, ids=lambda patch: Path(patch.path).name)
def test_a_changed_file_says_so(patch):
    text = (Path(tff.__file__).parents[1] / patch.path).read_text()
    assert text.startswith(f"# Changed by fedsim: {patch.reason}\n")


@pytest.mark.parametrize("scale", [1, 3])
def test_the_patched_sampler_draws_from_the_discrete_gaussian(scale):
    draws = discrete_gaussian_utils.sample_discrete_gaussian(tf.constant(scale), [200_000]).numpy()
    values = np.arange(-10 * scale, 10 * scale + 1)
    expected = stats.norm.pdf(values, scale=scale)
    found = [np.mean(draws == value) for value in values]
    np.testing.assert_allclose(found, expected / expected.sum(), atol=0.007)  # Six deviations.


def test_a_private_aggregator_reports_its_event_to_dp_accounting():
    factory = tff.aggregators.DifferentiallyPrivateFactory.gaussian_fixed(1.5, 2, 1.0)
    process = factory.create(tff.TensorType(np.float32))
    # A program gets NumPy's values, as on stock TFF, while the runtime of a run keeps tensors.
    runtime = LocalContext(workers=1)
    with contextlib.closing(runtime), tff.framework.get_context_stack().install(runtime):
        state = process.next(process.initialize(), [1.0, 2.0]).state
    module = inspect.getmodule(factory)
    assert module.extract_dp_event_from_state(state).noise_multiplier == 1.5


def test_a_private_histogram_counts_each_range():
    query = tensorflow_privacy.TreeRangeSumQuery.build_central_gaussian_query(10.0, 0.0)
    state = query.initial_global_state()
    record = query.preprocess_record(query.derive_sample_params(state), tf.constant([1.0, 2.0]))
    tree, _, _ = query.get_noised_result(record, state)
    assert tree.to_list() == [[3.0], [1.0, 2.0]]


def test_adafactor_steps_as_keras_does():
    weights, gradient = tf.ones([2, 3]), tf.reshape(tf.range(1.0, 7), [2, 3])
    optimizer = tff.learning.optimizers.build_adafactor(0.1)
    _, [found] = optimizer.next(
        optimizer.initialize([tf.TensorSpec([2, 3])]), [weights], [gradient]
    )
    expected = tf.Variable(weights)
    tf.keras.optimizers.Adafactor(0.1).apply_gradients([(gradient, expected)])
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_a_functional_model_is_saved_and_loaded(tmp_path):
    def network():
        return tf.keras.Sequential([tf.keras.Input((3,)), tf.keras.layers.Dense(1)])

    models, x = tff.learning.models, tf.ones([2, 3])
    spec = (tf.TensorSpec([None, 3]), tf.TensorSpec([None, 1]))
    model = models.functional_model_from_keras(network, tf.keras.losses.MeanSquaredError(), spec)
    models.save_functional_model(model, str(tmp_path))
    loaded = models.load_functional_model(str(tmp_path))
    kernel, bias = model.initial_weights[0]
    found = loaded.predict_on_batch(loaded.initial_weights, x)
    np.testing.assert_allclose(found, x @ kernel + bias, atol=1e-6)


def test_a_variable_model_is_saved_and_loaded(tmp_path):
    network = tf.keras.Sequential([tf.keras.Input((3,)), tf.keras.layers.Dense(1)])
    models, x = tff.learning.models, tf.ones([2, 3])
    spec = (tf.TensorSpec([None, 3]), tf.TensorSpec([None, 1]))
    model = models.from_keras_model(network, tf.keras.losses.MeanSquaredError(), spec)
    models.save(model, str(tmp_path))
    loaded = models.load(str(tmp_path))
    np.testing.assert_array_equal(loaded.predict_on_batch(x), network(x))


def test_what_is_not_bundled_says_so_on_use(monkeypatch):
    with pytest.raises(AttributeError, match="has only the queries"):
        tensorflow_privacy.DPKerasSGDOptimizer()
    monkeypatch.setitem(sys.modules, "vizier", None)
    tune = tff.learning.programs.train_model_with_vizier
    with pytest.raises(ImportError, match="needs google-vizier"):
        asyncio.run(tune(**dict.fromkeys(inspect.signature(tune).parameters)))
