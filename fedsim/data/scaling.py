"""From stored values to a model's inputs, by what the training rows alone show."""

from typing import Any

import numpy as np

_CHUNK_VALUES = 1 << 17  # What fits the processor's cache.

Columns = dict[str, list[str] | None]  # The words of each column of categories, by their codes.


def moments(x: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and deviation of each column over `rows`, NaN aside. A constant's deviation is 1."""
    x = x.reshape(len(x), -1)
    count, mean, squares = np.zeros((3, x.shape[1]))
    step = max(1, _CHUNK_VALUES // x.shape[1])
    for start in range(0, len(rows), step):
        part = np.ascontiguousarray(x.take(rows[start : start + step], axis=0).T, np.float64)
        missing = np.isnan(part)
        present = np.full(len(part), part.shape[1])
        if gaps := missing.any():
            present -= missing.sum(axis=1)
            part[missing] = 0
        centre = part.sum(axis=1) / np.maximum(present, 1)
        part -= centre[:, None]
        if gaps:
            part[missing] = 0
        # Chan et al.'s merge, which stays exact where a sum of squares would cancel.
        weight = present / np.maximum(count + present, 1)
        squares += np.einsum("ij,ij->i", part, part) + (centre - mean) ** 2 * count * weight
        mean += (centre - mean) * weight
        count += present
    # Numbers are stored in float64 where float32 would round their differences away.
    dtype = np.float64 if x.dtype == np.float64 else np.float32
    deviation = np.sqrt(squares / np.maximum(count, 1)).astype(dtype)
    # In float64 the sums leave a constant with a deviation of a few roundings.
    noise = np.abs(mean) * 4 * np.finfo(np.float64).eps if dtype is np.float64 else 0
    return mean.astype(dtype), np.where(deviation > np.minimum(noise, 0.01), deviation, dtype(1))


def recoded(x: np.ndarray, columns: Columns, like: Columns) -> np.ndarray:
    """Numbers a table's categories as another table does. One that it lacks becomes missing."""
    x = x.copy() if any(columns.values()) else x
    for index, (words, others) in enumerate(zip(columns.values(), like.values(), strict=True)):
        if words:
            places = {word: code for code, word in enumerate(others or [])}
            codes = np.array([*(places.get(word, np.nan) for word in words), np.nan], x.dtype)
            x[:, index] = codes[np.nan_to_num(x[:, index], nan=-1).astype(int)]
    return x


class Encoder:
    """Scales numbers, fills gaps with the mean, and appends one input for each category."""

    def __init__(
        self, x: np.ndarray, rows: np.ndarray, columns: list[list[str] | None], standard: bool
    ):
        mean, deviation = moments(x, rows)
        self._categories = {}  # For each such column, the codes seen in training, in word order.
        for index, words in enumerate(columns):
            if words is not None:
                seen = np.unique(x[rows, index])
                codes = sorted(seen[~np.isnan(seen)].astype(int), key=words.__getitem__)
                self._categories[index] = np.array(codes, np.float32)
        self._numeric = np.delete(np.arange(len(mean)), list(self._categories))
        self._mean, self._deviation = mean[self._numeric], deviation[self._numeric]
        self._standard = standard

    def to_json(self, columns: Columns) -> dict[str, Any]:
        """What a user needs to encode further rows."""
        names, words = list(columns), list(columns.values())
        return {
            "numbers": [names[index] for index in self._numeric] if columns else None,
            "mean": self._mean.tolist(),
            "deviation": self._deviation.tolist() if self._standard else None,
            "categories": {
                names[index]: [(words[index] or [])[int(code)] for code in codes]
                for index, codes in self._categories.items()
            },
        }

    def __call__(self, x: np.ndarray) -> np.ndarray:
        numbers = x[:, self._numeric] if self._categories else x.reshape(len(x), len(self._mean))
        if (missing := np.isnan(numbers)).any():
            numbers = np.where(missing, self._mean, numbers)
        if self._standard:
            numbers = (numbers - self._mean) / self._deviation
        if not self._categories:
            return numbers.reshape(x.shape).astype(np.float32, copy=False)
        hot = [x[:, index, None] == codes for index, codes in self._categories.items()]
        return np.concatenate([numbers, *hot], axis=1, dtype=np.float32)
