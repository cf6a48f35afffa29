"""From a config to a corpus: find or build it, divide it, and encode it for a model."""

import dataclasses
import hashlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from fedsim.base.errors import InputError
from fedsim.base.task import NamedInput, Task
from fedsim.data import (
    classes,
    feature_shift,
    inspection,
    reconstruction,
    scaling,
    subwords,
    text,
    words,
)
from fedsim.data.atomizers.batching import require_enough
from fedsim.data.building.finding import find_or_build
from fedsim.data.config import CorpusConfig
from fedsim.data.corpus import Corpus, LabelledTextSplit, Origin, SharedSplit, Split, WeightedSplit
from fedsim.data.datasets import resolving
from fedsim.data.division import DEFAULT_TEST_FRACTION, Division, divide
from fedsim.data.groups import Groups
from fedsim.data.store.stored import Stored
from fedsim.data.targets import TargetEncoder, has_numbers
from fedsim.hub import base_model
from fedsim.hub.tokenizer import Tokenizer


def load_corpus(config: CorpusConfig) -> Corpus:
    """Returns the corpus that a config describes. Its files are read only if they are new."""
    return open_corpus(find_or_build(config), config)


def open_corpus(stored: Stored, config: CorpusConfig) -> Corpus:
    """Divides a stored corpus among clients and splits, and encodes it for a model."""
    _refuse_ignored(stored, config)
    if stored.kind == "text":
        corpus = _text_corpus(stored, config)
    elif stored.has_texts:
        corpus = _labelled_text_corpus(stored, config)
    else:
        corpus = _numeric_corpus(stored, config)
    if config.shifts_features:
        corpus = _with_feature_shift(corpus, config)
    if "weights" in stored.shapes:
        corpus = _with_weights(corpus, config)
    if config.reconstruct:
        corpus = reconstruction.of(corpus, inverted=config.reconstruct == "inverted")
    if config.positive_class is not None:
        corpus = _with_positive_class(corpus, config.positive_class)
    return corpus


def _refuse_ignored(stored: Stored, config: CorpusConfig) -> None:
    is_language = stored.kind == "text"
    applies = {
        "sequence_length": stored.has_texts,
        "atomizer": is_language,
        "batching": is_language,
        "vocabulary_size": stored.has_texts and not is_language,
        "scaling": not stored.has_texts or has_numbers(stored),
        "reconstruct": not stored.has_texts,
        "shift_rotation": not stored.has_texts,
        "shift_noise": not stored.has_texts,
    }
    for name in ("atomizer", "vocabulary_size"):
        if getattr(config, name) and config.pretrained and stored.has_texts:
            raise InputError(
                f"--{name} would be ignored: a pretrained --model has its own tokenizer. Remove it."
            )
    inputs = " on words" if applies["vocabulary_size"] else ""
    for name, is_used in applies.items():
        if getattr(config, name) and not is_used:
            raise InputError(
                f"--{name} would be ignored: this is a {stored.kind} task{inputs}. Remove it."
            )


def _with_feature_shift(corpus: Corpus, config: CorpusConfig) -> Corpus:
    assert corpus.origin
    shifted = feature_shift.apply(corpus, config)
    stored = _with_note(corpus.origin.stored, feature_shift.describe(corpus, config))
    return dataclasses.replace(shifted, origin=corpus.origin._replace(stored=stored))


def _with_weights(corpus: Corpus, config: CorpusConfig) -> Corpus:
    assert corpus.origin
    stored = corpus.origin.stored
    name = stored.options["weight_column"]
    if config.reconstruct:
        raise InputError(f'--reconstruct does not go with the weights in "{name}". Remove one.')
    weights = stored.array("weights")[corpus.origin.division.splits["train"].rows]
    if not weights.any():
        raise InputError(f'--weight_column: every training example has the weight 0 in "{name}".')
    note = (
        f'The training loss is weighted by "{name}", as it is: its mean is '
        f"{weights.mean(dtype=np.float64):.4g}. Evaluation is not weighted."
    )
    return dataclasses.replace(
        corpus,
        task=dataclasses.replace(corpus.task, weighted=True),
        train=WeightedSplit(corpus.train, weights),
        origin=corpus.origin._replace(stored=_with_note(stored, note)),
    )


def _with_note(stored: Stored, note: str) -> Stored:
    """Adds what only the divided corpus shows to the notes that the user is shown."""
    return dataclasses.replace(stored, notes=[*stored.notes, note])


