"""Facts about a corpus, as `fedsim corpus build` and `fedsim corpus show` print them."""

import numpy as np

from fedsim.base.task import Task
from fedsim.data import names
from fedsim.data.building.label_collector import in_words
from fedsim.data.config import CorpusConfig
from fedsim.data.division import classes_of, has_one_label
from fedsim.data.loading import open_corpus
from fedsim.data.readers import READERS, get_reader
from fedsim.data.store.stored import Stored

_QUANTILES = {"min": 0, "10%": 0.1, "median": 0.5, "90%": 0.9, "max": 1}


def contents(stored: Stored) -> dict[str, str]:
    """Describes what was read, which no seed changes. Each fact is given by its title."""
    facts = {"id": stored.id, "from": f"{stored.source} ({stored.format})"}
    if stored.options:
        facts["options"] = " ".join(_flag(name, value) for name, value in stored.options.items())
    facts["task"] = stored.kind
    if stored.classes:
        unit = "labels" if stored.kind == "multi_label" else "classes"
        facts["task"] += f", {len(stored.classes):,} {unit}: {names.listed(stored.classes)}"
    if targets := stored.traits.get("targets"):
        facts["task"] += f": {', '.join(map(in_words, targets))}"
    facts |= {f"{part} from": where for part, where in stored.found_in.items()}
    facts |= _column_facts(stored)
    facts |= _split_facts(stored)
    if stored.format in READERS:
        with stored.connect() as database:
            facts |= get_reader(stored.format).describe(database)
    return facts


def _flag(name: str, value: object) -> str:
    if isinstance(value, list):
        value = ",".join(value)
    return f"--{name}={value}"


def _column_facts(stored: Stored) -> dict[str, str]:
    columns = stored.traits.get("columns", {})
    by_title = {
        "numeric columns": [name for name, words in columns.items() if words is None],
        "category columns": [name for name, words in columns.items() if words is not None],
    }
    return {title: names.listed(found) for title, found in by_title.items() if found}


def _split_facts(stored: Stored) -> dict[str, str]:
    unit = "texts" if stored.kind == "text" else "examples"
    facts = {}
    for split in sorted(stored.splits, key=lambda split: split != "train"):
        counts = stored.splits[split]
        fact = f"{counts['examples']:,} {unit}"
        if counts["clients"]:
            fact += f" of {counts['clients']:,} clients"
        facts[f"read as {split}"] = fact
    return facts


class Survey:
    """A corpus as training would see it, after a config has divided it."""

    def __init__(self, stored: Stored, config: CorpusConfig):
        self.corpus = open_corpus(stored, config)
        assert self.corpus.origin
        self.stored = self.corpus.origin.stored
        self.splits = self.corpus.origin.division.splits
        train = self.splits["train"]
        # For each training example: its client, and its class if it has just one label.
        self.owners = np.repeat(np.arange(len(train.sizes)), train.sizes)
        self.labels = None
        if has_one_label(stored):
            self.labels = classes_of(stored, stored.array("y"))[train.rows]

    def facts(self) -> dict[str, str]:
        """Describes the examples, the splits and the clients. Each fact is given by its title."""
        facts = {}
        if self.stored.notes:
            facts["notes"] = " ".join(self.stored.notes)
        facts["example"] = self._example()
        if self.corpus.task.kind == "regression":
            facts["target"] = self._target(self.corpus.task)
        scaled = [each for each in self.corpus.task.heads if each.task.kind == "regression"]
        if scaled:
            facts["targets"] = "; ".join(
                f"{each.name}: {self._target(each.task)}" for each in scaled
            )
        facts["partition"] = self.corpus.partition
        for name, split in self.corpus.splits().items():
            facts[name] = (
                f"{split.sizes.sum():,} examples, {len(split.sizes):,} clients, "
                f"{np.count_nonzero(split.sizes == 0):,} empty"
            )
        facts["client sizes"] = self._client_sizes()
        if self.labels is not None:
            facts["label skew"] = (
                f"{label_skew(self.owners, self.labels):.2f} "
                "(the mean distance of a client's label mix from the whole, 0 to 1)"
            )
        facts["duplicates"] = self._duplicates()
        return facts

    def _example(self) -> str:
        task = self.corpus.task
        fact = f"{task.input_dtype} {list(task.input_shape)}"
        if size := self.corpus.vocabulary.size if self.corpus.vocabulary else task.vocabulary_size:
            fact += f", {size:,} tokens in the vocabulary"
        return fact

    def _target(self, task: Task) -> str:
        dtype, _ = self.stored.shapes["y"]
        digits = 15 if dtype == "float64" else 6
        return f"(value - {task.target_mean:.{digits}g}) / {task.target_scale:.6g}"

    def _client_sizes(self) -> str:
        sizes = np.quantile(self.corpus.train.sizes, list(_QUANTILES.values()), method="lower")
        return ", ".join(f"{name} {size:,}" for name, size in zip(_QUANTILES, sizes, strict=True))

    def _duplicates(self) -> str:
        if self.stored.has_texts:
            hashes = np.fromiter(map(hash, self.stored.strings("x")), np.int64)
        else:
            hashes = np.fromiter((hash(row.tobytes()) for row in self.stored.array("x")), np.int64)
        by_split = {name: hashes[groups.rows] for name, groups in self.splits.items()}
        train = by_split.pop("train")
        held_out = np.concatenate(list(by_split.values()))
        # Texts that differ can still share the sequences that they are cut into.
        compared = "whole texts" if self.stored.has_texts else "inputs"
        return (
            f"{len(train) - len(np.unique(train)):,} training {compared} repeat another; "
            f"{np.isin(held_out, train).sum():,} held-out {compared} are also in training"
        )


def label_skew(owners: np.ndarray, labels: np.ndarray) -> float:
    """Returns the mean total variation distance from a client's label mix to the pooled one."""
    pooled = np.bincount(labels) / len(labels)
    pairs, counts = np.unique(owners * len(pooled) + labels, return_counts=True)
    client, label = np.divmod(pairs, len(pooled))
    sizes = np.bincount(owners)
    overlap = np.minimum(counts / sizes[client], pooled[label]).sum()
    return max(0.0, float(1 - overlap / np.count_nonzero(sizes)))
