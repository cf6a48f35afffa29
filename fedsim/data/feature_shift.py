"""Feature shift: each client's inputs are rotated or noised by an amount of its own."""

import dataclasses
import hashlib
import math
from typing import Any

import numpy as np

from fedsim.base import seeds
from fedsim.base.errors import InputError
from fedsim.base.task import Task
from fedsim.data import inspection
from fedsim.data.config import CorpusConfig
from fedsim.data.corpus import ArraySplit, Corpus, Split

_CHUNK_VALUES = 1 << 20


def apply(corpus: Corpus, config: CorpusConfig) -> Corpus:
    """Returns the corpus with a shifted copy of each split, so that no round pays for the shift."""
    assert corpus.origin
    division = corpus.origin.division
    num_clients = len(division.ids)
    num_levels = config.shift_levels or num_clients
    _check(corpus.task, config, num_clients)
    # From 0 for the first clients to 1 for the last. A client has the same one in every split.
    strengths = (np.arange(num_clients) * num_levels // num_clients) / (num_levels - 1)
    splits: dict[str, Any] = {}
    for name, split in corpus.splits().items():
        rng = seeds.generator(config.seed, f"shift/{name}")
        own_strengths = strengths[division.splits[name].clients]
        splits[name] = _shifted(split, own_strengths, corpus.task, config, rng)
    noise_seed = config.seed if config.shift_noise else None
    shift = (float(config.shift_rotation), float(config.shift_noise), num_levels, noise_seed)
    digest = hashlib.sha256(f"{corpus.digest} shifted {shift}".encode()).hexdigest()
    return dataclasses.replace(corpus, **splits, digest=digest)


def describe(corpus: Corpus, config: CorpusConfig) -> str:
    """Returns what a run tells its user of the shift."""
    assert corpus.origin
    ids = corpus.origin.division.ids
    changes = []
    if config.shift_rotation:
        changes.append(f"a rotation by {config.shift_rotation:g} degrees")
    if config.shift_noise:
        changes.append(f"noise with a deviation of {config.shift_noise:g}")
    return (
        f"The inputs are shifted in every split, at {config.shift_levels or len(ids):,} even "
        f'levels: from none for the client "{ids[0]}" to {" and ".join(changes)} for '
        f'"{ids[len(ids) - 1]}". Predictions and matches take examples unshifted.'
    )


def rotated(images: np.ndarray, degrees: float) -> np.ndarray:
    """Turns images anticlockwise about their centre. The pixels at the edge fill the corners."""
    height, width = images.shape[1:3]
    middle_row, middle_column = (height - 1) / 2, (width - 1) / 2
    down, right = np.mgrid[:height, :width] - np.reshape([middle_row, middle_column], (2, 1, 1))
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    # Where each pixel comes from. That lies between four pixels, each of which has a share.
    rows = (middle_row + cos * down + sin * right).clip(0, height - 1)
    columns = (middle_column - sin * down + cos * right).clip(0, width - 1)
    with_channels = images.reshape(len(images), height, width, -1)
    result = np.zeros(with_channels.shape, np.float32)
    for row, row_share in _neighbours(rows):
        for column, column_share in _neighbours(columns):
            share = (row_share * column_share).astype(np.float32)
            result += with_channels[:, row, column] * share[:, :, None]
    return result.reshape(images.shape)


def _neighbours(places: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Returns the whole numbers below and above, each with its share in a linear interpolation."""
    below = np.floor(places)
    beyond = places - below
    return [(below.astype(int), 1 - beyond), (np.ceil(places).astype(int), beyond)]


def _check(task: Task, config: CorpusConfig, num_clients: int) -> None:
    flag = "--shift_rotation" if config.shift_rotation else "--shift_noise"
    if num_clients < 2:
        raise InputError(f"{flag} makes clients differ, but there is only one. Remove it.")
    if (config.shift_levels or 0) > num_clients:
        raise InputError(f"--shift_levels must be at most {num_clients}, the number of clients.")
    shape = task.input_shape
    if config.shift_rotation and (len(shape) not in (2, 3) or min(shape[:2]) < 2):
        raise InputError(
            f"--shift_rotation is for images, but the examples are numbers of shape {shape}. "
            "Remove it, or use --shift_noise."
        )
    if config.shift_rotation and config.scaling == "standard":
        raise InputError(
            "--scaling=standard scales each pixel by its place, which --shift_rotation would "
            "change. Remove one."
        )
    if config.shift_noise and _columns_of("one_hot", task).all():
        raise InputError("--shift_noise is for numbers, but every input is a category. Remove it.")


def _shifted(
    split: Split, strengths: np.ndarray, task: Task, config: CorpusConfig, rng: np.random.Generator
) -> ArraySplit:
    """`strengths` has a number from 0 to 1 for each client of the split."""
    example_strengths = np.repeat(strengths, split.sizes)
    x = np.empty((len(example_strengths), *task.input_shape), task.input_dtype)
    labels = []
    num_values = math.prod(task.input_shape)
    done = 0
    for inputs, y in inspection.chunks(split, num_values):
        labels.append(y)
        # One client may be large, and the work takes several floats for each of its bytes.
        step = max(1, _CHUNK_VALUES // num_values)
        for start in range(0, len(inputs), step):
            part = inputs[start : start + step]
            rows = slice(done, done + len(part))
            x[rows] = _shift_examples(part, example_strengths[rows], task, config, rng)
            done += len(part)
    return ArraySplit(split.ids, split.sizes, x, np.concatenate(labels))


def _shift_examples(
    x: np.ndarray, strengths: np.ndarray, task: Task, config: CorpusConfig, rng: np.random.Generator
) -> np.ndarray:
    """`strengths` has a number for each example. The result has floats on the scale of `x`."""
    are_bytes = x.dtype == np.uint8
    x = x.astype(np.float32)
    if config.shift_rotation:
        for strength in np.unique(strengths):
            is_alike = strengths == strength
            x[is_alike] = rotated(x[is_alike], strength * config.shift_rotation)
    if config.shift_noise:
        x = x.reshape(len(x), -1)
        deviations = (strengths * config.shift_noise * (255 if are_bytes else 1)).astype(np.float32)
        noise = rng.standard_normal(x.shape, np.float32) * deviations[:, None]
        noise[:, _columns_of("one_hot", task)] = 0
        x += noise
        are_pixels = _columns_of("pixels", task)
        x[:, are_pixels] = x[:, are_pixels].clip(0, 1)
    x = x.reshape(len(x), *task.input_shape)
    return x.round().clip(0, 255) if are_bytes else x


def _columns_of(form: str, task: Task) -> np.ndarray:
    """Says for each value of a flat example whether it belongs to a named input of this form."""
    is_of_form = np.zeros(math.prod(task.input_shape), bool)
    for part in task.inputs:
        is_of_form[part.start : part.end] = part.form == form
    return is_of_form
