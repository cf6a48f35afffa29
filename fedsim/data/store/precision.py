"""Numbers are stored in 32 bits, unless rounding would blur the differences that scaling shows."""

import numpy as np

_TOLERANCE = 2.0**-12  # Of a column's range.


class Rounding:
    """Measures what float32 would cost each column of a table that comes in parts."""

    def __init__(self, width: int):
        self._lowest = np.full(width, np.inf)
        self._highest = np.full(width, -np.inf)
        self._error = np.zeros(width)

    def add(self, values: np.ndarray) -> None:
        """Measures further float64 rows, in which NaN stands for a missing value."""
        if not len(values):
            return
        errors = np.abs(values - values.astype(np.float32))
        self._lowest = np.fmin(self._lowest, np.fmin.reduce(values))
        self._highest = np.fmax(self._highest, np.fmax.reduce(values))
        self._error = np.fmax(self._error, np.fmax.reduce(errors))

    def matters(self) -> np.ndarray:
        """Returns, for each column, whether it needs float64."""
        spread = self._highest - self._lowest
        # 0.3 beside 0.1 + 0.2 is a constant, whose noise scaling should not blow up.
        noise = np.abs(self._highest) * 8 * np.finfo(np.float64).eps
        varies = spread > np.minimum(noise, 0.5)
        is_blurred = self._error > spread * _TOLERANCE
        return np.asarray(varies & is_blurred)


def narrowed(column: np.ndarray) -> np.ndarray:
    """Returns one column of numbers in the type that it needs."""
    column = column.astype(np.float64)
    rounding = Rounding(1)
    rounding.add(column[:, None])
    return column if rounding.matters().any() else column.astype(np.float32)
