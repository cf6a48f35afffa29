"""The private parts of TensorFlow, TFF and Keras are where fedsim expects, and used in one file."""

import ast
import gc
import inspect
import re
import weakref
from pathlib import Path

import numpy as np
import pytest

from fedsim.base import tf_internals

SOURCE = Path(tf_internals.__file__).parents[1]
CHECKS = {}  # By the name of the function that each exercises.


def checks(*names):
    def register(check):
        CHECKS.update(dict.fromkeys(names, check))
        return check

    return register


@checks("op_definition")
def _(tf):
    assert [argument.name for argument in tf_internals.op_definition("AddV2").input_arg] == [*"xy"]
    assert tf_internals.op_definition("NoSuchOperation") is None


def doubling(tf):
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32)
        doubled = x + x
    return tf_internals.function_definition(graph, [x], {"doubled": doubled})


@checks("custom_gradient")
def _(tf):
    @tf_internals.custom_gradient
    def identity(x):
        return tf.identity(x), lambda upstream: upstream * x

    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        result = identity(x := tf.constant(3.0))
        gc.collect()
        assert session.run(tf.gradients(result, x)) == [3]
    graph = weakref.ref(graph)
    del session, result, x
    gc.collect()
    assert graph() is None


@checks("function_definition")
def _(tf):
    assert [result.name for result in doubling(tf).signature.output_arg] == ["doubled"]


@checks("register_function", "function_caller")
def _(tf):
    definition = doubling(tf)
    definition.signature.name = "doubling"
    remove = tf_internals.register_function(definition)
    with tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR"):
        call = tf_internals.function_caller("doubling", 1)
    assert [result.numpy() for result in call([tf.constant(2.0)])] == [4]
    remove()
    with pytest.raises(tf.errors.NotFoundError):
        call([tf.constant(2.0)])


@checks("register_library", "wrap_function", "free_library_with")
def _(tf):
    from tensorflow.python.eager import context

    library = tf.compat.v1.GraphDef()
    library.library.function.append(doubling(tf))
    library.library.function[0].signature.name = "in_library"

    def count_to_three():
        tf_internals.register_library(library)
        return tf.while_loop(lambda i: i < 3, lambda i: [i + 1], [0])

    wrapped = tf_internals.wrap_function(count_to_three, [])
    names = {
        "in_library",
        *(f.signature.name for f in wrapped.graph.as_graph_def().library.function),
    }
    gc.collect()
    assert len(names) == 3 and names <= context.context().list_function_names()
    assert [result.numpy() for result in wrapped()] == [3]
    del wrapped
    gc.collect()
    assert not names & context.context().list_function_names()


@checks("eager_tensor")
def _(tf):
    tensor = tf_internals.eager_tensor(np.array([1, 2], np.int32), "/device:CPU:0")
    assert tensor.dtype == tf.int32
    assert tensor.numpy().tolist() == [1, 2]


@checks("capture")
def _(tf):
    outer = tf.constant([1.0, 2.0])

    @tf.function(autograph=False)
    def function():
        inner = tf_internals.capture(outer)
        assert inner.graph is tf.compat.v1.get_default_graph()
        return inner

    assert function().numpy().tolist() == [1, 2]


@checks("is_op_determinism_enabled", "disable_op_determinism")
def _(tf):
    tf.config.experimental.enable_op_determinism()
    try:
        assert tf_internals.is_op_determinism_enabled()
    finally:
        tf_internals.disable_op_determinism()
    assert not tf_internals.is_op_determinism_enabled()


@checks("unoptimized_dataset_options")
def _(tf):
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    expected = options._to_proto()
    found = type(expected).FromString(tf_internals.unoptimized_dataset_options())
    assert found.autotune_options == expected.autotune_options
    assert found.optimization_options == expected.optimization_options


def keras_versions():
    import keras
    import tf_keras

    return keras, tf_keras


