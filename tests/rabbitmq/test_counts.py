"""The wait from counts alone, against simulated queues whose true wait is known."""

import random
from collections import deque

import pytest
from hypothesis import given
from hypothesis import strategies as st

from watchbill.core.waits.counts import Departures, DepthSeries, follow_depth
from watchbill.core.waits.reader import QueueMemory, Reading

START = 1_800_000_000.0


class Watch:
    def __init__(self):
        self.memory, self.last = QueueMemory(), None

    def look(self, at, depth, evidence):
        """The bounds on the wait: the upper is None where it is no greater."""
        self.reading = reading = Reading(START + at, depth=depth, consumers=1)
        follow_depth(reading, self.memory, evidence, reading.now, self.last)
        self.memory, self.last = QueueMemory.model_validate_json(self.memory.model_dump_json()), reading.now
        return (reading.now - reading.oldest.at if reading.oldest else 0), reading.at_most


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=60), st.sampled_from([1, 60]))
def test_with_departures_counted_the_bound_is_the_wait_to_within_a_sample(steps, gap):
    watch, jobs, gone = Watch(), deque(), 0
    watch.look(0, 0, Departures(1, 0, 0))
    for number, (arrivals, served) in enumerate(steps, 1):
        jobs.extend([number * gap] * arrivals)
        for _ in range(min(served, len(jobs))):
            jobs.popleft()
            gone += 1
        wait, at_most = watch.look(number * gap, len(jobs), Departures(1, gone, gone))
        assert (wait, at_most) == (number * gap - jobs[0] if jobs else 0, None)
        assert watch.reading.arrived == arrivals


def test_totals_that_lag_neither_age_a_quick_queue_nor_hide_a_slow_one():
    quick, slow = Watch(), Watch()
    for second in range(200):
        collected = second - second % 5
        assert quick.look(second, 50, Departures(1, 100 * collected, 100 * collected, lag=6))[0] == 0
        wait, _ = slow.look(second, 1000 - 4 * second, Departures(1, 4 * collected, 4 * collected, lag=6))
        assert second - 6 <= wait <= second


def test_a_second_sampler_with_older_totals_does_not_wear_the_bound_down():
    watch = Watch()
    for second in range(2, 99):
        wait, _ = watch.look(second, 100 - second, Departures(1, second, second, lag=0.1))
        assert wait == pytest.approx(max(0, second - 2.1), abs=0.01)
        watch.look(second + 0.5, 101 - second, Departures(1, second - 1, second - 1, lag=1.5))


@pytest.mark.parametrize(("gap", "expected"), [(1, (2, None)), (60, (0, 120))])
def test_totals_that_start_afresh_keep_the_bound_only_across_a_short_gap(gap, expected):
    watch = Watch()
    watch.look(0, 9, Departures(1, 5, 5))
    watch.look(gap, 9, Departures(1, 5, 5))
    assert watch.look(2 * gap, 9, Departures(2, 0, 0)) == expected


def test_departures_that_may_be_another_queues_leave_a_range():
    watch = Watch()
    waits = [watch.look(second, 100, Departures(1, second, 50 * second)) for second in range(31)]
    assert waits[-1] == (1, 30)


def uncounted(arrivals, service, depth, seconds=60):
    """The bounds and the true wait each second, where nothing but the depth can be seen."""
    chance, watch, jobs, seen = random.Random(7), Watch(), deque([0.0] * depth), []
    for tick in range(1000 * seconds):
        now = tick / 1000
        if chance.random() < arrivals / 1000:
            jobs.append(now)
        if jobs and chance.random() < service / 1000:
            jobs.popleft()
        if tick % 1000 <= 200 and tick % 25 == 0:
            seen.append(len(jobs))
        if tick % 1000 == 200:
            yield *watch.look(now, seen[-1], DepthSeries(seen, 0.2)), now - jobs[0] if jobs else 0
            seen = []


@pytest.mark.parametrize(("arrivals", "service"), [(0, 0), (5, 0), (0, 2)], ids=["still", "hung", "draining"])
def test_a_depth_that_moves_one_way_gives_the_wait(arrivals, service):
    *_, (wait, at_most, true) = uncounted(arrivals, service, 500)
    assert true - 1 <= wait <= true
    assert at_most is None


def test_a_quick_queue_that_is_never_empty_is_not_taken_for_a_still_one():
    for wait, at_most, true in uncounted(200, 200, 300):
        assert wait <= true
        assert (at_most or 0) < 15


def test_a_backlog_that_grows_while_it_moves_is_not_called_healthy():
    *_, (wait, at_most, true) = uncounted(20, 5, 0)
    assert wait <= true
    assert at_most > true / 2 > 15
