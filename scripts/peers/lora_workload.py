"""The workload `lora`: adapters of rank 4 on a BERT of MiniLM's size. Needs only NumPy.

By default the base model and the texts are seeded and synthetic. The texts are about as long as
UCI's Sentiment Labelled Sentences: 17 tokens on average, and at most 32.
"""

import json

import numpy as np
import workloads

RANK = 4
ADAM_EPSILON = 1e-8
SIZE, BLOCKS, VOCABULARY = 384, 6, 30_522
CONFIG = {
    "model_type": "bert",
    "hidden_size": SIZE,
    "num_hidden_layers": BLOCKS,
    "num_attention_heads": 12,
    "intermediate_size": 4 * SIZE,
    "vocab_size": VOCABULARY,
    "max_position_embeddings": 512,
}
SPEC = workloads.Spec(
    clients=100,
    mean_size=32,
    size_sigma=0.0,
    cohort_size=10,
    batch_size=16,
    client_lr=0.002,
    input_shape=(32,),
    classes=2,
)
FEDSIM_OPTIONS = {"lora_rank": RANK, "client_optimizer": "adam", "client_epsilon": ADAM_EPSILON}
_PROBE_SIZE = 64


class LoraWorkload(workloads.Workload):
    """`examples` is a file of real clients' `sizes`, `x` and `y`, which all train in each round."""

    def __init__(self, examples=None, seed=0):
        self.name = "lora"
        self.seed = seed
        self.spec = SPEC
        if examples:
            with np.load(examples) as arrays:
                self.sizes, x, y = (arrays[name] for name in ("sizes", "x", "y"))
        else:
            self.sizes = np.full(SPEC.clients, SPEC.mean_size)
            x, y = _texts(self.sizes.sum() + _PROBE_SIZE, np.random.RandomState(seed))
        self.offsets = np.concatenate([[0], np.cumsum(self.sizes)])
        total = self.offsets[-1]
        self.x, self.y = x[:total], y[:total]
        self.probe = x[total:][:_PROBE_SIZE], y[total:][:_PROBE_SIZE]
        self._cohort_size = len(self.sizes) if examples else SPEC.cohort_size

    def cohort(self, round_index):
        rng = np.random.RandomState([self.seed, 1, round_index])
        return rng.permutation(len(self.sizes))[: self._cohort_size].tolist()

    def initial_weights(self):
        """A and B of each block's query and value, and then the head. Inputs are the first axis."""
        rng = np.random.RandomState([self.seed, 2])

        def drawn(outputs):
            return rng.uniform(-1, 1, (SIZE, outputs)) / np.sqrt(SIZE)

        adapters = [
            part for _ in range(2 * BLOCKS) for part in (drawn(RANK), np.zeros((RANK, SIZE)))
        ]
        head = [drawn(SPEC.classes), np.zeros(SPEC.classes)]
        return [weight.astype(np.float32) for weight in adapters + head]


def _texts(count, rng):
    """Padding is -1. Half of a text's tokens come from a few that go with its label."""
    [width] = SPEC.input_shape
    y = rng.randint(SPEC.classes, size=count, dtype=np.int32)
    telling = 20 * y[:, None] + rng.randint(20, size=(count, width))
    x = np.where(rng.rand(count, width) < 0.5, telling, rng.randint(VOCABULARY, size=telling.shape))
    lengths = np.maximum(3, rng.lognormal(np.log(15), 0.5, count))
    return np.where(np.arange(width) < lengths[:, None], x, -1).astype(np.int32), y


def write_base(folder):
    """Saves the synthetic base as transformers would. Its weights take two values, to pack well."""
    from safetensors.numpy import save_file

    rng = np.random.RandomState(0)
    weights = {}

    def add(name, *shape):
        is_norm = name.endswith("LayerNorm")
        weights[f"{name}.weight"] = np.ones(shape) if is_norm else rng.choice([-0.03, 0.03], shape)
        if not name.endswith("_embeddings"):
            weights[f"{name}.bias"] = np.zeros(shape[0])

    for name, rows in (("word", VOCABULARY), ("position", 512), ("token_type", 2)):
        add(f"embeddings.{name}_embeddings", rows, SIZE)
    add("embeddings.LayerNorm", SIZE)
    add("pooler.dense", SIZE, SIZE)
    for block in (f"encoder.layer.{number}" for number in range(BLOCKS)):
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            add(f"{block}.attention.{name}", SIZE, SIZE)
        add(f"{block}.attention.output.LayerNorm", SIZE)
        add(f"{block}.intermediate.dense", 4 * SIZE, SIZE)
        add(f"{block}.output.dense", SIZE, 4 * SIZE)
        add(f"{block}.output.LayerNorm", SIZE)
    as_float32 = {name: weight.astype(np.float32) for name, weight in weights.items()}
    save_file(as_float32, f"{folder}/model.safetensors")
    (folder / "config.json").write_text(json.dumps(CONFIG))
    (folder / "tokenizer.json").write_text("{}")  # The texts are tokens already.
    return folder
