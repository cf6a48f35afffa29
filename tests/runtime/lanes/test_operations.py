"""Each operation and its gradient against TensorFlow's, with NaN in the padding."""

import importlib
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf

from fedsim.algorithms import gradients
from fedsim.base.model import Place
from fedsim.base.task import Task
from fedsim.metrics.metric_set import MetricSet
from fedsim.models.loading import build_model
from fedsim.runtime.compiler.flattening import FunctionBuilder
from fedsim.runtime.compiler.plan import CannotLowerError
from fedsim.runtime.lanes.interpreter import Interpreter, check_operations
from fedsim.runtime.lanes.operations.matmul import MatmulPrecision
from fedsim.runtime.lanes.padded import Tensor
from tests.models.keras import test_named
from tests.runtime.lanes import layers
from tests.support import QUICK_COMPILING, config_of, slow_unless

RNG = np.random.default_rng(0)
IMAGES = RNG.normal(size=(5, 6, 5, 4)).astype(np.float32)
KERNEL = RNG.normal(size=(3, 2, 4, 6)).astype(np.float32)
SEED = (3, 2**40 + 5)
nn, image = tf.nn, tf.image


def rows(x):
    return tf.shape(x)[0]


def flat(x):
    return tf.reshape(x, [rows(x), -1])


def own_kernel(x):
    """So that the gradient by the kernel is taken too."""
    return KERNEL * tf.reduce_mean(x)


def scanned(x):
    return tf.scan(lambda total, row: tf.tanh(total + row), tf.transpose(x, [1, 0, 2, 3]))


def batch_norm(x, data_format):
    ones = tf.ones(x.shape[1 if data_format == "NCHW" else 3]) * tf.reduce_max(x)
    return tf.compat.v1.nn.fused_batch_norm(x, ones, ones, data_format=data_format)[0]


def transformed(interpolation, fill_mode):
    def transform(x):
        turn = tf.tile([[0.83, 0.41, -2.13, -0.37, 1.29, 3.21, 0.0, 0.01]], [rows(x), 1])
        return tf.raw_ops.ImageProjectiveTransformV3(
            images=tf.stop_gradient(x),
            transforms=turn,
            output_shape=[7, 4],
            fill_value=0.5,
            interpolation=interpolation,
            fill_mode=fill_mode,
        )

    return transform


def count_to(step):
    """It never ends if the step is 0."""
    return tf.while_loop(lambda n: n < 7, lambda n: [n + step], [0])[0]


def random_crop(x):
    corner = tf.cast(tf.random.stateless_uniform([], SEED, 0, 3), tf.int32)
    return nn.avg_pool2d(x[:, corner : corner + 4], 2, 1, "VALID")


def counts_in_bins(x):
    """The ways in which a metric may count, as for a confusion matrix or a curve."""
    scores = tf.stop_gradient(x[:, 0, 0])
    labels = tf.argmax(x[:, 1, 1], 1, tf.int32)
    is_right = tf.cast(tf.math.in_top_k(labels, scores, 2), tf.float32)
    bins = tf.searchsorted([-0.5, 0.0, 0.5], scores[:, 0])
    counts = [
        tf.math.bincount(labels, is_right, 4, 4),
        tf.cast(tf.math.bincount(bins, minlength=4, maxlength=4), tf.float32),
        tf.math.unsorted_segment_sum(is_right, bins, 4),
        tf.tensor_scatter_nd_update(tf.zeros(4), labels[:, None], tf.ones_like(is_right)),
        tf.tensor_scatter_nd_add(tf.zeros(4), bins[:, None], is_right),
    ]
    return tf.stack(counts)


