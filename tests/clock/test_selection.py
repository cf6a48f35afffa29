"""What every selection must do, which picks up a new line of the table, and then each by itself."""

import itertools

import numpy as np
import pytest

import fedsim
from fedsim.clock.config import SELECTIONS
from fedsim.clock.history import Attendance
from fedsim.clock.selector import Selector
from tests.clock.schedules import (
    asynchronous,
    devices_of,
    intervals,
    play,
    selector_of,
    synchronous,
)

NOBODY = np.zeros(0, int)


def loss_of(clients):
    return 1 + np.sin(clients)


@pytest.mark.parametrize("name", SELECTIONS)
@pytest.mark.parametrize("overlap", [False, True])
def test_it_chooses_available_clients_once_and_goes_on_from_its_memory(name, overlap):
    def build():
        online = intervals(*((c, c % 30, 50 + c % 10) for c in range(60)), period=60)
        devices = devices_of(np.arange(60) % 7, online)
        selector = selector_of(name)
        selector._is_users = True  # So that each of its results is checked.
        if overlap:
            return asynchronous(devices, 6, 3, selector=selector)
        return synchronous(devices, cohort=5, selector=selector)

    def cohorts(schedule):
        return [play(schedule, loss_of).attendance.selected.tolist() for _ in range(25)]

    schedule = build()
    assert len(set(itertools.chain(*cohorts(schedule)))) > 15
    restored = build()
    restored.restore(schedule.to_arrays())
    restored.history.restore(schedule.history.to_arrays())
    restored.selector.restore(schedule.selector.memory())
    restored.clients.round_num = 25
    assert cohorts(restored) == cohorts(schedule)


@pytest.mark.parametrize("num_offline", [0, 8, 40])
@pytest.mark.parametrize("by, weights", [("size", [1, 2, 5]), ("speed", [1 / 4, 1 / 5, 1 / 8])])
def test_a_draw_has_the_chances_of_one_client_after_another(by, weights, num_offline):
    online = intervals(*((client, 0, 9) for client in range(3)))
    clients = synchronous(devices_of([1, 2, 5] + [1] * num_offline, online)).clients
    rng = np.random.default_rng(0)
    left_out = [3 - clients.draw(2, rng, by).sum() for _ in range(1500)]
    p = np.array(weights) / sum(weights)
    expected = [
        p[a] * p[b] * (1 / (1 - p[a]) + 1 / (1 - p[b])) for a, b in ((1, 2), (0, 2), (0, 1))
    ]
    assert np.bincount(left_out) / 1500 == pytest.approx(expected, abs=0.04)


def test_a_single_draw_is_uniform_among_the_idle():
    schedule = asynchronous(devices_of([9] * 7 + [1]), 4, 1)
    play(schedule)
    rng = np.random.default_rng(0)
    counts = np.bincount([schedule.clients.draw(1, rng)[0] for _ in range(2000)], minlength=8)
    idle = schedule.clients.available()
    assert len(idle) == 5 and counts[idle].sum() == 2000
    assert counts[idle] == pytest.approx([400] * 5, abs=60)


def after_one_round(sizes, losses, selector):
    """The first clients have trained, and have these losses. NaN stands for a late one."""
    schedule = synchronous(devices_of(sizes), selector=selector)
    tried = np.arange(len(losses))
    rows = np.column_stack([tried, losses])[~np.isnan(losses)]
    schedule.history.record(1, Attendance(tried, rows[:, 0].astype(int), NOBODY, NOBODY), rows)
    schedule.clients.round_num = 2
    return lambda count, seed=0: selector.select(
        schedule.clients, count, np.random.default_rng(seed)
    ).tolist()


def test_power_of_choice_prefers_the_untried_and_then_the_highest_loss():
    selector = selector_of("power_of_choice", candidates=9)
    select = after_one_round([5] * 5, [0.2, 0.9, np.nan, 0.5], selector)
    assert [select(count) for count in (1, 2, 3, 4)] == [[4], [1, 4], [1, 3, 4], [0, 1, 3, 4]]
    select = after_one_round([5] * 5, [0.1, 0.2, 0.3, 0.4, 0.5], selector_of("power_of_choice"))
    assert {select(1, seed)[0] for seed in range(99)} == {1, 2, 3, 4}  # The better of two.


def test_oort_weighs_what_a_client_can_teach_against_its_time():
    # They teach 1, 12, 14 and 17, and take 4, 7, 10 and 20 seconds. The 30th percentile is 7.
    sizes, losses = [1, 4, 7, 17], [1.0, 3.0, 2.0, 1.0]
    select = after_one_round(sizes, losses, selector_of("oort", exploration=0))
    assert (select(1), select(2), select(3)) == ([1], [1, 2], [0, 1, 2])
    select = after_one_round(sizes, losses, selector_of("oort", exploration=0, penalty=0))
    assert (select(1), select(3)) == ([3], [1, 2, 3])


def test_oort_explores_less_and_less_and_its_pacer_rises_when_utility_falls():
    selector = selector_of("oort", pacer_rounds=10)
    schedule = synchronous(devices_of([5] * 20_000), cohort=100, selector=selector)
    num_tried = []
    for round_num in range(1, 101):
        play(schedule, lambda clients, n=round_num: np.full(len(clients), abs(n - 45.0)))
        num_tried.append(len(schedule.clients.tried))
    expected = np.maximum(90 * 0.98 ** np.arange(1, 100), 20)
    assert np.diff(num_tried) == pytest.approx(expected, abs=1)
    assert selector.memory()["percentile"] == 30 + 4 * 5


def users(select, **attributes):
    return Selector(
        "<Own>", type("Own", (fedsim.Selection,), {"select": select, **attributes})(None)
    )


@pytest.mark.parametrize(
    "chosen, words",
    [
        ([0, 1, 2], "3 clients"),
        ([1, 1], "twice"),
        ([-1], "outside 0 to 3"),
        ([3], "offline"),
        ([0.0], "whole numbers"),
        ([True, False], "whole numbers"),
        (None, "whole numbers"),
    ],
)
def test_a_wrong_result_of_your_own_is_refused(chosen, words):
    devices = devices_of([1] * 4, intervals(*((client, 0, 9) for client in range(3))))
    with pytest.raises(fedsim.InputError, match=f"in round 1, select.. returned .*{words}"):
        play(synchronous(devices, cohort=2, selector=users(lambda *_: chosen)))


def test_what_no_checkpoint_would_hold_is_named(caplog):
    def select(self, clients, count, rng):
        self.seen = [*getattr(self, "seen", []), 1]
        self.memory["names"] = {"a"}
        return [0]

    schedule = synchronous(devices_of([1]), selector=users(select))
    play(schedule)
    schedule.selector.warn_of_unsaved_changes()
    assert "has changed self.seen" in caplog.text
    with pytest.raises(fedsim.InputError, match=r"cannot hold memory\['names'\]"):
        schedule.selector.memory()
