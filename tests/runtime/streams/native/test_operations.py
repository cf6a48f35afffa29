"""Each operation of the kernel gives what TensorFlow's own gives."""

import functools

import numpy as np
import pytest
import tensorflow as tf

from fedsim.runtime.streams.native import operations
from tests.runtime.streams.native.comparing import (
    assert_same,
    both,
    fused,
    operations_before_and_after,
    operations_left,
)

RNG = np.random.default_rng(0)
ODD = np.float32([0, -0.0, 1, -1, 1e-20, -3e-4, 0.5, 20, -20, 87, -87, 100, -100, 1e30, -1e30])
ODD = np.concatenate([ODD, np.float32([np.inf, -np.inf, np.nan])])
RAW = tf.raw_ops


def normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def whole(*shape, low=-9, high=9, dtype=np.int32):
    return RNG.integers(low, high, shape).astype(dtype)


def shape(most=4, shortest=0):
    return tuple(RNG.integers(shortest, 5, RNG.integers(most + 1)))


def of_any_type(*lengths):
    kind = RNG.choice(["float32", "float64", "int32", "int64", "uint8", "bool"])
    return whole(*lengths, low=0).astype(kind)


def broadcasting(make):
    for _ in range(25):
        full = np.array(shape(), int)
        parts = (np.where(RNG.random(len(full)) < 0.3, 1, full) for _ in range(3))
        yield [make(*part[RNG.integers(len(full) + 1) :]) for part in parts]


def binary(function, *types):
    if "float32" in types:
        yield function, np.repeat(ODD, len(ODD)), np.tile(ODD, len(ODD))
    for a, b, _ in broadcasting(whole):
        kind = RNG.choice(types)
        yield function, a.astype(kind), (b + (b == 0)).astype(kind)


def unary(function, *types):
    yield function, ODD
    yield function, 4 * normal(7, 33)
    yield from ((function, whole(*shape()).astype(kind)) for kind in types)


def slices():
    def bound():
        return RNG.choice([None, *range(-6, 7)])

    for _ in range(60):
        x = of_any_type(*shape(shortest=1))
        index = [
            int(RNG.integers(-n, n))
            if RNG.random() < 0.3
            else slice(bound(), bound(), int(RNG.choice([1, 1, 2, -1, -3])))
            for n in x.shape[: RNG.integers(x.ndim + 1)]
        ]
        index.insert(RNG.integers(len(index) + 1), None)
        yield (lambda x, index=tuple(index): x[index]), x


def along_an_axis(make):
    for _ in range(15):
        x = of_any_type(*shape(), 4)
        x = np.moveaxis(x, -1, axis := int(RNG.integers(-x.ndim, x.ndim)))
        yield (lambda x, axis=axis: make(x, axis)), x


def sums():
    yield tf.reduce_sum, normal(1000)
    for _ in range(25):
        x = whole(*shape()).astype(RNG.choice(["float32", "float64", "int64"]))
        axes, keep = np.flatnonzero(RNG.random(x.ndim) < 0.5), RNG.random() < 0.5
        yield (lambda x, axes=axes, keep=keep: tf.reduce_sum(x, axes, keep)), x


def products():
    sizes = [0, 1, 2, 3, 4, 7, 10, 15, 16, 17, 33, 50, 64, 70, 129, 200, 300, 500]
    for _ in range(40):
        (m, k, n), (left, right) = RNG.choice(sizes, 3), RNG.random(2) < 0.4
        a, b = normal(m, k) / 8, normal(k, n) / 8

        def ways(a, b, c, left=bool(left), right=bool(right)):
            def product():
                return tf.matmul(a, b, left, right)

            again = tf.matmul(tf.transpose(a), b, not left, right)
            row = tf.reduce_sum(c, 0) / 8
            return product(), 2 * c - again, product() + row, product() - c, 3.0 - product()

        yield ways, (a.T if left else a), (b.T if right else b), normal(m, n)


