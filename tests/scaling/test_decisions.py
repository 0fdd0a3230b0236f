"""Single decisions, and the meter that feeds them."""

import pytest

from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.scaling.balancer import Host, Memory, Meter, Reading, balance


def decide(readings, host=None, **settings):
    settings = SupervisorSettings(queues=tuple(readings), **{"max_processes": 20} | settings)
    return balance(settings, readings, Memory(), 0, host or Host())


def test_simple_splits_the_ceiling_evenly_whatever_waits():
    plan = decide({"a": Reading(), "b": Reading(), "c": Reading(depth=500)}, balance="simple", max_processes=10)
    assert plan.shares == {"a": 4, "b": 3, "c": 3}


@pytest.mark.parametrize(("strategy", "shares"), [("size", {"a": 15, "b": 5}), ("time", {"a": 5, "b": 15})])
def test_size_counts_jobs_and_time_counts_work(strategy, shares):
    assert decide({"a": Reading(300, runtime_s=1), "b": Reading(100, runtime_s=9)}, strategy=strategy).shares == shares


def test_wait_takes_what_the_target_needs_and_says_why():
    plan = decide({"a": Reading(depth=40, runtime_s=0.5)})
    assert plan.processes == 5
    assert "40 jobs waiting" in plan.reasons["a"]
    assert "500 ms each" in plan.reasons["a"]


def test_a_small_demand_is_met_in_full_beside_a_flood():
    assert decide({"a": Reading(10**5, runtime_s=3), "b": Reading(12, runtime_s=1)}).shares == {"a": 17, "b": 3}


def test_hosts_divide_the_demand():
    assert decide({"a": Reading(depth=48, runtime_s=1)}, Host(count=3)).processes == 4


def test_a_new_host_waits_for_its_peers_to_make_room():
    plan = decide({"a": Reading(500, runtime_s=1)}, Host(2, 1, peer_processes=9), fleet_max_processes=10)
    assert plan.processes == 1
    assert "fleet_max_processes" in plan.reasons["a"]


def test_a_paused_queue_draws_no_processes():
    assert decide({"a": Reading(500, 90, runtime_s=1, paused=True)}).processes == 1


def test_a_queue_with_only_running_jobs_keeps_them():
    assert decide({"a": Reading(running=7)}, min_processes=0).processes == 7


def test_one_long_job_does_not_make_the_quick_ones_behind_it_look_long():
    reading = Reading(30, oldest_s=0.1, runtime_s=0.01, running=1, longest_running_s=600, quiet_s=500)
    assert decide({"a": reading}).processes == 2


def test_the_meter_finds_the_arrival_rate_and_the_age_of_a_moving_backlog():
    meter = Meter()
    for second in range(2001):
        meter.observe(second, depth=6 * second, taken=4 * second)
    reading = meter.reading(2000, running=1, processes=1)
    assert reading.arrival_rate == pytest.approx(10, rel=0.06)
    assert 1100 < reading.oldest_s <= 1200


def test_a_counter_that_restarts_is_not_taken_for_arrivals():
    meter = Meter()
    for now, taken in enumerate([5000, 5000, 0, 0]):
        meter.observe(now, 0, taken)
    assert meter.reading(3, running=0, processes=1).arrival_rate == 0