def _with_positive_class(corpus: Corpus, label: str) -> Corpus:
    positive = classes.find_positive(label, corpus.task)
    if positive == corpus.task.positive_class:
        return corpus
    # Grids let the digest stand for all the options of the data, and this one changes scores.
    digest = hashlib.sha256(f"{corpus.digest} positive {positive}".encode()).hexdigest()
    task = dataclasses.replace(corpus.task, positive_class=positive)
    return dataclasses.replace(corpus, task=task, digest=digest)


def _pretrained_tokenizer(config: CorpusConfig, reads: str) -> Tokenizer | None:
    """A model that reads something else has none, and is refused once the task is known."""
    base = base_model.find(config.pretrained) if config.pretrained else None
    return base.tokenizer if base and base.family.reads == reads else None


def _text_corpus(stored: Stored, config: CorpusConfig) -> Corpus:
    division = divide(stored, None, config)
    encoder = text.TextEncoder(stored, division, config, _pretrained_tokenizer(config, "text"))
    vocabulary = encoder.vocabulary
    origin = Origin(stored, division, encoder.encode)
    splits = _encode_splits(origin)
    require_enough(splits["train"].num_tokens, encoder.length)
    task = Task("text", (encoder.length,), "int32", vocabulary.size, vocabulary.lengths)
    tokens = _inputs_and_labels(splits.values(), encoder.length)
    return Corpus(
        task=task,
        digest=_digest(stored, division, (task, vocabulary), tokens),
        partition=division.partition,
        id=stored.id,
        vocabulary=vocabulary,
        language=stored.options.get("language"),
        origin=origin,
        inferred=_inferred_options(stored, division, config),
        **splits,
    )


def _inputs_and_labels(splits: Iterable[Split], length: int) -> Iterator[np.ndarray]:
    """Yields all of a split's x and then all of its y, a few clients at a time.

    Stored digests fix this order. Cutting the rows twice spares holding all of y in memory.
    """
    for split in splits:
        yield from (x for x, _ in inspection.chunks(split, length))
        yield from (y for _, y in inspection.chunks(split, length))


def _labelled_text_corpus(stored: Stored, config: CorpusConfig) -> Corpus:
    y = stored.array("y")
    division = divide(stored, y, config)
    train_rows = division.splits["train"].rows
    to_tokens: words.WordEncoder | subwords.SubwordEncoder
    length = config.sequence_length
    if tokenizer := _pretrained_tokenizer(config, "labelled texts"):
        to_tokens, note = subwords.fit(stored, train_rows, tokenizer, length)
    else:
        to_tokens, note = words.fit(stored, train_rows, config.vocabulary_size, length)
    words.check_size(len(train_rows), to_tokens.length)
    targets = TargetEncoder(stored, y, train_rows, standard=config.scaling != "none")

    def encode(source: Stored, ids: Sequence[str], groups: Groups) -> LabelledTextSplit:
        texts = to_tokens.tokens_of(source).take(groups.rows)
        labels = targets.of(source)[groups.rows]
        return LabelledTextSplit(ids, groups.sizes, texts, labels, to_tokens.rows)

    origin = Origin(_with_note(stored, note), division, encode, words=to_tokens)
    task = targets.task(np.empty((1, to_tokens.length), np.int32))
    inferred = _inferred_options(stored, division, config)
    if config.sequence_length is None:
        inferred["sequence_length"] = to_tokens.length
    return Corpus(
        task=dataclasses.replace(task, vocabulary_size=to_tokens.size),
        digest=_digest(stored, division, (task, to_tokens.vocabulary, targets.scales)),
        partition=division.partition,
        id=stored.id,
        classes=tuple(stored.classes),
        origin=origin,
        unscaled=("targets",) if has_numbers(stored) and not targets.scales else (),
        inferred=inferred,
        **_encode_splits(origin),
    )


def _numeric_corpus(stored: Stored, config: CorpusConfig) -> Corpus:
    y = stored.array("y")
    division = divide(stored, y, config)
    encoder = _NumericEncoder(stored, y, division.splits["train"].rows, config)
    origin = Origin(
        stored, division, encoder.encode, encoder.inputs_as_json(), has_gaps=encoder.has_gaps
    )
    task = encoder.task
    target_unit = (task.target_mean, task.target_scale) if encoder.scales_targets else (None, None)
    return Corpus(
        task=task,
        digest=_digest(stored, division, (task, encoder.scales_inputs, *target_unit)),
        partition=division.partition,
        id=stored.id,
        classes=tuple(stored.classes),
        origin=origin,
        unscaled=encoder.unscaled(),
        inferred=_inferred_options(stored, division, config),
        **_encode_splits(origin),
    )


