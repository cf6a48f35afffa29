"""Computes a frozen base's features once, so that a run trains and scores the head alone."""

import dataclasses
import os
from collections.abc import Iterator
from concurrent import futures

import numpy as np
import tensorflow as tf
import tqdm

from fedsim.base.errors import InputError
from fedsim.base.model import FrozenBase, Model
from fedsim.data import inspection
from fedsim.data.corpus import ArraySplit, Corpus, Split
from fedsim.data.store import derived
from fedsim.training.config import RunConfig
from fedsim.windows.out_of_memory import if_it_fits


def in_place_of_examples(config: RunConfig, model: Model, corpus: Corpus) -> tuple[Model, Corpus]:
    """Returns the head and a corpus of features, or else the model and the corpus as they are."""
    base = model.frozen_base()
    # An attack may change examples. Even without attackers, its trigger does so in evaluation.
    if base is None or config.attacker_fraction is not None:
        return model, corpus
    extractor = _Extractor(base, corpus, config)
    splits = {name: extractor.split(name, split) for name, split in corpus.splits().items()}
    task = dataclasses.replace(
        corpus.task,
        input_shape=(base.num_features,),
        input_dtype="float32",
        vocabulary_size=0,
        inputs=(),
    )
    return base.head, dataclasses.replace(corpus, task=task, **splits)  # type: ignore[arg-type]


class _Extractor:
    """The features are stored with the corpus, so the other runs of a grid find them there."""

    def __init__(self, base: FrozenBase, corpus: Corpus, config: RunConfig):
        self._base = base
        self._corpus = corpus
        self._config = config
        self._values = int(np.prod(corpus.task.input_shape))
        spec = tf.TensorSpec([None, *corpus.task.input_shape], corpus.task.input_dtype)
        self._compute = tf.function(base.features, [spec], autograph=False)

    def split(self, name: str, split: Split) -> ArraySplit:
        config = self._config
        # Each of these changes how the features are rounded.
        how = [config.eval_batch_size, config.memory_limit_mb, tf.test.gpu_device_name()]
        key = ["features", self._corpus.digest, name, self._base.identity, how]
        x = derived.array(str(self._corpus.id), key, np.float32, lambda: self._chunks(name, split))
        y = np.concatenate([y for _, y in inspection.chunks(split, self._values)])
        return ArraySplit(split.ids, split.sizes, x.reshape(-1, self._base.num_features), y)

    def _chunks(self, name: str, split: Split) -> Iterator[bytes]:
        config = self._config
        self._compute.get_concrete_function()  # Keras is traced on one thread only.
        # Threads that shared a limit would decide by chance which of them had to take fewer.
        workers = 1 if config.memory_limit_mb else config.workers or len(os.sched_getaffinity(0))
        bar = tqdm.tqdm(desc=f"{name} features", total=split.sizes.sum(), leave=False, disable=None)
        with futures.ThreadPoolExecutor(workers) as threads, bar:
            for x, _ in inspection.chunks(split, self._values):
                batches = np.split(x, range(config.eval_batch_size, len(x), config.eval_batch_size))
                for features in threads.map(self._of_batch, batches):
                    bar.update(len(features))
                    yield features.tobytes()

    def _of_batch(self, x: np.ndarray) -> np.ndarray:
        features = if_it_fits(lambda: self._compute(x).numpy())
        if features is not None:
            return features
        if len(x) == 1:
            raise InputError(
                "Out of memory: not even one example fits through the base model. Raise "
                "--memory_limit_mb, or lower --sequence_length or --model_image_size."
            )
        return np.concatenate([self._of_batch(half) for half in np.array_split(x, 2)])
