"""Feeding the balancer, and holding its latest plan."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from watchbill.core.fleet.roster import SupervisorState
from watchbill.core.job import JobRun
from watchbill.core.ledger.queue_watcher import QueueWatcher
from watchbill.core.process.descendants import wants_cpu
from watchbill.core.process.loop import next_second
from watchbill.core.scaling.balancer import Host, Memory, Meter, Plan, Reading, balance
from watchbill.core.scaling.balancer.decide import ceiling_of
from watchbill.core.supervisor.pool.fast_lane import FastLane
from watchbill.core.supervisor.pool.offers import Occupancy
from watchbill.core.supervisor.pool.recycling import processes_that_fit
from watchbill.core.supervisor.pool.workers import Workers
from watchbill.core.supervisor.worker.pool_context import PoolContext

log = logging.getLogger("watchbill.pool")

# Seconds between looks at the queues: while jobs wait for a process, while jobs run, and otherwise.
SOON, BUSY, IDLE = 0.1, 0.5, 2.0


class Scaled(NamedTuple):
    """What `watchbill scale` asked for, how much of it the limits allow, and which of them binds."""

    fixed: int
    allowed: int
    limit: str


class Scaling:
    def __init__(self, context: PoolContext, workers: Workers, watcher: QueueWatcher) -> None:
        self._context, self._workers, self._watcher = context, workers, watcher
        self._settings = settings = context.settings
        self._meters = {queue: Meter() for queue in settings.queues}
        self._plan = Plan(dict.fromkeys(settings.queues, 0), 0, {}, Memory())
        self._oldest: dict[str, float] = {}
        self._were_active: set[str] = set()
        self._errors: dict[str, str | None] = {}
        self._looked_at = self._measured_at = -math.inf
        self._fit: int | None = None
        self._lane = FastLane(settings.wait_target)
        self.shares = dict(self._plan.shares)
        self.reasons: dict[str, str] = {}
        self.processes = 0
        self.due_at = 0.0
        self._waiting = False
        # Until the pauses have been read, every queue counts as paused.
        self.paused = set(settings.queues)
        self.peers: list[SupervisorState] = []
        self._fixed: int | None = None
        self.scaled: Scaled | None = None
        self._changes: list[tuple[str, int, int, str]] = []  # queue, before, after, reason

    @property
    def has_looked(self) -> bool:
        return self._looked_at > -math.inf

    def fix(self, processes: int | None) -> None:
        """As `watchbill scale` asks. None returns to the config."""
        self._fixed, self.due_at = processes, 0

    def set_paused(self, paused: set[str]) -> None:
        if paused != self.paused:
            self.paused, self.due_at = paused, 0
            if self._context.demand:
                self._context.demand.set_paused(paused)

    def set_peers(self, peers: list[SupervisorState]) -> None:
        self.peers = peers

    def report_changes(self, report: Callable[[list[tuple[str, int, int, str]]], None]) -> None:
        """They are kept if `report` raises."""
        if self._changes:
            report(self._changes)
            self._changes = []

    def is_slow(self, job: str) -> bool:
        return self._lane.is_slow(job)

    def recall(self, queue: str, job: str, mean: float, now: float) -> None:
        self._lane.recall(queue, job, mean, now)

    def open_queues(self) -> list[str]:
        return [queue for queue in self._settings.queues if queue not in self.paused]

    def oldest(self, queue: str) -> float:
        return self._oldest.get(queue, 0)

    def look_soon(self, crowded: bool) -> None:
        can_change = self.processes < self._settings.max_processes or len(self._meters) > 1
        self.due_at = min(self.due_at, self._looked_at + (SOON if crowded and can_change else BUSY))

    def finished(self, run: JobRun, now: float) -> None:
        if run.runtime_s is not None and run.queue in self._meters:
            self._meters[run.queue].finished(now, run.runtime_s)
            if self._settings.fast_lane:
                self._lane.finished(run.queue, run.job, run.runtime_s, now)

    def occupancy(self, now: float) -> Occupancy:
        jobs = [job for _, job in self._workers.running()]
        lanes, slow = set(), Counter[str]()
        if self._settings.fast_lane:
            for job in jobs:
                self._lane.running(job.claim.info.name, now - job.since)
            lanes = {queue for queue in self.shares if self._lane.is_open(queue, now)}
            slow.update(job.claim.queue for job in jobs if self._lane.is_slow(job.claim.info.name))
        shares = {queue: share for queue, share in self.shares.items() if queue not in self.paused}
        running = Counter(job.claim.queue for job in jobs)
        return Occupancy(self._settings, shares, lanes, running, slow, self._plan.capped)

    def next_claim_queues(self) -> set[str]:
        """The queues whose workers are all within their share, and would only be handed their next job."""
        running = Counter(job.claim.queue for _, job in self._workers.running())
        if running.total() > self.processes or (self._settings.balance is False and self.paused):
            return set()
        within = {queue for queue, count in running.items() if count <= self.shares[queue]}
        return within - self.paused - self.behind_backlog()

    def behind_backlog(self) -> set[str]:
        """In strict order, the queues after one whose jobs are with a broker outside Redis, if not yet in its inbox."""
        demand, queues = self._context.demand, self._settings.queues
        if demand and self._settings.balance is False:
            for place, queue in enumerate(queues):
                if demand.backlog(queue) and queue not in self.paused:
                    return set(queues[place + 1 :])
        return set()

    def look(self, now: float) -> None:
        readings = self._read(now)
        self._waiting = any(reading.waiting for reading in readings.values())
        host = self._host(now)
        self._plan = balance(self._settings, readings, self._plan.memory, now, host)
        self.scaled = None if self._fixed is None else Scaled(self._fixed, *ceiling_of(self._settings, host))
        before, self.processes = self.shares, self._plan.processes
        self.shares, self.reasons = dict(self._plan.shares), dict(self._plan.limits)
        if self._settings.fast_lane:
            self._keep_lanes_free(now)
        for queue, share in self.shares.items():
            if share != before[queue]:
                reason = self._plan.reasons[queue] if share == self._plan.shares[queue] else self.reasons[queue]
                log.info("%s: %s goes from %d to %d: %s", self._context.supervisor, queue, before[queue], share, reason)
                self._changes = [*self._changes[-200:], (queue, before[queue], share, reason)]
        self._looked_at, self.due_at = now, next_second(now + IDLE - 1)
        if self._waiting or any(reading.running for reading in readings.values()):
            self.look_soon(self._waiting)

    def _read(self, now: float) -> dict[str, Reading]:
        ages: dict[str, list[float]] = {queue: [] for queue in self._meters}
        for _, job in self._workers.running():
            ages[job.claim.queue].append(now - job.since)
        # The others are empty, and have been since they were last read.
        self._watcher.read(self.paused)
        active = self._watcher.take_changed() | self._watcher.ready(time.monotonic())
        demand = self._context.demand
        backlog = {queue: jobs for queue in self._meters if (jobs := demand.backlog(queue))} if demand else {}
        active.update(backlog)
        for queue, summary in self._context.services.ledger.summaries(list(active | self._were_active)).items():
            # Jobs behind a gate are left out: another process would not help them.
            waiting = summary.listed + backlog.get(queue, 0) + summary.ready
            self._meters[queue].observe(now, waiting, summary.started)
            if summary.error and summary.error != self._errors.get(queue):
                log.error("%s: queue %s cannot be served. %s", self._context.supervisor, queue, summary.error)
            self._errors[queue] = summary.error
        self._were_active = active
        readings = {}
        for queue, meter in self._meters.items():
            readings[queue] = meter.reading(
                now,
                running=len(ages[queue]),
                processes=self._plan.shares[queue],
                paused=queue in self.paused,
                longest_running_s=max(ages[queue], default=0),
            )
            if queue in self._plan.capped:
                pids = [worker.pid for worker, job in self._workers.running() if job.claim.queue == queue][:8]
                share = sum(map(wants_cpu, pids)) / len(pids) if pids else None
                readings[queue] = replace(readings[queue], computing=share)
            self._oldest[queue] = readings[queue].oldest_s
        return readings

    def _host(self, now: float) -> Host:
        settings = self._settings
        if self._waiting and self.processes < settings.max_processes and now - self._measured_at > 2:
            self._fit, self._measured_at = processes_that_fit(self._workers.serving()), now
        peers = [peer for peer in self.peers if peer.state in ("running", "paused")]
        return Host(
            count=len(peers) + 1,
            index=sum(peer.id < self._context.lease.id for peer in peers),
            peer_processes=sum(peer.processes for peer in peers),
            memory_ceiling=None if self._context.threaded else self._fit,
            fixed=settings.max_processes if self._context.threaded and self._fixed is None else self._fixed,
        )

    def _keep_lanes_free(self, now: float) -> None:
        """Where slow jobs fill a queue's share, add a process for the lane if the ceilings allow one."""
        settings, occupancy = self._settings, self.occupancy(now)
        others = sum(peer.processes for peer in self.peers if peer.state != "draining")
        ceiling = min(settings.max_processes, (settings.fleet_max_processes or 10**9) - others, self._fit or 10**9)
        for queue in occupancy.lanes & set(occupancy.shares):
            full = 0 < self.shares[queue] <= occupancy.slow[queue]
            if full and settings.balance == "auto" and self._fixed is None and self.processes < ceiling:
                self.shares[queue] += 1
                self.processes += 1
                self.reasons[queue] = "slow jobs fill the others, so one is added for the fast lane"
