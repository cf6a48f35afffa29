"""Facts about a corpus, for people."""

import numpy as np

from fedsim.data import names
from fedsim.data.config import CorpusConfig
from fedsim.data.division import classes_of, divide
from fedsim.data.loading import open_corpus
from fedsim.data.readers import READERS, reader
from fedsim.data.store.stored import Stored

_QUANTILES = {"min": 0, "10%": 0.1, "median": 0.5, "90%": 0.9, "max": 1}


def contents(stored: Stored) -> dict[str, str]:
    """What was read, whatever the seed."""
    facts = {"id": stored.id, "from": f"{stored.source} ({stored.format})"}
    if stored.options:
        facts["options"] = " ".join(
            f"--{name}={','.join(value) if isinstance(value, list) else value}"
            for name, value in stored.options.items()
        )
    facts["task"] = stored.kind
    if stored.classes:
        facts["task"] += f", {len(stored.classes):,} classes: {names.listed(stored.classes)}"
    facts |= {f"{part} from": where for part, where in stored.found_in.items()}
    columns = stored.traits.get("columns", {})
    for title, is_number in (("numeric columns", True), ("category columns", False)):
        if found := [name for name, words in columns.items() if (words is None) == is_number]:
            facts[title] = names.listed(found)
    for split in sorted(stored.splits, key=lambda split: split != "train"):
        examples, clients = stored.splits[split]["examples"], stored.splits[split]["clients"]
        unit = "texts" if stored.kind == "text" else "examples"
        facts[f"read as {split}"] = f"{examples:,} {unit}" + f" of {clients:,} clients" * bool(
            clients
        )
    if stored.format in READERS and (describe := getattr(reader(stored.format), "describe", None)):
        with stored.connect() as database:
            facts |= describe(database)
    return facts


class Survey:
    """A corpus as training would see it."""

    def __init__(self, stored: Stored, config: CorpusConfig):
        self.stored, self.corpus = stored, open_corpus(stored, config)
        y = None if stored.kind == "text" else stored.array("y")
        self.splits = divide(stored, y, config).splits
        train = self.splits["train"]
        # For each training example: its client, and its class unless it is text.
        self.owners = np.repeat(np.arange(len(train.sizes)), train.sizes)
        self.labels = None if y is None else classes_of(stored, y)[train.rows]

    def facts(self) -> dict[str, str]:
        corpus, task = self.corpus, self.corpus.task
        facts = {"notes": " ".join(self.stored.notes)} if self.stored.notes else {}
        facts["example"] = f"{task.input_dtype} {list(task.input_shape)}"
        if corpus.vocabulary:
            facts["example"] += f", {corpus.vocabulary.size:,} tokens in the vocabulary"
        if task.kind == "regression":
            digits = 15 if self.stored.shapes["y"][0] == "float64" else 6
            facts["target"] = (
                f"(value - {corpus.task.target_mean:.{digits}g}) / {corpus.task.target_scale:.6g}"
            )
        facts["partition"] = corpus.partition
        for name, split in corpus.splits().items():
            facts[name] = (
                f"{split.sizes.sum():,} examples, {len(split.sizes):,} clients, "
                f"{np.count_nonzero(split.sizes == 0):,} empty"
            )
        sizes = np.quantile(corpus.train.sizes, list(_QUANTILES.values()), method="lower")
        facts["client sizes"] = ", ".join(
            f"{q} {n:,}" for q, n in zip(_QUANTILES, sizes, strict=True)
        )
        if self.labels is not None:
            facts["label skew"] = (
                f"{label_skew(self.owners, self.labels):.2f} "
                "(the mean distance of a client's label mix from the whole, 0 to 1)"
            )
        return facts | {"duplicates": self._duplicates()}

    def _duplicates(self) -> str:
        if self.stored.kind == "text":
            hashes = np.fromiter(map(hash, self.stored.strings("x")), np.int64)
        else:
            hashes = np.fromiter((hash(row.tobytes()) for row in self.stored.array("x")), np.int64)
        train = hashes[self.splits["train"].rows]
        held = np.concatenate([hashes[g.rows] for n, g in self.splits.items() if n != "train"])
        return (
            f"{len(train) - len(np.unique(train)):,} training inputs repeat another; "
            f"{np.isin(held, train).sum():,} held-out inputs are also in training"
        )


def label_skew(owners: np.ndarray, labels: np.ndarray) -> float:
    """The total variation distance from a client's label mix to the pooled one, on average."""
    overall = np.bincount(labels) / len(labels)
    pairs, counts = np.unique(owners * len(overall) + labels, return_counts=True)
    client, label = np.divmod(pairs, len(overall))
    sizes = np.bincount(owners)
    shared = np.minimum(counts / sizes[client], overall[label]).sum()
    return max(0.0, float(1 - shared / np.count_nonzero(sizes)))
