"""The shrinking window over a range of items, for any loop."""

import numbers
from collections.abc import Iterator

import tqdm

from fedsim.windows.rule import ShrinkingSize, halved


class _SizeInItems(ShrinkingSize):
    """A size whose uses are items. The larger it is, the more must pass before it doubles."""

    def may_grow(self, uses_since_failure: int) -> bool:
        return uses_since_failure > 2 * self.size


class Window:
    """The items from `start` up to, and not including, `end`."""

    def __init__(self, start: int, end: int, smallest: int):
        self.start = start
        self.end = end
        self._smallest = smallest
        self._retry_size: int | None = None

    def __len__(self) -> int:
        return self.end - self.start

    def __repr__(self) -> str:
        return f"Window({self.start}, {self.end})"

    def shrink(self) -> bool:
        """Asks for the same start again, at half this window's size.

        Returns False if this window is already at the smallest size; the scheduler then moves on.
        """
        self._retry_size = halved(len(self), self._smallest)
        return self._retry_size is not None


class ShrinkingWindowScheduler:
    """Yields windows over `total` items, which shrink on request and grow back.

    `size` is the largest size, or a pair (smallest, largest). Windows start at the largest. Once
    more items than twice the current size have passed since the last shrink, the size doubles.

    >>> for window in ShrinkingWindowScheduler(10, 8):
    ...     if len(window) > 4 and window.shrink():  # As on running out of memory.
    ...         continue
    ...     print(window.start, window.end)
    0 4
    4 8
    8 10
    """

    def __init__(self, total: int, size: int | tuple[int, int], *, progress: bool = False):
        smallest, largest = size if isinstance(size, tuple | list) else (1, size)
        are_whole = all(isinstance(n, numbers.Integral) for n in (total, smallest, largest))
        if not (are_whole and total >= 0 and 1 <= smallest <= largest):
            raise ValueError(
                "Expected whole numbers with total >= 0 and 1 <= smallest <= largest, "
                f"not total={total!r} and size={size!r}."
            )
        self._total = total
        self._smallest = smallest
        self._largest = largest
        self._progress = progress

    def __iter__(self) -> Iterator[Window]:
        start = 0
        limit = _SizeInItems(self._largest)
        with tqdm.tqdm(total=self._total, disable=not self._progress) as bar:
            while start < self._total:
                size = min(limit.size, self._largest)
                window = Window(start, min(start + size, self._total), self._smallest)
                yield window
                if window._retry_size is not None:
                    limit.fall_to(window._retry_size)
                    continue
                bar.update(len(window))
                limit.succeed(window.end - start)
                start = window.end
