"""The balancer in a closed loop, on the simulator's clock."""

import math
from itertools import pairwise

import pytest

from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.scaling.capacity.simulation import Balancer, Simulation
from watchbill.core.scaling.capacity.traffic import Arrival


def simulation(jobs, kind=Simulation, **settings):
    settings = SupervisorSettings(**{"queues": ("q",), "max_processes": 20} | settings)
    return kind(settings, Balancer(settings), jobs)


def sizes(run, until):
    """The pool's size at each second from now."""
    found = []
    while run.now < until:
        run.run(run.now + 1)
        found.append(run.plan.processes)
    return found


@pytest.mark.parametrize("history", [0, 1, 1000])
def test_a_burst_drains_near_the_limit_whatever_the_history(history):
    run = simulation([Arrival(0, "q", 0.001)] * history + [Arrival(4.2, "q", 1)] * 200)
    run.run(100, stop_when_drained=True)
    assert run.now - 4.2 < 11


def test_it_scales_to_zero_by_steps_and_back_at_once():
    run = simulation([Arrival(0, "q", 1)] * 100 + [Arrival(60.2, "q", 1)], min_processes=0)
    seen = sizes(run, 60)
    assert (max(seen), seen[-1]) == (20, 0)
    assert all(after >= before // 2 for before, after in pairwise(seen))
    assert max(sizes(run, 70)) == 1
    assert run.lines["q"].waits[-1] <= 0.1


@pytest.mark.parametrize("period", [2, 4, 6])
def test_recurring_spikes_do_not_thrash_the_pool(period):
    run = simulation([Arrival(at, "q", 0.5) for at in range(0, 120, period) for _ in range(30)], wait_target=2)
    run.run(20)
    assert sum(max(0, after - before) for before, after in pairwise(sizes(run, 118))) <= 6


@pytest.mark.parametrize("runtime", [0.05, 1, 2, 7])
def test_more_waiting_queues_than_processes_take_turns(runtime):
    jobs = [Arrival(0, queue, runtime) for queue in "abcde" for _ in range(2000)]
    run = simulation(jobs, queues=tuple("abcde"), min_processes=0, max_processes=2)
    run.run(100)
    started = [len(line.waits) for line in run.lines.values()]
    assert min(started) >= max(started) / 2 > 0


class Shared(Simulation):
    """Jobs share a downstream that serves four at full speed, until it is enlarged."""

    enlarged_at = math.inf

    def runtime(self, job):
        load = (len(self.lines["q"].started) + 1) / 4
        return job.runtime_s * (max(1, load) if self.now < self.enlarged_at else 1)


def test_growth_ends_at_a_saturated_downstream_and_resumes_when_it_recovers():
    run = simulation([Arrival(0, "q", 0.2)] * 20000, Shared, max_processes=32)
    run.run(45)
    seen = sizes(run, 120)
    assert max(seen) <= 8
    assert len(run.lines["q"].waits) > 0.95 * 120 * 4 / 0.2
    assert run.plan.reasons["q"].startswith("Held at 4")
    run.enlarged_at = 120
    assert sizes(run, 165)[-1] == 32


def test_jobs_that_are_slower_in_themselves_keep_their_processes():
    run = simulation([Arrival(0, "q", 0.05)] * 20 + [Arrival(5, "q", 1)] * 3000)
    run.run(1000, stop_when_drained=True)
    assert run.now - 5 < 1.02 * 3000 / 20


def test_a_cap_does_not_outlive_the_work_that_it_was_measured_on():
    class Changing(Shared):
        def runtime(self, job):
            return super().runtime(job) if self.now < 50 else 120

    run = simulation([Arrival(0, "q", 0.2)] * 5000, Changing)
    assert sizes(run, 50)[-1] < 20
    assert sizes(run, 65)[-1] == 20
