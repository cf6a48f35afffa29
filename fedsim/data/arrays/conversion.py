"""Named arrays, as TFF and NumPy keep examples, made into batches."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data import names, sample_weights
from fedsim.data.arrays import input_arrays, roles
from fedsim.data.arrays.roles import NUMBER_KINDS, TEXT_KINDS
from fedsim.data.reader_interface import Batch, Build
from fedsim.data.store import label_vectors
from fedsim.data.tables import splits

# The options that a reader uses by using `Converter`.
OPTIONS = (
    "label_column",
    "text_column",
    "image_column",
    "input_columns",
    "weight_column",
    "ignore_columns",
    "label_type",
    *splits.OPTIONS,
)

Arrays = Mapping[str, np.ndarray]
Clients = str | list[str] | None  # One id for all the examples, or an id for each, or none.
_Values = np.ndarray | list[str]  # Something for each example.
_Labels = _Values | dict[str, _Values]  # Those of one target, or of several by their names.


class Converter:
    """Converts each file or client of one corpus in turn, and says what it took them for."""

    def __init__(self, build: Build):
        self._build = build
        self._first_inputs: list[str] = []
        self._is_first = True
        self._splitter = splits.Splitter(build, build.config.split_column or "")

    def batches(
        self, arrays: Arrays, clients: Clients, split: str, where: object
    ) -> Iterator[Batch]:
        """Yields the arrays as a batch, or one for each split that --split_column gives them.

        `where` names their file or client in messages.
        """
        arrays = self._without_ignored(arrays, where)
        folds = self._take_folds(arrays, split, where)
        weights = self._take_weights(arrays, split, where)
        x, y = self._examples(arrays, where)
        if weights is not None and (y is None or len(weights) != len(x)):
            raise InputError(
                f"--weight_column: {where} needs a label and a weight for each example."
            )
        if isinstance(clients, list) and len(clients) != len(x):
            raise InputError(f"{where} has {len(clients)} ids for {len(x)} examples.")
        if folds is not None and len(folds) != len(x):
            raise InputError(f"{where} names {len(folds)} splits for {len(x)} examples.")
        if not folds or split != "train":
            yield Batch(x, y, clients, split, weights)
            return
        split_of_row = self._splitter.assign(folds)
        for name in np.unique(split_of_row).tolist():
            rows = np.flatnonzero(split_of_row == name)
            own_y = None if y is None else _take_labels(y, rows)
            own_clients = _take(clients, rows) if isinstance(clients, list) else clients
            own_weights = None if weights is None else weights[rows]
            yield Batch(_take(x, rows), own_y, own_clients, name, own_weights)

    def finish(self) -> None:
        """Checks what --split_column gave. A reader calls it after its last batch."""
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

    def _take_folds(
        self, arrays: dict[str, np.ndarray], split: str, where: object
    ) -> list[str] | None:
        """Removes the array of --split_column, which a test part need not have, and returns it."""
        wanted = self._build.config.split_column
        if not wanted or (split != "train" and not has(arrays, wanted)):
            return None
        name = names.find("split_column", wanted, list(arrays), where)
        return strings(arrays.pop(name), f'"{name}" in {where}')

    def _take_weights(
        self, arrays: dict[str, np.ndarray], split: str, where: object
    ) -> np.ndarray | None:
        """Removes the array of --weight_column, and returns it if these examples may train."""
        wanted = self._build.config.weight_column
        if not wanted or (split != "train" and not has(arrays, wanted)):
            return None
        name = names.find("weight_column", wanted, list(arrays), where)
        values = arrays.pop(name)
        if split != "train":
            return None
        if values.dtype.kind not in NUMBER_KINDS or not values.ndim or values.size != len(values):
            raise InputError(f'"{name}" in {where} must be one number for each example.')
        try:
            return sample_weights.checked(values.reshape(-1).astype(np.float64))
        except sample_weights.BadWeight as error:
            raise InputError(
                f'{where}, example {error.row + 1}, "{name}": {error}. Correct it.'
            ) from error

    def _examples(self, arrays: Arrays, where: object) -> tuple[_Values, _Labels | None]:
        """Returns x and y, as a `Batch` holds them."""
        build = self._build
        labels, inputs = roles.assign(arrays, build.config, where)
        inputs = self._in_first_order(inputs, where)
        used = [*inputs, *labels]
        _check_rows({name: arrays[name] for name in used}, where)
        if left_out := [name for name in arrays if name not in used]:
            build.note(f"Arrays left out: {names.listed(left_out)}.")
        build.found_in.setdefault("inputs", _in_words(inputs))
        if not labels:
            (text,) = inputs
            if text == "snippets":  # TFF's name for the text of its Shakespeare.
                build.traits["atomizer"] = "shakespeare"
            return strings(arrays[text], f'"{text}" in {where}'), None
        build.found_in.setdefault("label", _in_words(labels))
        label_names = build.details.setdefault("labels", labels)
        x = self._inputs({name: arrays[name] for name in inputs}, where)
        y = [_labels(arrays[name], where) for name in labels]
        return x, y[0] if len(y) == 1 else dict(zip(label_names, y, strict=True))

    def _inputs(self, arrays: Arrays, where: object) -> _Values:
        """Returns the inputs that go with labels: texts, or else numbers."""
        build = self._build
        (name, array), *others = arrays.items()
        if others or not (build.config.text_column or array.dtype.kind in TEXT_KINDS):
            return input_arrays.convert(arrays, build, where)
        if not build.config.text_column:
            build.note(
                f'The texts in "{name}" are the inputs. To learn them as a language model, set '
                f"--text_column={name} and no --label_column."
            )
        build.details.setdefault("text", name)
        return strings(array, f'"{name}" in {where}')

    def _in_first_order(self, inputs: list[str], where: object) -> list[str]:
        """Files may list their arrays in any order, and the inputs must line up all the same."""
        if not self._first_inputs:
            self._first_inputs = list(map(names.fold, inputs))
        first = self._first_inputs
        if len(inputs) == len(first) == 1:
            return inputs
        if sorted(map(names.fold, inputs)) != sorted(first):
            raise InputError(
                f"{where} has the inputs {names.listed(inputs)}, but the first examples have "
                f"{names.listed(first)}. Give all the data the same arrays."
            )
        return sorted(inputs, key=lambda name: first.index(names.fold(name)))


def has(arrays: Arrays, name: str) -> bool:
    """Returns whether an array has this name, in any spelling."""
    return names.fold(name) in map(names.fold, arrays)


def strings(array: np.ndarray, what: str) -> list[str]:
    """Returns an array of texts or whole numbers as strings. `what` names it in messages."""
    is_column = array.ndim and array.size == len(array)
    if not is_column or array.dtype.kind not in TEXT_KINDS + NUMBER_KINDS:
        raise InputError(f"{what} must be one text for each example.")
    if array.dtype.kind == "f":  # MATLAB and np.loadtxt keep whole numbers so.
        if not (np.isfinite(array) & (array == np.round(array))).all():
            raise InputError(f"{what} must be a text or a whole number for each example.")
        array = array.astype(np.int64)
    values = array.reshape(-1).tolist()
    return [value.decode() if isinstance(value, bytes) else str(value) for value in values]


def _take(values: _Values, rows: np.ndarray) -> _Values:
    return [values[row] for row in rows] if isinstance(values, list) else values[rows]


def _take_labels(y: _Labels, rows: np.ndarray) -> _Labels:
    if isinstance(y, dict):
        return {name: _take(values, rows) for name, values in y.items()}
    return _take(y, rows)


def _in_words(arrays: Sequence[str]) -> str:
    return f'the array "{arrays[0]}"' if len(arrays) == 1 else f"the arrays {names.listed(arrays)}"


def _check_rows(arrays: Arrays, where: object) -> None:
    lengths = {array.shape[:1] for array in arrays.values()}
    has_scalar = () in lengths
    if len(lengths) != 1 or has_scalar:
        shapes = ", ".join(f"{name} {list(array.shape)}" for name, array in arrays.items())
        raise InputError(f"{where} needs arrays with a row for each example, but has: {shapes}.")


def _labels(array: np.ndarray, where: object) -> _Values:
    if array.dtype.kind in TEXT_KINDS:
        return strings(array, f"The label in {where}")
    if array.dtype.kind not in NUMBER_KINDS:
        raise InputError(f"{where} has labels of the type {array.dtype}. Save numbers or words.")
    if math.prod(array.shape[1:]) != 1:
        return _label_vectors(array, where)
    return array.reshape(-1).astype(np.float64 if array.dtype.kind == "f" else np.int64)


def _label_vectors(array: np.ndarray, where: object) -> np.ndarray:
    shape = list(array.shape[1:])
    if not math.prod(shape) == max(shape) > 0:
        raise InputError(
            f"{where} has labels of shape {shape}. fedsim learns a class, a number or a row of "
            "numbers for each example. Reshape them to one row."
        )
    array = array.reshape(len(array), max(shape))
    # All labels wait in memory until the build ends, and one-hot rows may be long.
    return array.astype(np.uint8 if label_vectors.is_binary(array) else np.float64)
