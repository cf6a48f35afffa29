import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fedsim
from fedsim.clock.schedule import NobodyLeftError
from fedsim.clock.selector import Selector
from tests.clock.schedules import asynchronous, devices_of, fates, intervals, play


def timeline(schedule, rounds):
    """Returns for each round its end, and each update's client and version."""
    found = []
    for _ in range(rounds):
        plan = play(schedule)
        updates = zip(plan.attendance.arrived.tolist(), plan.versions.tolist(), strict=True)
        found.append((schedule.clients.now, list(updates)))
    return found


def test_three_clients_by_hand():
    schedule = asynchronous(devices_of([1, 7, 20]), 3, 2)  # They take 4, 10 and 23 seconds.
    assert timeline(schedule, 4) == [
        (8, [(0, 0), (0, 0)]),
        (12, [(0, 1), (1, 0)]),
        (20, [(0, 2), (1, 1)]),  # Client 1 started before client 0's update of that moment.
        (23, [(0, 2), (2, 0)]),
    ]
    assert schedule.versions_in_use() == {3}


def test_a_client_with_state_rests_until_its_update_is_used():
    schedule = asynchronous(devices_of([1, 7, 20]), 3, 2, wait=True)
    assert timeline(schedule, 2) == [(10, [(0, 0), (1, 0)]), (20, [(0, 1), (1, 1)])]


def test_a_client_is_stopped_as_soon_as_it_is_too_stale():
    schedule = asynchronous(devices_of([1, 20]), 2, 1, cap=2)
    assert [fates(play(schedule))[1] for _ in range(7)] == [[], [], [], [1], [], [], [1]]
    assert schedule.history.counts["arrived"].tolist() == [7, 0]


def test_a_lost_client_frees_its_place_and_a_free_place_waits_for_a_client():
    online = intervals((0, 0, 3), (1, 5, 99), (2, 6, 99))
    schedule = asynchronous(devices_of([1, 7, 1], online), 2, 2)
    assert fates(play(schedule)) == [[2, 2], [], [0]] and schedule.clients.now == 14


@pytest.mark.parametrize("period, words", [(None, "online after 3 "), (10, "went offline before")])
def test_a_buffer_that_can_never_fill_ends_the_run(period, words, monkeypatch):
    monkeypatch.setattr("fedsim.clock.asynchronous._MAX_FRUITLESS_EVENTS", 50)
    with pytest.raises(NobodyLeftError, match=words):
        play(asynchronous(devices_of([1], intervals((0, 0, 3), period=period)), 1, 1))


def test_so_does_a_selection_that_chooses_nobody():
    class Nobody(fedsim.Selection):
        def select(self, clients, count, rng):
            return []

    with pytest.raises(NobodyLeftError, match="too few clients"):
        play(asynchronous(devices_of([1]), 1, 1, selector=Selector("<Nobody>", Nobody(None))))


@given(
    st.lists(st.integers(0, 9), max_size=30).map(lambda sizes: [*sizes, 1, 2, 3, 4]),
    st.integers(1, 4),
    st.integers(1, 4),
    st.none() | st.integers(0, 3),
    st.booleans(),
)
def test_everyone_is_accounted_for_and_a_restored_schedule_goes_on_alike(
    sizes, concurrency, buffer_size, cap, wait
):
    def build():
        online = intervals(*((c, c % 9, 20 + c % 5) for c in range(len(sizes))), period=25)
        return asynchronous(devices_of(sizes, online), concurrency, buffer_size, cap, wait)

    schedule = build()
    for _ in range(6):
        in_use = schedule.versions_in_use() | {schedule.clients.round_num}
        plan = play(schedule)
        assert set(plan.versions) <= in_use and len(plan.versions) == buffer_size
        assert schedule.clients.sizes[plan.attendance.selected].all()
        assert cap is None or plan.row["staleness/max"] <= cap
    selected, *ended = schedule.history.counts.values()
    at_work = selected - sum(ended)
    assert set(at_work) <= {0, 1} and at_work.sum() <= concurrency
    assert sorted(schedule.to_arrays()["jobs"][:, 2]) == np.flatnonzero(at_work).tolist()

    restored = build()
    restored.restore(schedule.to_arrays())
    restored.clients.round_num = 6
    assert timeline(restored, 4) == timeline(schedule, 4)
