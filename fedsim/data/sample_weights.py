"""What an example's weight may be, in a table or in an array."""

import numpy as np


class BadWeight(ValueError):
    """A weight cannot be used. `row` counts from 0."""

    def __init__(self, row: int, problem: str):
        super().__init__(problem)
        self.row = row


def checked(values: np.ndarray) -> np.ndarray:
    """Returns weights as they are stored, or raises `BadWeight` for the first that cannot be."""
    is_usable = (values >= 0) & (values <= np.finfo(np.float32).max)
    if not is_usable.all():
        row = int(np.argmin(is_usable))
        value = "missing" if np.isnan(values[row]) else f"{values[row]:g}"
        raise BadWeight(row, f"the weight is {value}, and must be a finite number, at least 0")
    return values.astype(np.float32)
