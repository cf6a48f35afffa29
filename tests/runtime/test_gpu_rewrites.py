"""The graphs that a GPU would be given, audited and run on the CPU."""

import contextlib
import copy
import dataclasses
import functools
import re

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_federated as tff
from tensorflow.python.framework import kernels

from fedsim.algorithms.aggregation_config import AGGREGATORS
from fedsim.algorithms.config import ALGORITHMS
from fedsim.base import tf_internals
from fedsim.base.task import NO_LABEL, Task
from fedsim.data.corpus import ArraySplit, Corpus
from fedsim.models.config import MODELS
from fedsim.runtime.compiler import gpu_rewrites
from fedsim.runtime.compiler.graph_defs import all_nodes
from fedsim.runtime.streams import context
from fedsim.training.trainer import Trainer
from tests.support import assert_close, config_of, corpus_of, slow_unless, weights_of

# TensorFlow 2.22 refuses these on a GPU when determinism is on, always or for some arguments.
NOT_DETERMINISTIC = {
    *("AdjustContrast", "AdjustContrastv2", "Bincount", "DenseBincount", "DebugNumericSummaryV2"),
    *("CropAndResizeGradBoxes", "CropAndResizeGradImage", "ResizeNearestNeighborGrad"),
    *("Dilation2DBackpropFilter", "Dilation2DBackpropInput", "MaxPoolGradWithArgmax"),
    *("FakeQuantWithMinMaxVarsGradient", "FakeQuantWithMinMaxVarsPerChannelGradient"),
    *("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3"),
    *("SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits"),
    *("SparseTensorDenseMatMul", "Svd", "Timestamp"),
    *(f"Scatter{how}" for how in ("Add", "Div", "Max", "Min", "Mul", "Sub", "Update")),
}
# It runs these on the host then, copying their tensors there and back.
THROUGH_THE_HOST = re.compile("ScatterNd|TensorScatter|ResourceScatter")

# The runs whose graphs are audited. The linear model stands for all, where one layer is enough.
CASES = {
    **{name: {"model": name} for name in MODELS if name != "linear"},
    **{name: {"algorithm": name} for name in ALGORITHMS},
    **{name: {"algorithm": name, "model": "2nn"} for name in ("moon", "fedper", "fedrep")},
    "fedbn": {"algorithm": "fedbn", "model": "2nn", "private_layers": "dense_1"},
    **{name: {"aggregator": name} for name in AGGREGATORS},
    "cropped": {"distort_train_images": True, "crop_padding": 1},
    "compressed": {"top_k_fraction": 0.5, "quantization_bits": 4, "attacker_fraction": 0.2},
    "private": {"update_clip": 0.1, "update_clip_quantile": 0.5, "noise_multiplier": 2.0},
    "scheduled": {
        "client_optimizer": "adam",
        "client_gradient_clip": 1.0,
        "client_lr_schedule": "inv_sqrt_decay",
        "client_lr_decay_steps": 2,
    },
}
CASES["resnet18"] |= {"crop_height": 6, "distort_train_images": True}


@contextlib.contextmanager
def as_on_a_gpu():
    """Runs on the CPU the programs that a GPU is given. Yields a list of their graphs."""
    graphs = []

    def rewrite(graph_def, rewrite=gpu_rewrites.rewrite):
        rewrite(graph_def)
        graphs.append(copy.deepcopy(graph_def))

    def compile_for(devices, computation, compile_for=context.compile_for):
        return compile_for(["/device:GPU:0"], computation)

    with contextlib.ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setattr(gpu_rewrites, "rewrite", rewrite)
        patch.setattr(context, "compile_for", compile_for)
        runtime = stack.enter_context(contextlib.closing(context.LocalContext(workers=1)))
        stack.enter_context(tff.framework.get_context_stack().install(runtime))
        tf.config.experimental.enable_op_determinism()
        stack.callback(tf_internals.disable_op_determinism)
        yield graphs


def faults(graph_def):
    """Returns the operations that a GPU would refuse, or would hand to the host."""
    return {
        node.op
        for node in all_nodes(graph_def)
        if node.op in NOT_DETERMINISTIC or THROUGH_THE_HOST.match(node.op) or lacks_kernel(node)
    }


def lacks_kernel(node):
    definition = tf_internals.op_definition(node.op)
    if definition is None:  # It calls a function of the graph's library.
        return False
    attributes = {attr.name: attr.default_value for attr in definition.attr} | dict(node.attr)
    return not any(
        all(attributes[rule.name].type in rule.allowed_values.list.type for rule in rules)
        for rules in gpu_kernels(node.op)
    )


@functools.cache
def gpu_kernels(op):
    """Returns the constraints on types of each kernel. TensorFlow lists them without a GPU too."""
    registered = kernels.get_registered_kernels_for_op(op).kernel
    return [kernel.constraint for kernel in registered if kernel.device_type in ("GPU", "DEFAULT")]


def corpus_for(model):
    reads = MODELS[model].reads
    if reads == "text":
        tokens = np.random.default_rng(0).integers(5, size=(9, 7), dtype=np.int32)
        labels = np.where(np.arange(6) < 5, tokens[:, 1:], NO_LABEL).astype(np.int32)
        split = ArraySplit(["a", "b"], np.array([5, 4]), tokens[:, :-1], labels)
        return Corpus(Task("text", (6,), "int32", 5), split, split, digest="test")
    corpus = corpus_of([5, 4], shape=(16, 16) if model == "pfllib_cnn" else (8, 8))
    if reads == "labelled texts":  # Only its task is read.
        task = Task("classification", (6,), "int32", 3, vocabulary_size=5)
        return dataclasses.replace(corpus, task=task)
    if reads == "its own targets":  # Only its task is read.
        return dataclasses.replace(corpus, task=Task("regression", (8, 8), "float32", 64))
    return corpus


