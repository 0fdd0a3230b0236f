"""A pool's parts, stepped by hand in the test's own process against a real ledger."""

import os
import signal
import socket
import subprocess
import time
from types import SimpleNamespace

import pytest
from support.ledgers import ANY_CRASH, NEVER, Bench
from support.waiting import until

from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.execution.services import Services
from watchbill.core.fleet.controls import Controls, Pause
from watchbill.core.fleet.roster import Fleet
from watchbill.core.ledger import Failure, Lease
from watchbill.core.ledger.queue_watcher import QueueWatcher
from watchbill.core.process.channel import Channel
from watchbill.core.process.descendants import below, wants_cpu
from watchbill.core.redis.outage import Contact
from watchbill.core.supervisor.messages import Ended
from watchbill.core.supervisor.pool.fast_lane import FastLane
from watchbill.core.supervisor.pool.intake import Intake
from watchbill.core.supervisor.pool.rate_limits import RateLimits
from watchbill.core.supervisor.pool.recovery import Recovery, loss_of
from watchbill.core.supervisor.pool.recycling import Recycling
from watchbill.core.supervisor.pool.reporter import Reporter
from watchbill.core.supervisor.pool.scaling import Scaling
from watchbill.core.supervisor.pool.workers import Worker, Workers
from watchbill.core.supervisor.sorter.process import Sorter
from watchbill.core.supervisor.worker.pool_context import PoolContext
from watchbill.core.supervisor.worker.shared_state import SharedState
from watchbill.core.supervisor.worker.supervised_job import SupervisedJob


class Parts(Bench):
    """Its workers are only the far ends of their channels."""

    def __init__(self, site):
        super().__init__(site)
        self.services = Services(site.project(), "main")
        settings = SupervisorSettings(queues=["q"], min_processes=2, max_processes=2)
        runner = SimpleNamespace(rate_limit=lambda job: None, max_jobs=None, max_memory_mb=None)
        self.context = PoolContext("s", runner, self.lease, self.services, settings, os.getpid())
        self.workers, self.far_ends = Workers(self.context, lambda: None), []

    def worker(self):
        ours, theirs = (Channel(end, blocking=False) for end in socket.socketpair())
        worker = Worker(0, len(self.far_ends), ours, SharedState(), time.monotonic(), ready=True)
        self.workers.all.append(worker)
        self.far_ends.append(theirs)
        return worker

    def handle(self):
        return SupervisedJob(self.claim()[0], self.lease, self.services, SharedState(), "w", os.getpid())

    def recover(self, claim, loss):
        recovery = Recovery(self.lease, self.services, self.workers, Contact("Redis"))
        recovery.add(claim.token, loss)
        recovery.step()
        assert not recovery.pending


@pytest.fixture
def parts(site):
    made = Parts(site)
    yield made
    made.workers.forget()
    for channel in made.far_ends:
        channel.close()


def test_intake_claims_one_job_for_each_free_worker_and_none_while_paused(parts):
    ids, workers = parts.send(3), [parts.worker(), parts.worker()]
    watcher = QueueWatcher(parts.ledger, ["q"])
    scaling = Scaling(parts.context, parts.workers, watcher)
    intake = Intake(parts.context, parts.workers, scaling, watcher, Sorter(parts.context, lambda: None))

    def step(paused):
        scaling.set_paused(paused)
        scaling.look(time.monotonic())
        intake.claim_soon()
        intake.step(time.monotonic())
        return [claim.info.id for end in parts.far_ends for claim in end.arrived()]

    assert step({"q"}) == []
    assert step(set()) == ids[:2]
    assert step(set()) == []
    workers[1].ended(Ended(next(iter(workers[1].jobs)), None), time.monotonic())
    assert step(set()) == ids[2:]
    watcher.reset()


def test_recovery_puts_back_a_repeatable_job_and_fails_any_other(parts):
    once, repeatable = parts.send(2)
    claims = parts.running(NEVER), parts.running(ANY_CRASH)
    for claim in claims:
        parts.recover(claim, loss_of(None, None, "was killed")._replace(tell_framework=False))
    assert (parts.failed_ids(), parts.listed()) == ([once], [repeatable])


def test_a_rate_limit_admits_one_job_a_turn(parts):
    parts.send(2)
    first, second = parts.claim(jobs=2)
    limits = RateLimits(parts.holds, lambda job: 0.5, {"q"})
    assert (limits.admits(first, 100), limits.admits(second, 101)) == (True, False)
    assert (limits.due_at(set()), limits.due_at({"q"})) == (102, float("inf"))
    assert not limits.admits(second, 102)  # it may not overtake those that are held
    assert limits.admits(second._replace(held_for="rate_limit"), 102)


