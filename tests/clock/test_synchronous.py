import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedsim import InputError
from fedsim.clock import profiles
from fedsim.clock.config import ClockConfig
from fedsim.clock.costs import Costs, Training
from fedsim.clock.profiles import Profiles
from fedsim.clock.schedule import NobodyLeftError
from fedsim.clock.synchronous import ALL_STEPS
from tests.clock.schedules import COSTS, devices_of, fates, intervals, play, synchronous

SIZES = [2, 7, 20, 1]  # They take 5, 10, 23 and 4 seconds.


def test_a_round_lasts_as_long_as_its_slowest_client():
    schedule = synchronous(devices_of(SIZES))
    assert fates(play(schedule)) == [[0, 1, 2, 3], [], []]
    play(schedule)
    assert schedule.clients.now == 46


@pytest.mark.parametrize(
    "deadline, length, late", [(99, 23, []), (10, 10, [2]), (9.9, 9.9, [1, 2])]
)
def test_a_deadline_ends_a_round_only_if_someone_is_late(deadline, length, late):
    schedule = synchronous(devices_of(SIZES), round_deadline_s=deadline)
    assert fates(play(schedule)) == [sorted({0, 1, 2, 3} - set(late)), late, []]
    assert schedule.clients.now == length


def test_a_sum_that_rounds_up_still_meets_its_deadline():
    devices = devices_of([3], costs=COSTS._replace(down_bytes=0, up_bytes=0))
    devices.profiles.seconds_per_example[:] = 0.1
    assert fates(play(synchronous(devices, round_deadline_s=0.3))) == [[0], [], []]


def test_a_late_client_is_cut_to_whole_steps_or_dropped_if_none_fits():
    schedule = synchronous(devices_of(SIZES), round_deadline_s=12, late_clients="cut")
    plan = play(schedule)
    assert fates(plan) == [[0, 1, 2, 3], [2], []] and schedule.clients.now == 12
    assert plan.max_steps.tolist() == [ALL_STEPS, ALL_STEPS, 2, ALL_STEPS]
    plan = play(synchronous(devices_of(SIZES), round_deadline_s=6, late_clients="cut"))
    assert fates(plan) == [[0, 3], [1, 2], []] and plan.row["clients/cut"] == 0


def test_overselection_keeps_the_first_to_finish():
    schedule = synchronous(devices_of(SIZES), cohort=2, overselect=2)
    assert fates(play(schedule)) == [[0, 3], [1, 2], []] and schedule.clients.now == 5
    assert synchronous(devices_of([1] * 200), cohort=100, overselect=1.1).num_selected == 110


def test_an_empty_client_takes_no_time_and_no_place_among_the_first():
    schedule = synchronous(devices_of([0, 7, 20, 0]), cohort=1, overselect=4)
    assert fates(play(schedule)) == [[0, 1, 3], [2], []] and schedule.clients.now == 10


def test_a_client_is_lost_once_however_the_time_rounds():
    schedule = synchronous(devices_of([9, 1], intervals((0, 2.6, 6.7), (1, 50, 60))))
    assert [fates(play(schedule)) for _ in range(2)] == [[[], [], [0]], [[1], [], []]]


def test_equally_fast_clients_are_kept_equally_often():
    schedule = synchronous(devices_of([5] * 4), cohort=2, overselect=2)
    for _ in range(300):
        play(schedule)
    assert schedule.history.counts["arrived"] == pytest.approx([150] * 4, abs=30)


def test_a_client_that_goes_offline_is_lost_and_no_longer_waited_for():
    online = intervals((0, 0, 5), (1, 0, 99), (2, 0, 12), (3, 50, 60))
    schedule = synchronous(devices_of(SIZES, online))
    assert fates(play(schedule)) == [[0, 1], [], [2]] and schedule.clients.now == 12
    schedule = synchronous(devices_of(SIZES, online), round_deadline_s=11)
    assert fates(play(schedule)) == [[0, 1], [2], []]


def test_the_server_waits_until_someone_is_online_and_says_when_nobody_will_be():
    schedule = synchronous(devices_of(SIZES, intervals((0, 100, 105), (3, 200, 204))))
    assert fates(play(schedule))[0] == [0] and schedule.clients.now == 105
    assert fates(play(schedule))[0] == [3] and schedule.clients.now == 204
    with pytest.raises(NobodyLeftError, match=r"online after 204 seconds.*--total_rounds=2\."):
        play(schedule)


def test_a_dropout_takes_no_time_and_is_sent_nothing():
    schedule = synchronous(devices_of(SIZES), dropout=0.5)
    for _ in range(10):
        before = schedule.clients.now
        plan = play(schedule)
        stayed = plan.attendance.arrived
        assert plan.num_downloads == len(stayed) == 4 - plan.row["clients/dropped"]
        assert schedule.clients.now - before == max((SIZES[c] + 3 for c in stayed), default=0)


@pytest.mark.parametrize(
    "costs, options, words",
    [
        (COSTS, {"round_deadline_s": 3.9}, "the fastest takes 4 seconds"),
        (COSTS, {"overselect": 1.5}, "every client is in each round"),
        (
            COSTS._replace(trainings=(Training(1),) * 2),
            {"round_deadline_s": 9, "late_clients": "cut"},
            "train 2 times",
        ),
    ],
)
def test_what_could_not_work_is_refused(costs, options, words):
    with pytest.raises(InputError, match=words):
        synchronous(devices_of(SIZES, costs=costs), **options)


@given(st.integers(0, 30), st.none() | st.integers(1, 9), st.integers(1, 20), st.integers(0, 60))
def test_examples_and_steps_are_those_of_the_batches_listed_one_by_one(size, batch, steps, budget):
    epoch = [min(batch or size, size - i) for i in range(0, size, batch or max(size, 1))]
    costs = Costs(0, 0, (Training(None, steps), Training(2)), batch)
    sizes = np.array([size])
    assert costs.examples(sizes) == sum((epoch * steps)[:steps]) + 2 * size
    if size:
        fitting = (np.cumsum(epoch * 61) <= budget).sum()
        assert costs.steps_within(budget, Profiles(*np.ones((3, 1))), sizes) == fitting


@pytest.mark.parametrize("name, p99", [("equal", 1), ("lognormal", 10.24), ("pareto", 50)])
def test_a_distribution_has_its_median_and_its_tail(name, p99):
    drawn = profiles.draw(ClockConfig(client_profiles=name), 200_000)
    for slowness in (drawn.seconds_per_example / 0.01, 1e6 / drawn.up_bytes_per_s):
        assert np.percentile(slowness, [50, 99]) == pytest.approx([1, p99], rel=0.06)
    np.testing.assert_allclose(drawn.down_bytes_per_s, 2.5 * drawn.up_bytes_per_s)