def trainer_of(model="linear", **options):
    if MODELS[model].reads == "text":
        options |= {"rnn_size": 4, "num_layers": 1}
    return Trainer(config_of(model=model, clients_per_round=2, **options), corpus_for(model))


def test_the_audit_finds_each_kind_of_fault():
    with tf.Graph().as_default() as graph:
        logits = tf.ones([1, 2]) @ tf.ones([2, 2])
        tf.raw_ops.SparseSoftmaxCrossEntropyWithLogits(features=logits, labels=[0])
        tf.tensor_scatter_nd_update(logits, [[0]], logits)
        tf.math.reciprocal(tf.constant(1, tf.int8))
    expected = {"SparseSoftmaxCrossEntropyWithLogits", "TensorScatterUpdate", "Reciprocal"}
    assert faults(graph.as_graph_def()) == expected


@pytest.mark.parametrize("name", slow_unless(CASES, lambda name: name != "resnet18"))
def test_a_gpu_has_a_deterministic_kernel_for_every_operation(name):
    with as_on_a_gpu() as graphs:
        process = trainer_of(**CASES[name]).process
        context.compile_for([], process.initialize)
        context.compile_for([], process.next)
    # Top-k compression scatters once for each client, after all its steps.
    expected = {"ScatterNd"} if name == "compressed" else set()
    assert graphs and set().union(*map(faults, graphs)) == expected


@pytest.mark.parametrize("model", ["linear", "lstm"])
def test_training_and_evaluation_give_the_results_of_the_cpus_graphs(model):
    def results():
        state, trained = trainer.round(trainer.process.initialize(), 1)
        scores = trainer.evaluate(state).row
        losses = [scores[name] for name in scores if name.endswith("/loss")]
        assert losses
        return [*weights_of(state), trained.row["train/loss"], *losses]

    finetune_epochs = 1 if model == "linear" else None
    trainer = trainer_of(model, client_batch_size=3, finetune_epochs=finetune_epochs)
    expected = results()
    with as_on_a_gpu() as graphs:
        assert_close(results(), expected)
    assert graphs and not set().union(*map(faults, graphs))


def on_both(function, *arguments):
    """Returns a function's results as a GPU's graph and as the CPU's, and the former's faults."""
    types = [tff.TensorType(argument.dtype, argument.shape) for argument in arguments]
    computation = tff.tensorflow.computation(function, *types)
    with as_on_a_gpu() as graphs:
        found = computation(*arguments)
    return found, computation(*arguments), faults(*graphs)


def sparse_cross_entropy(logits, labels):
    return tuple(tf.raw_ops.SparseSoftmaxCrossEntropyWithLogits(features=logits, labels=labels))


def dense_cross_entropy(logits, labels):
    return tuple(tf.raw_ops.SoftmaxCrossEntropyWithLogits(features=logits, labels=labels))


@pytest.mark.parametrize(
    ("function", "logits", "labels"),
    [
        (sparse_cross_entropy, np.float32([[1e4, 0, -1e4], [1, -np.inf, 2]]), np.int32([2, 0])),
        (sparse_cross_entropy, np.float64([[1, 2, 3]]), np.int64([1])),
        (sparse_cross_entropy, np.zeros((0, 3), np.float32), np.int32([])),
        (dense_cross_entropy, np.float32([[1, 2], [4, 3]]), np.float32([[0.25, 0.75], [0, 1]])),
        (dense_cross_entropy, np.float32([[1], [3]]), np.float32([[0.25, 0.75]])),
    ],
    ids=["extreme", "wide_types", "empty", "dense", "broadcast"],
)
def test_a_programs_cross_entropy_keeps_its_loss_and_gradient(function, logits, labels):
    found, expected, left = on_both(function, logits, labels)
    assert_close(found, expected)
    assert not left


def test_a_label_out_of_range_gives_nan_in_its_row_alone():
    types = tff.TensorType(np.float32, [3, 2]), tff.TensorType(np.int32, [3])
    computation = tff.tensorflow.computation(sparse_cross_entropy, *types)
    with as_on_a_gpu():
        losses, gradients = computation(np.ones((3, 2), np.float32), np.int32([-1, 1, 2]))
    assert np.isnan(losses).tolist() == np.isnan(gradients).any(1).tolist() == [True, False, True]


@pytest.mark.parametrize("indices", [[[2]], [[2], [0]]])
def test_only_a_scatter_of_one_row_is_replaced_and_its_input_is_unchanged(indices):
    def update(tensor, places, rows):
        places = tf.reshape(places, [len(indices), 1])
        updated = tf.tensor_scatter_nd_update(tensor, places, rows)
        return updated, updated - tensor

    tensor = np.arange(6, dtype=np.float32).reshape(3, 2)
    found, expected, left = on_both(update, tensor, np.int64(indices), -1 - tensor[: len(indices)])
    np.testing.assert_equal(found, expected)
    assert left == ({"TensorScatterUpdate"} if len(indices) > 1 else set())


def test_the_sessions_token_is_new_in_each_call_under_determinism():
    @tff.tensorflow.computation
    def token():
        return tf.identity(tff.framework.get_context_stack().current.session_token)

    with as_on_a_gpu():
        assert token() != token()
