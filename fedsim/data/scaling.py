"""From stored values to a model's inputs, by what the training rows alone show."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from fedsim.base.task import NamedInput

_CHUNK_VALUES = 1 << 17  # What fits the processor's cache.

# For each column of a table, the words of its categories in the order of their codes, or None if
# it holds numbers. Data that is no table has no columns.
Columns = dict[str, list[str] | None]


class Moments(NamedTuple):
    """The mean and the standard deviation of each column."""

    mean: np.ndarray
    deviation: np.ndarray


def moments(x: np.ndarray, rows: np.ndarray) -> Moments:
    """Measures each column over `rows`, leaving NaN out. A constant gets the deviation 1."""
    x = x.reshape(len(x), -1)
    count, mean, squares = np.zeros((3, x.shape[1]))
    step = max(1, _CHUNK_VALUES // x.shape[1])
    for start in range(0, len(rows), step):
        part_count, part_mean, part_squares = _measure(x.take(rows[start : start + step], axis=0))
        # Chan et al.'s merge, which stays exact where a sum of squares would cancel.
        weight = part_count / np.maximum(count + part_count, 1)
        squares += part_squares + (part_mean - mean) ** 2 * count * weight
        mean += (part_mean - mean) * weight
        count += part_count
    # Numbers are stored in float64 where float32 would round their differences away.
    dtype = np.float64 if x.dtype == np.float64 else np.float32
    deviation = np.sqrt(squares / np.maximum(count, 1)).astype(dtype)
    # In float64 the sums leave a constant with a deviation of a few roundings.
    noise = np.abs(mean) * 4 * np.finfo(np.float64).eps if dtype is np.float64 else 0
    varies = deviation > np.minimum(noise, 0.01)
    return Moments(mean.astype(dtype), np.where(varies, deviation, dtype(1)))


def _measure(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each column's count of values, their mean, and their sum of squared deviations."""
    columns = np.ascontiguousarray(rows.T, np.float64)
    missing = np.isnan(columns)
    has_missing = missing.any()
    count = np.full(len(columns), columns.shape[1])
    if has_missing:
        count -= missing.sum(axis=1)
        columns[missing] = 0
    mean = columns.sum(axis=1) / np.maximum(count, 1)
    columns -= mean[:, None]
    if has_missing:
        columns[missing] = 0
    return count, mean, np.einsum("ij,ij->i", columns, columns)


def recoded(x: np.ndarray, columns: Columns, like: Columns) -> np.ndarray:
    """Gives a table's categories the codes of another table. One that it lacks becomes missing."""
    if any(columns.values()):
        x = x.copy()
    for index, (words, other_words) in enumerate(zip(columns.values(), like.values(), strict=True)):
        if words:
            other_codes = {word: code for code, word in enumerate(other_words or [])}
            new_codes = [other_codes.get(word, np.nan) for word in words]
            # A missing value takes the last entry, and so stays missing.
            lookup = np.array([*new_codes, np.nan], x.dtype)
            x[:, index] = lookup[np.nan_to_num(x[:, index], nan=-1).astype(int)]
    return x


class Encoder:
    """Fills gaps with the mean, scales numbers if `standard`, and appends categories as one-hot."""

    def __init__(
        self,
        names: list[str],
        codes: dict[int, dict[str, int]],
        numbers: Moments,
        standard: bool,
    ):
        """`codes` has, by the index of each column of categories, the code of each known word."""
        self._names = names
        self._standard = standard
        self._words = {index: list(known) for index, known in codes.items()}
        self._codes = {
            index: np.array(list(known.values()), np.float32) for index, known in codes.items()
        }
        self._numeric = np.delete(np.arange(len(numbers.mean) + len(codes)), list(codes))
        self._mean = numbers.mean
        self._deviation = numbers.deviation

    @classmethod
    def learn(cls, x: np.ndarray, rows: np.ndarray, columns: Columns, standard: bool) -> Self:
        """Returns the encoder that knows only these rows, and their categories in word order."""
        codes = {}
        for index, words in enumerate(columns.values()):
            if words is not None:
                seen = np.unique(x[rows, index])
                in_order = sorted(seen[~np.isnan(seen)].astype(int), key=words.__getitem__)
                codes[index] = {words[code]: code for code in in_order}
        numbers = Moments(*(np.delete(each, list(codes)) for each in moments(x, rows)))
        return cls(list(columns), codes, numbers, standard)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], names: list[str], dtype: str) -> Self:
        """Undoes `to_json`, for rows of `dtype` in which a category is its index in `stored`."""
        codes = {
            names.index(name): {word: code for code, word in enumerate(words)}
            for name, words in stored["categories"].items()
        }
        mean = np.array(stored["mean"], np.float64 if dtype == "float64" else np.float32)
        standard = stored["deviation"] is not None
        deviation = np.array(stored["deviation"], mean.dtype) if standard else np.ones_like(mean)
        return cls(names, dict(sorted(codes.items())), Moments(mean, deviation), standard)

    def to_json(self) -> dict[str, Any]:
        """Returns what a user needs to encode further rows."""
        return {
            "numbers": [self._names[index] for index in self._numeric] if self._names else None,
            "mean": self._mean.tolist(),
            "deviation": self._deviation.tolist() if self._standard else None,
            "categories": {self._names[index]: words for index, words in self._words.items()},
        }

    def named_inputs(self) -> tuple[NamedInput, ...]:
        """Returns where each column of a table lies in an encoded row."""
        if not self._names:
            return ()
        numbers = [self._names[index] for index in self._numeric]
        inputs = [NamedInput(name, start, (1,)) for start, name in enumerate(numbers)]
        for index, words in self._words.items():
            start = inputs[-1].end if inputs else 0
            inputs.append(NamedInput(self._names[index], start, (len(words),), "one_hot"))
        return tuple(inputs)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Returns stored rows as a model's float32 inputs."""
        numbers = x[:, self._numeric] if self._codes else x.reshape(len(x), len(self._mean))
        missing = np.isnan(numbers)
        if missing.any():
            numbers = np.where(missing, self._mean, numbers)
        if self._standard:
            numbers = (numbers - self._mean) / self._deviation
        if not self._codes:
            return numbers.reshape(x.shape).astype(np.float32, copy=False)
        one_hot = [x[:, index, None] == codes for index, codes in self._codes.items()]
        return np.concatenate([numbers, *one_hot], axis=1, dtype=np.float32)