def sparse_products():
    for m, k, n in [(10, 784, 200), (300, 10, 97), (70, 130, 288), (5, 300, 1000)]:
        a = normal(m, k) * (RNG.random((m, k)) < 0.15) / 4
        a[m // 2] = 0

        def ways(a, transposed, b, c):
            step = tf.matmul(transposed, b, transpose_a=True)
            corrected = 3 * c - (tf.matmul(transposed, 2 * b, transpose_a=True) + 0.5 * c)
            return tf.matmul(a, b), tf.matmul(a, b) + c[0], 2 * c - step, corrected

        yield ways, a, a.T, normal(k, n) / 4, normal(m, n)


def pooled_convolutions():
    for channels, groups, filters, stride, window, hop in [
        (32, 1, 64, 1, 2, 2),
        (3, 1, 70, 2, 3, 1),
        (3, 2, 140, 2, 2, 2),
        (1, 4, 4, 1, 2, 1),
    ]:

        def gradients(x, kernel, stride=stride, window=window, hop=hop):
            made = tf.nn.relu(tf.nn.conv2d(x, kernel, [stride, 1], "VALID"))
            pooled = tf.nn.max_pool2d(made, [window, 2], hop, "VALID")
            return pooled, *tf.gradients(pooled, [x, kernel], pooled)

        # Small whole numbers add up exactly, and tie.
        x = whole(2, 12, 9, groups * channels, low=-1, high=2)
        yield gradients, np.float32(x), np.float32(whole(2, 3, channels, filters))


def convolutions():
    """Every way to compute one: dense, by Winograd and, with few gradients, sparse."""
    for images, kernel, strides, padding in [
        ((2, 9, 8, 1), (3, 3, 1, 32), 1, "VALID"),
        ((3, 12, 11, 3), (7, 5, 3, 20), 2, "SAME"),
        ((2, 13, 14, 20), (1, 1, 20, 9), [2, 3], "SAME"),
        ((2, 8, 7, 6), (2, 4, 3, 10), [1, 2], "SAME"),
        ((9, 7, 6, 16), (3, 3, 16, 16), 1, "SAME"),
        ((2, 8, 7, 19), (3, 3, 19, 70), 1, "VALID"),
        ((3, 25, 23, 130), (3, 3, 130, 67), 1, "SAME"),
        ((5, 1, 1, 32), (3, 3, 32, 17), 1, "SAME"),
        ((0, 5, 5, 16), (3, 3, 16, 16), 1, "SAME"),
    ]:

        def gradients(x, kernel, threshold, strides=strides, padding=padding):
            made = tf.nn.conv2d(x, kernel, strides, padding)
            upstream = tf.sign(made) * tf.cast(tf.abs(made) > threshold, tf.float32)
            return made, *tf.gradients(made, [x, kernel], upstream)

        # Small whole numbers add up exactly, and so do Winograd's halves of them.
        x = np.float32(whole(*images, low=-1, high=2))
        weights = np.float32(whole(*kernel, low=-2, high=3))
        for deviations in (0, 1.5):
            threshold = np.float32(deviations * np.prod(kernel[:3]) ** 0.5 * 1.15)
            yield gradients, x, weights, threshold


def uniform_draws():
    def draw(lengths, key, counter, dtype):
        key, counter = (tf.bitcast(part, tf.uint64) for part in (key, counter))
        drawn = RAW.StatelessRandomUniformV2(
            shape=lengths, key=key, counter=counter, alg=1, dtype=dtype
        )
        return tf.cast(drawn * (2.0**23 if dtype == "float32" else 2.0**52), tf.int64)

    for dtype in ("float32", "float64"):
        for lengths, low in [([], 0), ([0], 1), ([3], 2**32 - 1), ([5, 41], -9)]:
            key, high = whole(2, low=-(2**63), high=2**63 - 1, dtype=np.int64)
            arrays = np.int32(lengths), np.int64([key]), np.int64([low, high])
            yield functools.partial(draw, dtype=dtype), *arrays


def cross_entropy(logits, labels):
    return RAW.SparseSoftmaxCrossEntropyWithLogits(features=logits, labels=labels)


NUMBERS = ("float32", "float64", "int32", "int64")
CASES = {
    **{
        name: binary(lambda x, y, name=name: getattr(RAW, name)(x=x, y=y), *types)
        for names, types in [
            ("AddV2 Sub Mul Maximum Minimum Equal NotEqual", NUMBERS),
            ("Less LessEqual Greater GreaterEqual", NUMBERS),
            ("RealDiv", NUMBERS[:2]),
            ("FloorDiv", NUMBERS[2:]),
            ("DivNoNan MulNoNan", NUMBERS[:1]),
        ]
        for name in names.split()
    },
    **{
        name: unary(lambda x, name=name: getattr(RAW, name)(x=x), *types)
        for names, types in [
            ("Abs Neg Sign Square", NUMBERS),
            ("IsFinite Sqrt", NUMBERS[:2]),
            ("Sigmoid Tanh ZerosLike", ()),
        ]
        for name in names.split()
    },
    "Relu": unary(tf.nn.relu),
    "ReluGrad": [(lambda g, x: RAW.ReluGrad(gradients=g, features=x), normal(40), normal(40))],
    "SigmoidGrad": [(lambda y, g: RAW.SigmoidGrad(y=y, dy=g), normal(40), normal(40))],
    "TanhGrad": [(lambda y, g: RAW.TanhGrad(y=y, dy=g), normal(40), normal(40))],
    "LogicalAnd": ((tf.logical_and, a > 0, b > 0) for a, b, _ in broadcasting(whole)),
    "LogicalNot": [(tf.logical_not, whole(9) > 0)],
    "SelectV2": ((tf.where, test > 0, a, b) for test, a, b in broadcasting(normal)),
    "Cast": (
        (lambda x, to=to: tf.cast(x, to), (20 * np.abs(normal(9))).astype(kind))
        for kind in (*NUMBERS, "uint8", "bool")
        for to in (*NUMBERS, "uint8", "bool")
        if to != kind
    ),
    "AddN": [(lambda *x: tf.add_n(x), normal(5), normal(5), normal(5))],
    "BiasAdd": [(tf.nn.bias_add, normal(2, 3, 20), normal(20))],
    "BiasAddGrad": [(lambda x: RAW.BiasAddGrad(out_backprop=x), normal(2, 3, n)) for n in (1, 20)],
    "L2Loss": [(tf.nn.l2_loss, normal(n, 3)) for n in (0, 2, 500)],
    "Sum": sums(),
    "ArgMax": along_an_axis(lambda x, axis: tf.argmax(tf.cast(x, tf.float32), axis)),
    "UnsortedSegmentSum": [
        (lambda x, i: tf.math.unsorted_segment_sum(x, i, 9), normal(4, 5, 3), whole(4, 5))
    ],
    "SparseSoftmaxCrossEntropyWithLogits": [
        (cross_entropy, scale * normal(rows, 37), whole(rows, low=0, high=37))
        for scale, rows in [(1, 0), (1, 9), (300, 9), (np.nan, 2)]
    ],
    "MatMul": [*sparse_products(), *products()],
    **{name: pooled_convolutions() for name in ("MaxPool", "MaxPoolGrad")},
    **{name: convolutions() for name in ("Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter")},
    **{name: uniform_draws() for name in ("StatelessRandomUniformV2", "Bitcast")},
    "TopKV2": [
        (lambda x, k: tuple(tf.math.top_k(x, k)), whole(*lengths, dtype=np.float64), np.int32(k))
        for lengths, k in [((0,), 0), ((1,), 1), ((70,), 70), ((2, 3, 40), 5)]
    ],
    "BroadcastGradientArgs": (
        (
            lambda a, b: tuple(RAW.BroadcastGradientArgs(s0=a, s1=b)),
            np.int32(a.shape),
            np.int32(b.shape),
        )
        for _ in range(3)
        for a, b, _ in broadcasting(normal)
    ),
    "Squeeze": [
        (lambda x, axes=axes: tf.squeeze(x, axes), whole(1, 3, 1, 0, 1)) for axes in (None, [0, -1])
    ],
    "ShapeN": [(lambda *x: RAW.ShapeN(input=x), normal(2, 0, 3), normal(4))],
    "StridedSlice": slices(),
    "ConcatV2": along_an_axis(lambda x, axis: tf.concat([x, tf.zeros_like(x), x], axis)),
    "Pack": along_an_axis(lambda x, axis: tf.stack([x, tf.zeros_like(x)], axis)),
    "ExpandDims": along_an_axis(tf.expand_dims),
    "Split": along_an_axis(lambda x, axis: tf.split(x, 2, axis)),
    "SplitV": along_an_axis(lambda x, axis: tf.split(x, [1, -1, 0], axis)),
    "GatherV2": along_an_axis(
        lambda x, axis: [tf.gather(x, at, axis=axis) for at in (2, [3], [[0, 3], [3, 1]])]
    ),
    "Transpose": [
        *((tf.transpose, normal(m, n)) for m, n in [(0, 3), (1, 5), (32, 16), (37, 50)]),
        (lambda x: tf.transpose(x, [2, 0, 3, 1]), whole(2, 3, 1, 5)),
    ],
    "Slice": [(lambda x: tf.slice(x, [1, 0, 2], [2, -1, 2]), normal(3, 4, 5))],
    "Pad": [(lambda x: tf.pad(x, [[1, 0], [0, 0], [2, 3]]), whole(n, 4, 5)) for n in (0, 3)],
    "Reshape": [
        (tf.reshape, normal(*before), np.int32(after))
        for before, after in [((4, 6), [-1, 3]), ((0, 6), [-1, 3]), ((0, 6), [0, -1]), ((), [-1])]
    ],
    "Fill": [(tf.fill, np.int32(shape()), of_any_type()) for _ in range(9)],
    "Shape": [(lambda x: RAW.Shape(input=x, out_type=tf.int64), normal(2, 0, 3))],
    "Size": [(lambda x: RAW.Size(input=x), normal(2, 5))],
    "InplaceUpdate": [
        (
            lambda x, i, v: RAW.InplaceUpdate(x=-x, i=i, v=v),
            normal(4, 3),
            np.int32(at),
            normal(n, 3),
        )
        for n, at in [(1, [2]), (3, [0, -1, 5])]
    ],
    "TensorScatterUpdate": [
        (tf.tensor_scatter_nd_update, normal(4, 3, 2), np.int32(at), normal(*new))
        for at, new in [([[2]], (1, 3, 2)), ([[0, 1], [3, 2]], (2, 2))]
    ],
}
CASES = {name: list(cases) for name, cases in CASES.items()}  # Drawn in one order.


def test_every_operation_has_cases():
    assert CASES.keys() == operations.OPERATIONS.keys()


@pytest.mark.parametrize("name", CASES)
def test_an_operation_agrees_with_tensorflows(name):
    assert CASES[name]
    for function, *arrays in CASES[name]:
        before, after = operations_before_and_after(function, *arrays)
        assert name in before and name not in after
        assert_same(*both(function, *arrays))


def pooled_gradient(x, kernel, **convolution):
    pooled = tf.nn.max_pool2d(tf.nn.conv2d(x, kernel, 1, **convolution), 2, 2, "VALID")
    return tf.gradients(pooled, [x, kernel], pooled)


IMAGES = np.float32(whole(2, 7, 7, 2)), np.float32(whole(2, 2, 2, 3))
NOT_COVERED = [
    ("TopKV2", lambda x: tuple(tf.math.top_k(x, 2)), normal(5)),
    ("Conv2DBackpropInput", lambda *x: pooled_gradient(*x, padding="VALID", dilations=2), *IMAGES),
    (
        "Conv2DBackpropFilter",
        lambda *x: pooled_gradient(*x, padding=[[0, 0], [1, 0], [0, 2], [0, 0]]),
        *IMAGES,
    ),
    ("MaxPool", lambda x: tf.nn.max_pool2d(x, 2, 2, "SAME"), IMAGES[0]),
    ("MaxPool", lambda x: tf.nn.max_pool2d(x, [1, 1, 1, 2], [1, 1, 1, 2], "VALID"), IMAGES[0]),
    ("BiasAdd", lambda x, b: tf.nn.bias_add(x, b, "NCHW"), normal(2, 3, 3, 3), normal(3)),
    ("StridedSlice", lambda x: x[..., 1], normal(2, 3, 4)),
    ("GatherV2", lambda x, i: tf.gather(x, i, batch_dims=1), normal(2, 3), np.int32([2, 0])),
    ("Equal", lambda x, y: RAW.Equal(x=x, y=y, incompatible_shape_error=False), ODD, normal(2)),
    ("Cast", lambda x: RAW.Cast(x=x, DstT=tf.float32, Truncate=True), np.float64([0.1])),
    ("MatMul", tf.matmul, whole(2, 3), whole(3, 2)),
    ("AddV2", tf.add, np.uint8([200]), np.uint8([100])),
    (
        "TensorScatterUpdate",
        lambda x, i, new: RAW.TensorScatterUpdate(
            tensor=x, indices=i, updates=new, bad_indices_policy="IGNORE"
        ),
        *(normal(3), np.int32([[5]]), normal(1)),
    ),
]


@pytest.mark.parametrize("case", NOT_COVERED, ids=lambda case: case[0])
def test_what_the_kernel_does_not_cover_is_left_to_tensorflow(case):
    name, function, *arrays = case
    left = operations_left(function, *arrays)
    assert name in left
    assert_same(*both(function, *arrays, uses_kernel="FedsimFused" in left))


@pytest.mark.parametrize(
    "case",
    [
        (lambda x: x * x, normal(*[1] * 12, 2)),
        (lambda x: tf.reshape(x, [*[1] * 12, -1]) * 2, normal(3)),
        (lambda x: tf.stack([tf.expand_dims(tf.sin(x), 0)] * 2), normal(*[1] * 10, 2)),
    ],
)
def test_a_function_with_a_tensor_of_many_axes_is_left_to_tensorflow(case):
    assert_same(*both(*case, uses_kernel=False))


def test_skipping_a_products_zeros_changes_no_bit():
    sparse = normal(40, 300) * (RNG.random((40, 300)) < 0.1)
    among_dense = np.concatenate([sparse, normal(200, 300)])
    b = normal(300, 200)
    [alone] = fused(tf.matmul, sparse, b)
    np.testing.assert_array_equal(alone, fused(tf.matmul, among_dense, b)[0][:40])
    b[:] = np.inf  # Only a product that skips zeros gives 0 for these.
    sparse[0] = 0
    assert not fused(tf.matmul, sparse, b)[0][0].any()


def test_winograds_convolution_is_about_as_exact_as_a_direct_one_and_keeps_zeros():
    x, kernel = normal(2, 9, 9, 256), normal(3, 3, 256, 32) / 48
    x[:, 1:4, 2:5] = 0
    [found] = fused(lambda x, kernel: tf.nn.conv2d(x, kernel, 1, "VALID"), x, kernel)
    patches = np.lib.stride_tricks.sliding_window_view(np.float64(x), (3, 3), axis=(1, 2))
    np.testing.assert_allclose(found, np.einsum("nyxchw,hwcf->nyxf", patches, kernel), atol=3e-6)
    assert not found[:, 1, 2].any()


@pytest.mark.parametrize("window", [2, 3])
def test_pooling_no_images_gives_tensorflows_empty_result(window):
    assert_same(*both(lambda x: tf.nn.max_pool2d(x[:0], window, 1, "VALID"), normal(1, 2, 5, 1)))


@pytest.mark.parametrize("function", [tf.tanh, tf.sigmoid])
def test_squashing_is_exact_to_a_few_units_in_the_last_place(function):
    x = np.float32([-1, 1])[:, None] * np.geomspace(1e-8, 80, 5000, dtype=np.float32)
    np.testing.assert_allclose(fused(function, x)[0], function(np.float64(x)), rtol=4e-7)


@pytest.mark.parametrize(
    "case",
    [
        (tf.add, normal(2, 3), normal(2)),
        (tf.matmul, normal(2, 3), normal(2, 3)),
        (tf.math.floordiv, whole(3), np.int32(0)),
        (tf.gather, normal(3), np.int32(3)),
        (tf.gather, normal(3), np.int32([0, -1])),
        (tf.reshape, normal(5), np.int32([2, -1])),
        (tf.fill, np.int32([-2]), np.float32(0)),
        (tf.slice, normal(3), np.int32([2]), np.int32([2])),
        (lambda x: tf.squeeze(x, 0), normal(2, 1)),
        (lambda x, k: tf.nn.conv2d(x, k, 1, "SAME"), normal(1, 4, 4, 3), normal(3, 3, 2, 4)),
        (lambda x, k: tuple(tf.math.top_k(x, k)), np.zeros(2), np.int32(3)),
        (tf.transpose, normal(2, 2), np.int32([0, 0])),
        (tf.tensor_scatter_nd_update, normal(3), np.int32([[3]]), normal(1)),
        (lambda x, i: x[i], normal(3), np.int32(3)),
        (lambda x: tf.split(x, 2), normal(3)),
        (lambda x, y: tf.concat([x, y], 0), normal(2, 3), normal(2, 4)),
        (lambda x, i: tf.math.unsorted_segment_sum(x, i, 2), normal(1), np.int32([2])),
        (cross_entropy, normal(1, 3), np.int32([3])),
        (lambda x: tf.nn.max_pool2d(x, [3, 2], 1, "VALID"), normal(1, 2, 5, 1)),
        (lambda x: tf.nn.max_pool2d(x, [2, 4], 2, "VALID"), normal(1, 5, 2, 1)),
    ],
)
def test_what_tensorflow_refuses_is_refused(case):
    function, *arrays = case
    with pytest.raises((tf.errors.InvalidArgumentError, ValueError)):
        function(*map(tf.constant, arrays))
    # The error names its node, so it is the kernel that refuses, and not TensorFlow's tracing.
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"node fedsim_\d"):
        fused(function, *arrays)
