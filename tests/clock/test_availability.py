import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedsim.clock import availability
from tests.clock.schedules import intervals

ROW = st.tuples(st.integers(0, 3), st.integers(0, 11), st.integers(1, 8))


@given(st.lists(ROW, min_size=1, max_size=8), st.sampled_from([None, 12]))
def test_intervals_agree_with_a_table_of_every_second(rows, period):
    rows = [(client, start, min(start + length, 12)) for client, start, length in rows]
    is_online = np.zeros((5, 12), bool)
    for client, start, end in rows:
        is_online[client, start:end] = True
    is_online = np.hstack([is_online, *[is_online & bool(period)] * 4])
    found = intervals(*rows, period=period)
    for now in np.arange(0, 30, 0.5):
        second = int(now)
        expected = [
            -math.inf if not own[second] else second + (own[second:].argmin() or math.inf)
            for own in is_online
        ]
        assert found.online_until(np.arange(5), now).tolist() == expected
        assert found.is_anyone_online(now) == is_online[:, second].any()
        if not is_online[:, second].any():
            wait = is_online[:, second:].any(0).argmax()
            assert found.next_start(now) == second + (wait or math.inf)


def test_a_client_is_online_at_the_start_that_was_announced_however_it_rounds():
    found = intervals((0, 0.1, 0.2), (1, 0, 0.05), period=0.3)
    now = 1e6
    for _ in range(1000):
        now, before = found.next_start(now), now
        assert now > before and (found.online_until(np.arange(2), now) > now + 0.04).sum() == 1


def test_in_a_daily_cycle_each_client_is_online_for_its_hours_at_a_stretch():
    cycle = availability.daily(seed=0, num_clients=2000, hours=6)
    times = 3600 * np.arange(48.0)
    left = np.array([cycle.online_until(np.arange(2000), now) - now for now in times]) / 3600
    assert ((left > 0).sum(0) == 12).all() and ((left.max(0) > 5) & (left.max(0) <= 6)).all()
    assert (left > 0).mean(1) == pytest.approx([0.25] * 48, abs=0.04)