FUNCTIONS = {
    "activations": lambda x: nn.elu(x) + nn.selu(x) + nn.softplus(x) + nn.relu6(3 * x),
    "more activations": lambda x: nn.gelu(x) + nn.leaky_relu(x) + nn.softsign(x) + tf.sigmoid(x),
    "moments over examples": lambda x: (x - tf.reduce_mean(x, 0)) / tf.math.reduce_std(x, [0, 1]),
    "parts of losses": lambda x: nn.sigmoid_cross_entropy_with_logits(
        tf.minimum(tf.abs(x) ** 1.5, 1.0), tf.math.log_sigmoid(x)
    ),
    "counts in bins": counts_in_bins,
    "extremes": lambda x: tf.reduce_max(x, 0) + tf.reduce_min(x) * tf.reduce_logsumexp(x, 0),
    "softmax over examples": lambda x: nn.softmax(x, 0) + nn.log_softmax(x, 0),
    "products over examples": lambda x: tf.matmul(flat(x), flat(x), transpose_a=True),
    "products of examples": lambda x: tf.linalg.diag_part(tf.stop_gradient(gram(x))),
    "einsum": lambda x: tf.einsum("bijc,bikc->cjk", x, x),
    "convolution": lambda x: nn.conv2d(x, own_kernel(x), 1, "VALID"),
    "strided convolution": lambda x: nn.conv2d(x, own_kernel(x), 2, "SAME"),
    "dilated convolution": lambda x: nn.convolution(x, own_kernel(x), 1, "SAME", dilations=2),
    "depthwise": lambda x: nn.depthwise_conv2d(x, own_kernel(x), [1, 1, 1, 1], "SAME"),
    "transposed convolution": lambda x: nn.conv2d_transpose(
        x, own_kernel(x)[..., :4], [rows(x), 12, 10, 4], 2
    ),
    "pooling": lambda x: nn.max_pool2d(nn.relu(x), 3, 2, "SAME") + nn.avg_pool2d(x, 3, 2, "SAME"),
    "batch norm": lambda x: batch_norm(x, "NHWC"),
    "batch norm with channels first": lambda x: batch_norm(x, "NCHW"),
    "time first": lambda x: tf.reshape(tf.transpose(x, [1, 0, 2, 3]), [-1, 4]),
    "joined examples": lambda x: tf.concat([x, 2 * x[1:], x[:1]], 0),
    "reversed examples": lambda x: x[::-1, ::2] * x[-1, 1::2],
    "padded": lambda x: tf.pad(x, [[1, 2], [0, 1], [0, 0], [0, 0]]),
    "mirrored": lambda x: tf.pad(x, [[0, 0], [2, 1], [0, 0], [0, 0]], "REFLECT"),
    "split": lambda x: tf.stack(tf.split(x, 2, 3), 1) * tf.unstack(x, axis=1)[2][0, 0, 0],
    "running sum": lambda x: tf.cumsum(x, 0, exclusive=True, reverse=True),
    "sorted examples": lambda x: tf.sort(tf.stop_gradient(x), 0),
    "embedding": lambda x: tf.gather(tf.reduce_sum(x, [0, 1]), tf.argmax(x, 3)),
    "less the first and last": lambda x: (x - x[:1]) * (x - x[-1:]) * x[1:2],
    "first for all": lambda x: x * tf.broadcast_to(x[:1], tf.shape(x)),
    "rows of rows": lambda x: tf.reshape(x, [rows(x) * 3, -1]),
    "gathered by example": lambda x: tf.gather(x, tf.argmax(x[:, 0, 0], 1), batch_dims=1),
    "range of floats": lambda x: x * tf.reduce_sum(tf.range(0.0, 0.6, 0.2)),
    "padded with a result": lambda x: tf.pad([1.0], [[1, 1]], constant_values=tf.reduce_max(x)),
    "branch with a gradient": lambda x: tf.cond(rows(x) > 2, lambda: tf.tanh(x) * x, lambda: x),
    "loop in a branch": lambda x: tf.cond(rows(x) > 2, lambda: count_to(rows(x) - 2), lambda: 0),
    "tiled": lambda x: tf.tile(x, [1, 2, 1, 3]),
    "loop": scanned,
    "branch": lambda x: tf.cond(rows(x) > 2, lambda: x * x, lambda: -x),
    "uniform": lambda x: x * tf.random.stateless_uniform(tf.shape(x), SEED),
    "normal": lambda x: x * tf.random.stateless_normal([3, rows(x)], SEED)[1, :, None, None, None],
    "integers": lambda x: tf.random.stateless_uniform([rows(x), 3], SEED, 2, 90, tf.int64),
    "random crop": random_crop,
    "contrast": lambda x: image.adjust_contrast(tf.stop_gradient(x), 0.3),
    "bilinear": lambda x: image.resize(x, (9, 3)),
    "nearest": lambda x: image.resize(x, (4, 10), "nearest"),
    **{f"{m} transform": transformed("BILINEAR", m) for m in ("CONSTANT", "REFLECT", "WRAP")},
    "nearest transform": transformed("NEAREST", "NEAREST"),
}


