"""From a config to a corpus: find or build it, divide it, and encode it for a model."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fedsim.base.errors import InputError
from fedsim.base.task import Task
from fedsim.data import reconstruction, scaling, text
from fedsim.data.atomizers.batching import require_enough
from fedsim.data.atomizers.vocabulary import PAD
from fedsim.data.building.finding import find_or_build
from fedsim.data.config import CorpusConfig
from fedsim.data.corpus import Corpus, Origin, SharedSplit
from fedsim.data.datasets import resolving
from fedsim.data.division import DEFAULT_TEST_FRACTION, Division, divide
from fedsim.data.groups import Groups
from fedsim.data.store.stored import Stored


def load_corpus(config: CorpusConfig) -> Corpus:
    return open_corpus(find_or_build(config), config)


def open_corpus(stored: Stored, config: CorpusConfig) -> Corpus:
    is_text = stored.kind == "text"
    for_text = ("sequence_length", "atomizer", "batching")
    for name in ("scaling", "reconstruct") if is_text else for_text:
        if getattr(config, name):
            raise InputError(f"--{name} would be ignored: this is a {stored.kind} task. Remove it.")
    y = None if is_text else stored.array("y")
    division = divide(stored, y, config)
    fields = _text(stored, division, config) if y is None else _numbers(stored, division, y, config)
    inferred = _inferred(stored, division, config)
    corpus = Corpus(partition=division.partition, id=stored.id, inferred=inferred, **fields)
    if config.reconstruct:
        return reconstruction.of(corpus, inverted=config.reconstruct == "inverted")
    return corpus


def _inferred(stored: Stored, division: Division, config: CorpusConfig) -> dict[str, Any]:
    found: dict[str, Any] = {"partition": division.partition}
    if division.partition != "natural":
        found["num_clients"] = len(division.ids)
    if "test" not in stored.splits:
        found["test_fraction"] = DEFAULT_TEST_FRACTION
    if stored.kind == "text":
        found |= text.defaults(stored)
    elif stored.traits.get("columns"):
        found["scaling"] = "standard"
    elif stored.kind != "regression":  # For arrays and a target, neither value is the default.
        found["scaling"] = "none"
    found |= resolving.column_options(config.data, config)
    return {name: value for name, value in found.items() if getattr(config, name) in (None, ())}


def _splits(origin: Origin) -> dict[str, Any]:
    ids, splits = origin.division.ids, origin.division.splits
    return {name: origin.encode(origin.stored, ids[g.clients], g) for name, g in splits.items()}


def _text(stored: Stored, division: Division, config: CorpusConfig) -> dict[str, Any]:
    vocabulary, encode = text.learn(stored, division, config)
    origin = Origin(stored, division, encode)
    splits = _splits(origin)
    training = splits["train"].x
    require_enough(int(np.count_nonzero(training != PAD)), training.shape[1])
    task = Task("text", training.shape[1:], "int32", vocabulary.size, vocabulary.lengths)
    tokens = (array for split in splits.values() for array in (split.x, split.y))
    return {
        **splits,
        "task": task,
        "digest": _digest(stored, division, (task, vocabulary), tokens),
        "vocabulary": vocabulary,
        "origin": origin,
        "language": stored.options.get("language"),
    }


def _numbers(
    stored: Stored, division: Division, y: np.ndarray, config: CorpusConfig
) -> dict[str, Any]:
    x, rows, columns = (
        stored.array("x"),
        division.splits["train"].rows,
        stored.traits.get("columns"),
    )
    standard = config.scaling == "standard" if config.scaling else bool(columns)
    encode = None
    if columns or standard:
        encode = scaling.Encoder(x, rows, list((columns or {}).values()), standard)
    example = encode(x[:1]) if encode else x[:1]
    if not example.size:
        raise InputError("The training rows have no value in any input column.")
    fields: dict[str, Any] = {"classes": tuple(stored.classes)}
    scales_target = stored.kind == "regression" and config.scaling != "none"
    unit: dict[str, Any] = {}
    if scales_target:
        mean, deviation = scaling.moments(y, rows)
        unit = {"target_mean": mean.item(), "target_scale": deviation.item()}

    def targets(values: np.ndarray) -> np.ndarray:
        if scales_target:
            values = (values - mean) / deviation
        return values.astype(np.float32, copy=False) if stored.kind == "regression" else values

    y = targets(y)
    is_raw = {
        "inputs": not standard and example.dtype != np.uint8,
        "targets": stored.kind == "regression" and not scales_target,
    }
    fields["unscaled"] = tuple(name for name in is_raw if is_raw[name])
    kind: Any = stored.kind
    task = Task(kind, example.shape[1:], example.dtype.name, len(stored.classes) or 1, **unit)

    def split(source: Stored, ids: Sequence[str], groups: Groups) -> SharedSplit:
        if source.id == stored.id:
            return SharedSplit(ids, groups, x, y, encode)
        labels = targets(source.array("y"))
        inputs = scaling.recoded(source.array("x"), source.traits.get("columns", {}), columns or {})
        return SharedSplit(ids, groups, inputs, labels, encode)

    origin = Origin(stored, division, split, encode.to_json(columns or {}) if encode else None)
    fields |= {**_splits(origin), "origin": origin}
    encoding = (task, standard, unit.get("target_mean"), unit.get("target_scale"))
    return {**fields, "task": task, "digest": _digest(stored, division, encoding, ())}


def _digest(stored: Stored, division: Division, encoding: Any, more: Iterable[np.ndarray]) -> str:
    sizes = {name: (len(g.clients), len(g.rows)) for name, g in division.splits.items()}
    digest = hashlib.sha256(repr((stored.digest, encoding, sizes)).encode())
    for array in (*(array for groups in division.splits.values() for array in groups), *more):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