@checks("eager_random_state", "set_eager_random_state")
def _(tf):
    original = tf_internals.eager_random_state()
    try:
        tf.random.set_seed(3)
        expected = [float(tf.random.uniform([])) for _ in range(2)]
        tf.random.set_seed(3)
        first = float(tf.random.uniform([]))
        state = tf_internals.eager_random_state()
        tf.random.set_seed(4)
        tf_internals.set_eager_random_state(*state)
        assert [first, float(tf.random.uniform([]))] == expected
    finally:
        tf_internals.set_eager_random_state(*original)


@checks("autograph_enabled")
def _(tf):
    with tf_internals.autograph_enabled():
        assert tf.__internal__.autograph.control_status_ctx().status.name == "ENABLED"


@checks("is_plain_variable")
def _(tf):
    _, tf_keras = keras_versions()
    mixed = tf_keras.layers.Dense(1, dtype=tf_keras.mixed_precision.Policy("mixed_bfloat16"))
    mixed.build([None, 1])
    assert tf_internals.is_plain_variable(tf.Variable(1.0))
    assert not tf_internals.is_plain_variable(mixed.kernel)


@checks("variables_replaced")
def _(tf):
    variable = tf.Variable([1.0, 2.0])
    with tf_internals.variables_replaced([variable], [tf.constant([3.0, 4.0])]):
        assert (2 * variable).numpy().tolist() == [6, 8]
        variable.assign_add([1.0, 1.0])
        assert tf.gather(variable, 1).numpy() == 5
    assert variable.numpy().tolist() == [1, 2]


@checks("keras_compile_arguments", "keras_metric_names")
def _(tf):
    for keras in keras_versions():
        layer = keras.layers.Dense(1)
        layer.tracker = keras.metrics.Mean(name="seen")
        assert tf_internals.keras_metric_names(layer) == ["seen"]
        model = keras.Sequential([layer])
        assert tf_internals.keras_compile_arguments(model) == {}
        model.compile("sgd", "hinge")
        assert tf_internals.keras_compile_arguments(model)["loss"] == "hinge"


@checks("keras2_sublayers")
def _(tf):
    _, tf_keras = keras_versions()
    inner = tf_keras.layers.GRU(1)
    outer = tf_keras.layers.TimeDistributed(inner)
    assert tf_internals.keras2_sublayers(outer, recursive=False) == [inner]
    assert tf_internals.keras2_sublayers(outer, recursive=True) == [inner, inner.cell]


@checks("keras2_use_plain_operations")
def _(tf):
    _, tf_keras = keras_versions()
    lstm = tf_keras.layers.LSTM(1)
    assert lstm._could_use_gpu_kernel
    tf_internals.keras2_use_plain_operations(lstm)
    assert not lstm._could_use_gpu_kernel

    dropout = tf_keras.layers.Dropout(0.5, force_generator=True)
    tf_internals.keras2_use_plain_operations(dropout)
    traced = tf.function(lambda: dropout(tf.ones([2]), training=True), autograph=False)
    graph = traced.get_concrete_function().graph
    assert "RandomUniform" in {operation.type for operation in graph.get_operations()}


@checks("keras2_share_dropout_masks")
def _(tf):
    _, tf_keras = keras_versions()
    cell = tf_keras.layers.GRUCell(1, dropout=0.5, recurrent_dropout=0.5)
    tf_internals.keras2_share_dropout_masks(cell)
    for get_mask in (cell.get_dropout_mask_for_cell, cell.get_recurrent_dropout_mask_for_cell):
        outside = get_mask(tf.ones([1, 1]), training=True)
        with tf.Graph().as_default():
            assert get_mask(tf.ones([1, 1]), training=True) is outside


@checks("keras_seed_state", "set_keras_seed_state")
def _(tf):
    from fedsim.models.keras.session import seeded

    for keras in keras_versions():
        with seeded(1):
            state = tf_internals.keras_seed_state(keras)
            assert any(state.values())
            keras.utils.set_random_seed(2)
            assert tf_internals.keras_seed_state(keras) != state
            tf_internals.set_keras_seed_state(keras, state)
            assert tf_internals.keras_seed_state(keras) == state


