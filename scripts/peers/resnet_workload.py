"""The workload `resnet`: fedsim's --model=resnet18, on images of CIFAR-100's cropped size.

Needs only NumPy. The network is written once, over the layers of either JAX or PyTorch.
"""

import numpy as np
import workloads

# These describe fedsim's --model=resnet18.
BLOCK_FILTERS = (64, 64, 128, 128, 256, 256, 512, 512)
NORM_GROUPS = 32
NORM_EPSILON = 1e-3
L2_PENALTY = 1e-4

SPEC = workloads.Spec(
    clients=100,
    mean_size=100,
    size_sigma=0.0,
    cohort_size=10,
    batch_size=20,
    client_lr=0.01,
    input_shape=(24, 24, 3),
    classes=100,
)
_PROBE_SIZE = 100


def _shapes():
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
    shapes["head/kernel"] = (channels, SPEC.classes)
    shapes["head/bias"] = (SPEC.classes,)
    return shapes


SHAPES = _shapes()
# Which of the weights the L2 penalty counts.
PENALIZED = [name.endswith(("kernel", "bias")) for name in SHAPES]


class ResNetWorkload(workloads.Workload):
    """Images of CIFAR-100's cropped size: a pattern for each class, under noise."""

    def __init__(self, seed=0):
        self.name = "resnet"
        self.seed = seed
        self.spec = SPEC
        self.sizes = np.full(SPEC.clients, SPEC.mean_size, np.int64)
        self.offsets = np.concatenate([[0], np.cumsum(self.sizes)])
        total = int(self.offsets[-1])
        rng = np.random.RandomState(seed)
        y = rng.randint(SPEC.classes, size=total + _PROBE_SIZE, dtype=np.int32)
        patterns = rng.uniform(-0.5, 0.5, (SPEC.classes, *SPEC.input_shape))
        noise = rng.uniform(-0.5, 0.5, (len(y), *SPEC.input_shape))
        x = (patterns[y] + noise).astype(np.float32)
        self.x, self.y = x[:total], y[:total]
        self.probe = x[total:], y[total:]

    def initial_weights(self):
        """Returns weights of the scales that fedsim's model starts with."""
        rng = np.random.RandomState([self.seed, 2])
        weights = []
        for name, shape in SHAPES.items():
            if name == "head/kernel":
                value = rng.normal(0, 0.01, shape)
            elif name.endswith("kernel"):
                value = rng.normal(0, np.sqrt(2 / np.prod(shape[:-1])), shape)
            else:
                value = np.full(shape, name.endswith("scale"))
            weights.append(value.astype(np.float32))
        return weights


def logits(layers, weights, images):
    """Applies the network to images of shape (examples, height, width, channels)."""
    named = dict(zip(SHAPES, weights, strict=True))

    def convolve(name, x):
        return layers.convolve(x, named[f"{name}/kernel"])

    def normalize(name, x):
        return layers.group_norm(x, named[f"{name}/scale"], named[f"{name}/offset"])

    def activate(name, x):
        return layers.relu(normalize(name, x))

    x = layers.stem(layers.standardize(images), named["stem/kernel"])
    x = layers.max_pool(activate("stem", x))
    for block in range(len(BLOCK_FILTERS)):
        inner = activate(f"{block}/input", x) if block > 0 else x
        inner = activate(f"{block}/first", convolve(f"{block}/first", inner))
        inner = convolve(f"{block}/second", inner)
        if f"{block}/shortcut/kernel" in named:
            x = normalize(f"{block}/shortcut", convolve(f"{block}/shortcut", x))
        x = x + inner
    return layers.head(activate("features", x), named["head/kernel"], named["head/bias"])