def gram(x):
    return tf.matmul(flat(x), flat(x), transpose_b=True)


def lowered(function):
    """Returns the function for lanes, and TensorFlow's own."""
    traced = tf.function(function, autograph=False).get_concrete_function(
        tf.TensorSpec([None, *IMAGES.shape[1:]])
    )
    builder = FunctionBuilder(1)
    given = {traced.inputs[0].name: 0}
    results = builder.add_graph(
        traced.graph.as_graph_def(), given, [t.name for t in traced.outputs]
    )
    return builder.finish(results), traced


def as_lanes(function, counts, precision="float32", on_gpu=False):
    """Returns the real part of each result, for a lane with each of these numbers of examples."""
    check_operations(function)

    def lane(count):
        x = jnp.where(jnp.arange(len(IMAGES))[:, None, None, None] < count, IMAGES, np.nan)
        results = Interpreter(MatmulPrecision(precision, on_gpu))(function, [Tensor(x, {0: count})])
        return [(jnp.asarray(r.array), [r.length(a) for a in range(r.rank)]) for r in results]

    with jax.enable_x64(True):
        results = jax.device_get(
            jax.jit(jax.vmap(lane), compiler_options=QUICK_COMPILING)(np.array(counts, np.int32))
        )
    return [
        [array[i][tuple(slice(length[i]) for length in lengths)] for array, lengths in results]
        for i in range(len(counts))
    ]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_results_and_gradients_are_tensorflows_whatever_the_padding_holds(name):
    def with_gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.cast(FUNCTIONS[name](x), tf.float32)
            loss = tf.reduce_sum(tf.sin(y / 8))
        return y, tf.convert_to_tensor(tape.gradient(loss, x, unconnected_gradients="zero"))

    function, traced = lowered(with_gradient)
    counts = [2, 3, 5]
    for count, found in zip(counts, as_lanes(function, counts), strict=True):
        for result, expected in zip(found, traced(IMAGES[:count]), strict=True):
            np.testing.assert_allclose(result, expected, rtol=2e-4, atol=2e-4, strict=True)


STACKS = [*layers.STACKS, *(f"legacy_{name}" for name in layers.STACKS)]


@pytest.mark.parametrize(
    "name", slow_unless(STACKS, (set(layers.STACKS) - {"conv_lstm"}).__contains__)
)
def test_the_gradients_of_common_keras_layers_are_tensorflows(name):
    task = Task("classification", IMAGES.shape[1:], "float32", 3)
    model = build_model(config_of(model=f"{layers.__file__}:{name}"), task)

    def compute_gradients(x):
        place = Place(tf.constant(7, tf.int64), tf.constant(2), tf.constant(0))
        batch = gradients.Batch(x, tf.range(rows(x)) % 3, place, 1.0, 1.0)
        weights = model.initial_weights(0), model.initial_non_trainable(0)
        return gradients.at_once(model, MetricSet(task, model.variational))(
            *weights, batch
        ).gradients

    function, traced = lowered(compute_gradients)
    expected_gradients = traced(IMAGES[:3])
    assert any(np.any(gradient) for gradient in expected_gradients)
    for found, expected in zip(as_lanes(function, [3])[0], expected_gradients, strict=True):
        np.testing.assert_allclose(found, expected, rtol=2e-4, atol=2e-5)