@checks("keras_names", "set_keras_names")
def _(tf):
    for keras in keras_versions():
        keras.layers.Dense(1)
        names = tf_internals.keras_names(keras)
        following = keras.layers.Dense(1).name
        tf_internals.set_keras_names(keras, tf_internals.KerasNames())
        assert keras.layers.Dense(1).name == "dense"
        tf_internals.set_keras_names(keras, names)
        assert keras.layers.Dense(1).name == following


def public_functions():
    functions = inspect.getmembers(tf_internals, inspect.isfunction)
    return [
        name
        for name, function in functions
        if function.__module__ == tf_internals.__name__ and not name.startswith("_")
    ]


def test_every_function_has_a_check():
    assert sorted(CHECKS) == public_functions()


@pytest.mark.parametrize("name", CHECKS)
@pytest.mark.usefixtures("runtime")
def test_the_private_name_has_not_moved(name):
    import tensorflow as tf

    try:
        CHECKS[name](tf)
    except Exception as error:
        raise AssertionError(
            f"The private API behind tf_internals.{name} has moved or changed in TensorFlow "
            f"{tf.__version__}: {error!r}"
        ) from error


PRIVATE_MODULE = re.compile(
    r"(tensorflow|tensorflow_federated|keras|tf_keras)"
    r"(\.(python|core|compiler|proto|src)\b|.*\._)"
)
NAMED_TUPLE_API = {"_asdict", "_field_defaults", "_fields", "_make", "_replace"}
PUBLIC_IN_PYTHON = {"_exit", "_Hash", *NAMED_TUPLE_API}  # `os._exit`, and a type of `hashlib`.


def running_nodes(node):
    """Yields the nodes of a syntax tree, less those that only a type checker reads."""
    if isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
        return
    yield node
    for child in ast.iter_child_nodes(node):
        yield from running_nodes(child)


def private_uses(source):
    """Returns the private imports, and the private attributes that the file does not define."""
    modules = []
    attributes = []
    defined = set(PUBLIC_IN_PYTHON)
    for node in running_nodes(ast.parse(source)):
        match node:
            case ast.Import(names):
                modules += [alias.name for alias in names]
            case ast.ImportFrom(module, names):
                modules += [f"{module}.{alias.name}" for alias in names]
            case ast.FunctionDef(name) | ast.Name(name, ast.Store()):
                defined.add(name)
            case ast.Attribute(ast.Name("self" | "cls") | ast.Call(ast.Name("super")), name):
                defined.add(name)
            case ast.Attribute(_, name):
                attributes.append(name)
            case ast.Call(
                ast.Name("getattr" | "hasattr" | "setattr"), [_, ast.Constant(str(name)), *_]
            ):
                attributes.append(name)
    uses = [module for module in modules if PRIVATE_MODULE.match(module)]
    for name in attributes:
        if name == "__internal__" or (re.match("_[^_]", name) and name not in defined):
            uses.append(name)
    return uses


@pytest.mark.parametrize(
    "source",
    [
        "from tensorflow.python.eager import context",
        "from tensorflow import python",
        "import tensorflow_federated.python.core",
        "def f():\n    from keras.src import backend",
        "tf.__internal__.EagerTensor",
        "layer._metrics",
        "self.layer._metrics = []",
        "getattr(model, '_compile_config', None)",
    ],
)
def test_the_scan_finds_a_private_use(source):
    assert private_uses(source)


def test_no_other_file_uses_a_private_part():
    paths = [path for path in SOURCE.rglob("*.py") if path != Path(tf_internals.__file__)]
    assert paths
    uses = {str(path.relative_to(SOURCE)): private_uses(path.read_text()) for path in paths}
    offending = {path: names for path, names in uses.items() if names}
    assert not offending, "Move these into fedsim/base/tf_internals.py."