class _NumericEncoder:
    """Scales the inputs and targets of any rows by what one corpus's training rows show."""

    def __init__(self, stored: Stored, y: np.ndarray, train_rows: np.ndarray, config: CorpusConfig):
        self._stored = stored
        self._x = stored.array("x")
        self._columns = stored.traits.get("columns", {})
        self.has_gaps = bool(self._columns and np.isnan(self._x.min()))
        self.scales_inputs = config.scaling == "standard" if config.scaling else bool(self._columns)

        self._inputs = None
        example = self._x[:1]
        if self._columns or self.scales_inputs:
            self._inputs = scaling.Encoder.learn(
                self._x, train_rows, self._columns, self.scales_inputs
            )
            example = self._inputs(example)
        if not example.size:
            raise InputError("The training rows have no value in any input column.")

        self._targets = TargetEncoder(stored, y, train_rows, standard=config.scaling != "none")
        self.scales_targets = self._targets.scales
        self._y = self._targets(y)
        self.task = dataclasses.replace(self._targets.task(example), inputs=self._named_inputs())

    def encode(self, source: Stored, ids: Sequence[str], groups: Groups) -> SharedSplit:
        if source.id == self._stored.id:
            return SharedSplit(ids, groups, self._x, self._y, self._inputs)
        y = self._targets.of(source)
        x = scaling.recoded(source.array("x"), source.traits.get("columns", {}), self._columns)
        return SharedSplit(ids, groups, x, y, self._inputs)

    def inputs_as_json(self) -> dict[str, Any] | None:
        return self._inputs.to_json() if self._inputs else None

    def unscaled(self) -> tuple[str, ...]:
        parts = []
        if not self.scales_inputs and self.task.input_dtype != "uint8":
            parts.append("inputs")
        if has_numbers(self._stored) and not self.scales_targets:
            parts.append("targets")
        return tuple(parts)

    def _named_inputs(self) -> tuple[NamedInput, ...]:
        if self._inputs and self._columns:
            return self._inputs.named_inputs()
        inputs: list[NamedInput] = []
        for name, shape, form in self._stored.details.get("arrays", []):
            start = inputs[-1].end if inputs else 0
            are_pixels = form == "pixels" and not self.scales_inputs
            inputs.append(
                NamedInput(name, start, tuple(shape), "pixels" if are_pixels else "numbers")
            )
        return tuple(inputs) if len(inputs) > 1 else ()


def _encode_splits(origin: Origin) -> dict[str, Any]:
    """Returns each split by its name, as keyword arguments for `Corpus`."""
    division = origin.division
    return {
        name: origin.encode(origin.stored, division.ids[groups.clients], groups)
        for name, groups in division.splits.items()
    }


def _inferred_options(
    stored: Stored, division: Division, config: CorpusConfig
) -> dict[str, object]:
    """Returns the values that options took from the data, where none was given."""
    inferred: dict[str, object] = {"partition": division.partition}
    if division.partition != "natural":
        inferred["num_clients"] = len(division.ids)
    if "test" not in stored.splits or config.pool_splits:
        inferred["test_fraction"] = DEFAULT_TEST_FRACTION
    if stored.kind == "text":
        defaults = text.defaults(stored)._asdict()
        if config.pretrained:
            del defaults["atomizer"]
        inferred |= {name: value for name, value in defaults.items() if value is not None}
    elif stored.traits.get("columns"):
        inferred["scaling"] = "standard"
    elif not (stored.has_texts or has_numbers(stored)):  # With a target, neither is the default.
        inferred["scaling"] = "none"
    inferred |= resolving.column_options(config.data, config)
    return {name: value for name, value in inferred.items() if getattr(config, name) in (None, ())}


def _digest(
    stored: Stored,
    division: Division,
    encoding: tuple[object, ...],
    tokens: Iterable[np.ndarray] = (),
) -> str:
    """Runs store this digest, so the `repr` of each part of `encoding` must never change."""
    splits = division.splits
    sizes = {name: (len(groups.clients), len(groups.rows)) for name, groups in splits.items()}
    digest = hashlib.sha256(repr((stored.digest, encoding, sizes)).encode())
    row_numbers = [array for groups in splits.values() for array in groups]
    for array in itertools.chain(row_numbers, tokens):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
