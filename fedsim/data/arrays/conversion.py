"""Named arrays, as TFF and NumPy keep examples, made into batches."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data import limits, names
from fedsim.data.arrays import roles
from fedsim.data.reader_interface import Batch, Build
from fedsim.data.tables import splits

OPTIONS = (
    *("label_column", "text_column", "image_column", "ignore_columns", "label_type"),
    *splits.OPTIONS,
)

Arrays = Mapping[str, np.ndarray]


class Converter:
    """Converts each file or client of one corpus in turn, and says what it took them for."""

    def __init__(self, build: Build):
        self._build = build
        self._first_inputs: list[str] = []
        self._is_first = True
        self._splitter = splits.Splitter(build, build.config.split_column or "")

    def batches(self, arrays: Arrays, clients: Any, split: str, where: object) -> Iterator[Batch]:
        """`clients` is one id, an id for each example, or None."""
        config = self._build.config
        rest = self._without_ignored(arrays, where)
        folds = None
        if config.split_column and (split == "train" or has(rest, config.split_column)):
            column = names.find("split_column", config.split_column, list(rest), where)
            folds = strings(rest.pop(column), f'"{column}" in {where}')
        x, y = self._examples(rest, where)
        if isinstance(clients, list) and len(clients) != len(x):
            raise InputError(f"{where} has {len(clients)} ids for {len(x)} examples.")
        if folds is not None and len(folds) != len(x):
            raise InputError(f"{where} names {len(folds)} splits for {len(x)} examples.")
        if not folds or split != "train":
            yield Batch(x, y, clients, split)
            return
        assigned = self._splitter.assign(folds)
        for name in np.unique(assigned).tolist():
            rows = np.flatnonzero(assigned == name)
            yield Batch(_take(x, rows), _take(y, rows), _take(clients, rows), name)

    def finish(self) -> None:
        if self._build.config.split_column:
            self._splitter.finish()

    def _without_ignored(self, arrays: Arrays, where: object) -> dict[str, np.ndarray]:
        # A test part need not have what is ignored.
        ignored = [
            names.find("ignore_columns", name, list(arrays), where)
            for name in self._build.config.ignore_columns
            if self._is_first or has(arrays, name)
        ]
        self._is_first = False
        return {name: array for name, array in arrays.items() if name not in ignored}

    def _examples(self, arrays: Arrays, where: object) -> tuple[Any, Any]:
        build = self._build
        label, inputs = roles.assign(arrays, build.config, where)
        inputs = self._in_first_order(inputs, where)
        used = [*inputs, label] if label else inputs
        _check_rows({name: arrays[name] for name in used}, where)
        if left := [name for name in arrays if name not in used]:
            build.note(f"Arrays left out: {names.listed(left)}.")
        build.found_in.setdefault("inputs", _in_words(inputs))
        if label is None:
            if inputs == ["snippets"]:
                build.traits["atomizer"] = "shakespeare"
            return strings(arrays[inputs[0]], f'"{inputs[0]}" in {where}'), None
        build.found_in.setdefault("label", _in_words([label]))
        x = _inputs({name: arrays[name] for name in inputs}, build, where)
        return x, _labels(arrays[label], build, where)

    def _in_first_order(self, inputs: list[str], where: object) -> list[str]:
        """Files may list their arrays in any order, and the inputs must line up all the same."""
        first = self._first_inputs = self._first_inputs or list(map(names.fold, inputs))
        if len(inputs) == len(first) == 1:
            return inputs
        if sorted(map(names.fold, inputs)) != sorted(first):
            raise InputError(
                f"{where} has the inputs {names.listed(inputs)}, but the first examples have "
                f"{names.listed(first)}. Give all the data the same arrays."
            )
        return sorted(inputs, key=lambda name: first.index(names.fold(name)))


def has(arrays: Arrays, name: str) -> bool:
    return names.fold(name) in map(names.fold, arrays)


def strings(array: np.ndarray, what: str) -> list[str]:
    if not array.ndim or array.size != len(array) or array.dtype.kind not in "SUObiuf":
        raise InputError(f"{what} must be one text for each example.")
    if array.dtype.kind == "f":  # MATLAB and np.loadtxt keep whole numbers so.
        if not (np.isfinite(array) & (array == np.round(array))).all():
            raise InputError(f"{what} must be a text or a whole number for each example.")
        array = array.astype(np.int64)
    return [v.decode() if isinstance(v, bytes) else str(v) for v in array.reshape(-1).tolist()]


def check_shape(shape: tuple[int, ...], itemsize: int, where: object) -> None:
    """Refuses an array by what its header claims, before it is read."""
    if math.prod(shape[1:]) > limits.MAX_INPUTS or math.prod(shape) * itemsize > limits.MAX_BYTES:
        raise InputError(
            f"{where} has an array of shape {list(shape)}. The limits are "
            f"{limits.MAX_INPUTS:,} numbers an example and {limits.MAX_BYTES >> 30} GiB."
        )


def _take(values: Any, rows: np.ndarray) -> Any:
    if isinstance(values, list):
        return [values[row] for row in rows]
    return values[rows] if isinstance(values, np.ndarray) else values


def _in_words(arrays: Sequence[str]) -> str:
    return f'the array "{arrays[0]}"' if len(arrays) == 1 else f"the arrays {names.listed(arrays)}"


def _check_rows(arrays: Arrays, where: object) -> None:
    lengths = {array.shape[:1] for array in arrays.values()}
    if len(lengths) != 1 or () in lengths:
        shapes = ", ".join(f"{name} {list(array.shape)}" for name, array in arrays.items())
        raise InputError(f"{where} needs arrays with a row for each example, but has: {shapes}.")


def _labels(array: np.ndarray, build: Build, where: object) -> Any:
    if array.dtype.kind in "SUO":
        return strings(array, f"The label in {where}")
    if array.dtype.kind not in "biuf":
        raise InputError(f"{where} has labels of the type {array.dtype}. Save numbers or words.")
    if math.prod(array.shape[1:]) != 1:
        return _from_one_hot(array, build, where)
    return array.reshape(-1).astype(np.float64 if array.dtype.kind == "f" else np.int64)


def _from_one_hot(array: np.ndarray, build: Build, where: object) -> np.ndarray:
    shape = list(array.shape[1:])
    is_row = math.prod(shape) == max(shape) > 0
    is_binary = ((array == 0) | (array == 1)).all() and build.config.label_type != "number"
    if not (is_row and is_binary):
        raise InputError(
            f"{where} has labels of shape {shape}: several targets for each example, such as steps "
            "ahead or soft labels. fedsim learns one class or one number, and cannot learn these "
            "together. To learn one of them, save it alone as the label."
        )
    array = array.reshape(len(array), max(shape))
    counts = np.count_nonzero(array, axis=1)
    if (counts != 1).any():
        row = int(np.argmax(counts != 1))
        raise InputError(
            f"{where} has labels of shape {shape} that are not one-hot: example {row + 1} has "
            f"{counts[row]} classes. fedsim learns one class for each example, and cannot learn "
            "multi-label data. To learn one of the labels, save its column alone."
        )
    build.note(f"The labels are one-hot over {max(shape)} classes, and are read as class numbers.")
    return np.asarray(array.argmax(axis=1), np.int64)


def _inputs(columns: Arrays, build: Build, where: object) -> np.ndarray:
    for name, array in columns.items():
        if array.dtype.kind in "SUO" and len(columns) == 1:
            raise roles.text_with_labels(where, name, build.config)
        if array.dtype.kind not in "biuf":
            raise InputError(f'"{name}" in {where} is not numbers. Put it in --ignore_columns.')
    name, x = next(iter(columns.items()))
    if len(columns) > 1:
        build.note(
            f"These arrays are joined as the inputs: {names.listed(list(columns))}. "
            "Put any that is no input in --ignore_columns."
        )
    if len(columns) > 1 or x.ndim == 1:
        x = np.hstack([a.reshape(len(a), math.prod(a.shape[1:])) for a in columns.values()])
    elif x.shape[1:] == (784,):  # MNIST's size. With its shape back, a cnn can take it.
        build.note("The 784 numbers of an example are taken for an image of 28 by 28.")
        x = x.reshape(len(x), 28, 28)
    check_shape(x.shape, x.itemsize, where)
    is_image = name in ("image", "pixels") or build.config.image_column
    pixels = x.dtype == np.uint8 or (x.dtype.kind in "iu" and is_image)
    if pixels and x.ndim > 2 and x.min(initial=0) >= 0 and x.max(initial=0) <= 255:
        return x.astype(np.uint8, copy=False)
    with np.errstate(over="ignore"):
        x = x.astype(np.float32, copy=False)
    if not np.isfinite(x).all():
        raise InputError(f"{where} has inputs that are missing or infinite. Fill them in.")
    return x