def test_shrinking_retires_idle_workers_only_and_a_retired_one_claims_no_more(parts):
    parts.send()
    idle, busy = parts.worker(), parts.worker()
    busy.give(parts.claim()[0], time.monotonic())
    assert parts.workers.idle(2) == [idle]
    parts.workers.resize(0)
    assert (parts.workers.serving(), list(parts.far_ends[0].arrived())) == ([busy], ["drain"])
    parts.workers.issue_permits({"q"})
    assert busy.shared.permit.valid
    parts.workers.retire(busy)
    parts.workers.issue_permits({"q"})
    assert not busy.shared.permit.valid


def test_one_long_run_makes_a_class_slow_and_only_many_short_ones_make_it_fast():
    lane = FastLane(target=5)
    lane.running("report", 10)
    lane.finished("q", "report", 1, now=0)
    assert (lane.is_slow("report"), lane.is_open("q", 0)) == (True, False)
    for _ in range(3):
        lane.finished("q", "report", 1, now=0)
    assert (lane.is_slow("report"), lane.is_open("q", 0), lane.is_open("q", 4000)) == (False, True, False)


def test_a_worker_is_used_up_by_its_jobs_or_its_age(parts):
    settings = SupervisorSettings(queues=["q"], max_jobs=2, max_age=60)
    recycling = Recycling(PoolContext("s", parts.context.runner, parts.lease, parts.services, settings, os.getpid()))
    worker = parts.worker()
    worker.finished = 1
    assert [recycling.used_up(worker, worker.born + age) for age in (59, 61)] == [False, True]
    worker.finished = 2
    assert recycling.used_up(worker, worker.born)


def test_the_reporter_brings_pauses_in_and_sends_the_pools_state_out(parts):
    store, watcher = parts.services.project.store, QueueWatcher(parts.ledger, ["q"])
    scaling = Scaling(parts.context, parts.workers, watcher)
    reporter = Reporter(parts.context, parts.workers, scaling, "master")

    def reported():
        reporter.step(time.monotonic(), draining=False)
        return scaling.paused, [state.state for state in Fleet(store).supervisors()]

    assert reported() == (set(), ["running"])
    Controls(store).pause(Pause(queue="q"))
    assert reported() == ({"q"}, ["paused"])
    reporter.leave()
    assert Fleet(store).supervisors() == []


def test_a_supervised_job_that_fails_reaches_the_failed_list_and_the_metrics(parts):
    [id] = parts.send()
    job = parts.handle()
    assert job.start(crashes=NEVER, guarded=False, tags=()) == "ok"
    job.end("failed", Failure("error", "Declined", "no"), ("account:1",))
    run = job.ended.run
    assert (parts.failed_ids(), run.id, run.outcome, run.attempt, run.tags) == ([id], id, "failed", 1, ("account:1",))


def test_a_supervised_job_that_another_host_took_records_nothing(parts):
    parts.send()
    job = parts.handle()
    job.start(crashes=ANY_CRASH, guarded=False, tags=())
    parts.lapse(parts.lease)
    assert Lease(parts.ledger, 60).adopt(parts.lease.id) == [job.token]
    assert not job.confirm(ask=True)
    job.fail(Failure("error", "Declined", "no"))
    assert parts.failed_ids() == []


@pytest.mark.parametrize(("behind", "adopted"), [(0, True), (30, False)])
def test_a_lease_that_was_renewed_while_the_clock_was_briefly_behind_is_not_adopted(parts, behind, adopted):
    parts.send(1)
    parts.claim()
    contact, ledger = Contact("Redis"), parts.lease.ledger
    recovery = Recovery(Lease(ledger, 100), parts.services, parts.workers, contact)
    recovery.renew(time.monotonic(), [])
    contact._since -= 1000
    ledger.redis.zadd(f"{ledger.prefix}leases", {parts.lease.id: ledger.now() - behind})
    recovery.renew_soon()
    recovery.renew(time.monotonic(), [])
    assert recovery.pending == adopted


@pytest.mark.parametrize(("script", "computing"), [("while :; do :; done & wait", True), ("sleep 60 & wait", False)])
def test_a_worker_wants_a_cpu_if_its_child_does(script, computing):
    with subprocess.Popen(["sh", "-c", script], start_new_session=True) as worker:
        try:
            until(lambda: below(worker.pid) and all(wants_cpu(worker.pid) == computing for _ in range(20)))
        finally:
            os.killpg(worker.pid, signal.SIGKILL)