def test_a_keras_model_with_named_inputs_and_outputs_gives_tensorflows_gradients():
    model = build_model(config_of(model=test_named.hospital), test_named.SEVERAL)

    def with_gradients(x):
        weights = model.initial_weights(0)
        with tf.GradientTape() as tape:
            tape.watch(weights)
            outputs = model.forward(weights, [], tf.sigmoid(flat(x)[:, :9]), None).outputs
        return [outputs, *tape.gradient(outputs, weights, tf.cos(outputs))]

    function, traced = lowered(with_gradients)
    for found, expected in zip(as_lanes(function, [3])[0], traced(IMAGES[:3]), strict=True):
        np.testing.assert_allclose(found, expected, rtol=2e-4, atol=2e-5)


LOSSES = (
    *("BinaryCrossentropy", "BinaryFocalCrossentropy", "CategoricalCrossentropy"),
    *("CategoricalFocalCrossentropy", "CategoricalHinge", "CosineSimilarity", "Hinge", "Huber"),
    *("KLDivergence", "LogCosh", "MeanAbsoluteError", "MeanAbsolutePercentageError"),
    *("MeanSquaredError", "MeanSquaredLogarithmicError", "Poisson", "SquaredHinge"),
    "SparseCategoricalCrossentropy",
)


@pytest.mark.parametrize("version", ["keras", "tf_keras"])
def test_keras_losses_and_their_gradients_are_tensorflows(version):
    losses = importlib.import_module(version).losses

    def all_losses(x):
        logits = x[:, 0, 0]
        labels = tf.argmax(x[:, 1, 1], 1)
        results = []
        for name, from_logits in itertools.product(LOSSES, (False, True)):
            if from_logits and "Crossentropy" not in name:
                continue
            loss = getattr(losses, name)(**{"from_logits": True} if from_logits else {})
            y = labels if name.startswith("Sparse") else tf.one_hot(labels, 4)
            with tf.GradientTape() as tape:
                tape.watch(logits)
                value = loss(y, logits if from_logits else 0.9 * nn.softmax(logits))
            results += [value, tape.gradient(value, logits)]
        return results

    function, traced = lowered(all_losses)
    for found, expected in zip(as_lanes(function, [3])[0], traced(IMAGES[:3]), strict=True):
        np.testing.assert_allclose(found, expected, rtol=2e-4, atol=2e-5)


def test_uniform_draws_are_tensorflows_to_the_bit():
    function, traced = lowered(lambda x: tf.random.stateless_uniform([rows(x), 7], SEED))
    [[found]] = as_lanes(function, [3])
    np.testing.assert_array_equal(found, traced(IMAGES[:3]))


def test_a_broadcast_that_only_the_data_shows_gives_nan_and_not_a_wrong_number():
    function, _ = lowered(lambda x: x - x[rows(x) - 1 :])
    [one], [three] = as_lanes(function, [1, 3])
    assert (len(one), len(three)) == (1, 3)
    assert not one.any() and np.isnan(three).all()


def test_each_lower_precision_rounds_the_operands_of_products_more():
    function, _ = lowered(gram)
    exact = np.float64(IMAGES.reshape(5, -1)) @ IMAGES.reshape(5, -1).T
    full, tf32, bfloat16 = (
        np.abs(as_lanes(function, [5], precision)[0][0] - exact).max()
        for precision in ("float32", "tf32", "bfloat16")
    )
    assert full < 1e-4 < tf32 < 2e-2 < bfloat16 < 0.5
    # A CPU can also run what a GPU is given, in which the operands really are bfloat16.
    [[rounded]], [[cast]] = (
        as_lanes(function, [5], "bfloat16", on_gpu) for on_gpu in (False, True)
    )
    np.testing.assert_allclose(cast, rounded, atol=1e-4, strict=True)


@pytest.mark.parametrize(
    "function, reason",
    [
        (lambda x: tf.strings.to_number(tf.strings.as_string(x)), "AsString, StringToNumber"),
        (lambda x: tf.zeros(tf.cast(x[0, 0, 0, 0], tf.int32)[None]), "depends on the data"),
        (lambda x: tf.tile(x, [2, 1, 1, 1]), "along the examples"),
    ],
)
def test_what_lanes_cannot_compute_is_refused_with_its_reason(function, reason):
    with pytest.raises(CannotLowerError, match=reason):
        as_lanes(lowered(function)[0], [3])
