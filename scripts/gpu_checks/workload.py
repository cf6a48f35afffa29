"""The peers' workloads, and a ResNet-18 that is large enough to fill a GPU. Needs only NumPy.

Importing this module puts scripts/peers on the path, and makes all of `NAMES` known to its harness.
"""

import importlib
import sys
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[1] / "peers"))
workloads = importlib.import_module("workloads")
lora = importlib.import_module("lora_workload")

NAMES = ("mlp", "cohort", "cnn", "lstm", "resnet", "lora")

# These describe fedsim's --model=resnet18.
BLOCK_FILTERS = (64, 64, 128, 128, 256, 256, 512, 512)
NORM_GROUPS = 32
NORM_EPSILON = 1e-3
L2_PENALTY = 1e-4

_RESNET = workloads.Spec(
    clients=100,
    mean_size=100,
    size_sigma=0.0,
    cohort_size=10,
    batch_size=20,
    client_lr=0.01,
    input_shape=(24, 24, 3),
    classes=100,
)
_RESNET_PROBE_SIZE = 100


def _resnet_shapes():
    """Returns the shapes of the trainable weights by name, in the order that Keras lists them."""

    def norm(name, channels):
        return {f"{name}/scale": (channels,), f"{name}/offset": (channels,)}

    channels = BLOCK_FILTERS[0]
    shapes = {"stem/kernel": (7, 7, 3, channels), **norm("stem", channels)}
    for block, filters in enumerate(BLOCK_FILTERS):
        if block > 0:
            shapes |= norm(f"{block}/input", channels)
        shapes[f"{block}/first/kernel"] = (3, 3, channels, filters)
        shapes |= norm(f"{block}/first", filters)
        if filters != channels:
            shapes[f"{block}/shortcut/kernel"] = (1, 1, channels, filters)
            shapes |= norm(f"{block}/shortcut", filters)
        shapes[f"{block}/second/kernel"] = (3, 3, filters, filters)
        channels = filters
    shapes |= norm("features", channels)
    shapes["head/kernel"] = (channels, _RESNET.classes)
    shapes["head/bias"] = (_RESNET.classes,)
    return shapes


RESNET_SHAPES = _resnet_shapes()


class ResNetWorkload(workloads.Workload):
    """Images of CIFAR-100's cropped size: a pattern for each class, under noise."""

    def __init__(self, seed=0):
        self.name = "resnet"
        self.seed = seed
        self.spec = _RESNET
        self.sizes = np.full(_RESNET.clients, _RESNET.mean_size, np.int64)
        self.offsets = np.concatenate([[0], np.cumsum(self.sizes)])
        total = int(self.offsets[-1])
        rng = np.random.RandomState(seed)
        y = rng.randint(_RESNET.classes, size=total + _RESNET_PROBE_SIZE, dtype=np.int32)
        patterns = rng.uniform(-0.5, 0.5, (_RESNET.classes, *_RESNET.input_shape))
        noise = rng.uniform(-0.5, 0.5, (len(y), *_RESNET.input_shape))
        x = (patterns[y] + noise).astype(np.float32)
        self.x, self.y = x[:total], y[:total]
        self.probe = x[total:], y[total:]

    def initial_weights(self):
        """Returns weights of the scales that fedsim's model starts with."""
        rng = np.random.RandomState([self.seed, 2])
        weights = []
        for name, shape in RESNET_SHAPES.items():
            if name == "head/kernel":
                value = rng.normal(0, 0.01, shape)
            elif name.endswith("kernel"):
                value = rng.normal(0, np.sqrt(2 / np.prod(shape[:-1])), shape)
            else:
                value = np.full(shape, name.endswith("scale"))
            weights.append(value.astype(np.float32))
        return weights


def load(name, seed=0):
    """Returns the workload of one of `NAMES`."""
    if name == "lora":
        return lora.LoraWorkload(seed=seed)
    return ResNetWorkload(seed) if name == "resnet" else _PeersWorkload(name, seed)


# The harness accepts the names in `SPECS`, and makes its workload by calling `Workload`.
_PeersWorkload = workloads.Workload
workloads.Workload = load
workloads.SPECS["resnet"] = _RESNET
