import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedsim import ShrinkingWindowScheduler


def spans(total, size, shrink_at=()):
    seen = []
    for turn, window in enumerate(ShrinkingWindowScheduler(total, size)):
        seen.append((window.start, window.end))
        if turn in shrink_at:
            window.shrink()
    return seen


@given(st.integers(0, 300), st.integers(1, 9), st.integers(0, 70), st.lists(st.booleans()))
def test_any_pattern_of_shrinks_covers_every_item_once_in_order(total, smallest, more, pattern):
    covered, pattern, retry = [], iter(pattern), None
    for window in ShrinkingWindowScheduler(total, (smallest, smallest + more)):
        assert min(smallest, total - window.start) <= len(window) <= smallest + more
        assert retry in (None, (window.start, len(window)))
        retry = None
        if next(pattern, False):
            assert window.shrink() == (len(window) > smallest)
            if len(window) > smallest:
                retry = window.start, max(smallest, (len(window) + 1) // 2)
                continue
        covered += range(window.start, window.end)
    assert covered == list(range(total))


def test_after_a_shrink_at_item_0_the_size_doubles_once_more_than_its_double_has_passed():
    assert spans(30, 8, [0]) == [(0, 8), (0, 4), (4, 8), (8, 12), (12, 20), (20, 28), (28, 30)]


def test_a_short_last_window_halves_its_own_size():
    assert spans(13, 8, [1]) == [(0, 8), (8, 13), (8, 11), (11, 13)]


def test_the_bar_counts_each_item_once(capsys):
    for window in ShrinkingWindowScheduler(20, 8, progress=True):
        if len(window) > 2:
            window.shrink()
    assert "20/20" in capsys.readouterr().err.split("\r")[-1]


@pytest.mark.parametrize("total, size", [(-1, 4), (5, 0), (5, (4, 2)), (5, 2.5)])
def test_impossible_sizes_are_refused(total, size):
    with pytest.raises(ValueError, match="smallest <= largest"):
        ShrinkingWindowScheduler(total, size)


def test_it_needs_no_tensorflow():
    code = "import sys; from fedsim import ShrinkingWindowScheduler; print(sorted(sys.modules))"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "fedsim.windows.scheduler" in modules and "tensorflow" not in modules
