"""The four FedAvg workloads: seeded synthetic data, cohorts and initial weights.

Needs only NumPy. Everything is drawn from `np.random.RandomState`, whose
streams are the same in every NumPy release, so all peers see the same numbers.
"""

import dataclasses

import numpy as np

SEQUENCE_LENGTH = 80
PROBE_SIZE = {"mlp": 500, "cnn": 100, "lstm": 16, "cohort": 500}


@dataclasses.dataclass(frozen=True)
class Spec:
    """The sizes and settings of a workload."""

    clients: int
    mean_size: int
    size_sigma: float  # Of the lognormal client sizes; 0 makes them equal.
    cohort_size: int
    batch_size: int
    client_lr: float
    input_shape: tuple
    classes: int


SPECS = {
    "mlp": Spec(
        clients=100,
        mean_size=600,
        size_sigma=0.0,
        cohort_size=10,
        batch_size=10,
        client_lr=0.02,
        input_shape=(784,),
        classes=10,
    ),
    "cnn": Spec(
        clients=200,
        mean_size=200,
        size_sigma=0.5,
        cohort_size=10,
        batch_size=20,
        client_lr=0.05,
        input_shape=(28, 28, 1),
        classes=62,
    ),
    "lstm": Spec(
        clients=200,
        mean_size=22,
        size_sigma=1.0,
        cohort_size=10,
        batch_size=4,
        client_lr=1.0,
        input_shape=(SEQUENCE_LENGTH,),
        classes=90,
    ),
    "cohort": Spec(
        clients=5000,
        mean_size=20,
        size_sigma=0.7,
        cohort_size=1000,
        batch_size=10,
        client_lr=0.05,
        input_shape=(784,),
        classes=10,
    ),
}

# Dense kernels are (in, out) and convolution kernels (h, w, in, out). An LSTM
# is (input kernel, recurrent kernel, bias) with gates in the order i, f, g, o.
WEIGHT_SHAPES = {
    "mlp": [(784, 200), (200,), (200, 200), (200,), (200, 10), (10,)],
    "cnn": [(3, 3, 1, 32), (32,), (3, 3, 32, 64), (64,), (9216, 128), (128,), (128, 62), (62,)],
    "lstm": [
        (90, 8),  # The embedding.
        *[(8, 1024), (256, 1024), (1024,)],
        *[(256, 1024), (256, 1024), (1024,)],
        *[(256, 90), (90,)],
    ],
    "cohort": [(784, 10), (10,)],
}


class Workload:
    """One workload. Client `c` owns rows `offsets[c]:offsets[c + 1]` of x, y."""

    def __init__(self, name, seed=0):
        spec = SPECS[name]
        self.name = name
        self.seed = seed
        self.spec = spec
        rng = np.random.RandomState(seed)
        sizes = rng.lognormal(0.0, spec.size_sigma, spec.clients)
        sizes *= spec.mean_size / sizes.mean()
        self.sizes = np.maximum(1, sizes.round()).astype(np.int64)
        self.offsets = np.concatenate([[0], np.cumsum(self.sizes)])
        total = int(self.offsets[-1])
        make = _text if name == "lstm" else _images
        x, y = make(spec, total + PROBE_SIZE[name], rng)
        self.x, self.y = x[:total], y[:total]
        self.probe = x[total:], y[total:]  # Held out, for the reported losses.

    def client(self, c):
        """Returns the x and y of client `c`."""
        rows = slice(self.offsets[c], self.offsets[c + 1])
        return self.x[rows], self.y[rows]

    def cohort(self, round_index):
        """The ids of the clients that train in a round, counted from 0."""
        rng = np.random.RandomState([self.seed, 1, round_index])
        return rng.permutation(self.spec.clients)[: self.spec.cohort_size].tolist()

    def examples(self, round_index):
        """The number of examples that a round trains on."""
        return int(self.sizes[self.cohort(round_index)].sum())

    def initial_weights(self):
        """Glorot-uniform kernels and zero biases, as in `WEIGHT_SHAPES`."""
        rng = np.random.RandomState([self.seed, 2])
        weights = []
        for shape in WEIGHT_SHAPES[self.name]:
            if len(shape) == 1:
                weights.append(np.zeros(shape, np.float32))
                continue
            limit = np.sqrt(6 / (np.prod(shape[:-2]) * (shape[-2] + shape[-1])))
            weights.append(rng.uniform(-limit, limit, shape).astype(np.float32))
        return weights


def _images(spec, n, rng):
    """A faint pattern for each class under noise; a tenth of labels are random."""
    patterns = rng.uniform(-0.25, 0.25, (spec.classes, 7, 7)).astype(np.float32)
    patterns = patterns.repeat(4, 1).repeat(4, 2).reshape(spec.classes, 784)
    y = rng.randint(spec.classes, size=n, dtype=np.int32)
    x = np.empty((n, 784), np.float32)
    for start in range(0, n, 1024):  # In pieces, to keep the peak memory low.
        labels = y[start : start + 1024]
        noise = rng.uniform(-0.5, 0.5, (len(labels), 784))
        x[start : start + 1024] = patterns[labels] + noise
    wrong = rng.random_sample(n) < 0.1
    y[wrong] = rng.randint(spec.classes, size=wrong.sum(), dtype=np.int32)
    return x.reshape(n, *spec.input_shape), y


def _text(spec, n, rng):
    """Zipf-distributed tokens; half of them follow from the token before."""
    zipf = 1 / np.arange(1, spec.classes + 1)
    zipf /= zipf.sum()
    successor = rng.choice(spec.classes, spec.classes, p=zipf)
    tokens = rng.choice(spec.classes, (n, SEQUENCE_LENGTH + 1), p=zipf)
    for t in range(SEQUENCE_LENGTH):
        follows = rng.random_sample(n) < 0.5
        tokens[follows, t + 1] = successor[tokens[follows, t]]
    return tokens[:, :-1].astype(np.int32), tokens[:, 1:].astype(np.int32)
