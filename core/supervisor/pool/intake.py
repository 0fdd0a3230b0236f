"""Claiming jobs for free workers, and holding those that cannot run yet."""

import math
import time
from collections import Counter

from watchbill.core.job import HoldReason, JobInfo
from watchbill.core.ledger import Claim, Holds, Offer, Terms
from watchbill.core.ledger.queue_watcher import QueueWatcher
from watchbill.core.ledger.unsorted import Unsorted
from watchbill.core.process.loop import next_second
from watchbill.core.supervisor.pool.offers import Occupancy
from watchbill.core.supervisor.pool.rate_limits import RateLimits
from watchbill.core.supervisor.pool.scaling import Scaling
from watchbill.core.supervisor.pool.workers import Worker, Workers
from watchbill.core.supervisor.sorter.process import Sorter
from watchbill.core.supervisor.worker.pool_context import PoolContext


class Intake:
    def __init__(
        self, context: PoolContext, workers: Workers, scaling: Scaling, watcher: QueueWatcher, sorter: Sorter
    ) -> None:
        self._lease, self._workers, self._scaling = context.lease, workers, scaling
        self._holds = Holds(context.services.ledger)
        self._rate_limits = RateLimits(self._holds, context.runner.rate_limit, set(context.settings.queues))
        self._sweeps: dict[tuple[str, str], int] = {}  # (queue, list) to the size of its next batch
        self._turn = 0
        self._claim_at = 0.0  # when claiming is next worth a try, unless a queue changes first
        self._find_held_at = 0.0
        self._unsorted, self._watcher, self._sorter = Unsorted(context.services.ledger), watcher, sorter
        self._demand, self._services = context.demand, context.services
        self._left_to_sorter = ""  # a job's id
        self.totals: Counter[str] = Counter()

    @property
    def due_at(self) -> float:
        sort_at = self._sorter.free_at
        sort_at = sort_at if sort_at < math.inf and self._backlogged(time.monotonic()) else math.inf
        return min(self._claim_at, self._watcher.check_at, self._rate_limits.due_at(self._scaling.paused), sort_at)

    @property
    def fileno(self) -> int | None:
        """It can be read when a queue has changed; then call `hear`."""
        return self._watcher.fileno

    def hear(self) -> None:
        self._watcher.hear()
        self.claim_soon()

    def claim_soon(self) -> None:
        """A worker has become free, or a share has changed."""
        self._claim_at = 0

    def reconnect(self) -> None:
        self._watcher.reset()

    def step(self, now: float) -> None:
        if now >= self._watcher.check_at:
            self._watcher.check(now)
            self._watcher.read(self._scaling.paused)
            self.claim_soon()
        if now >= self._find_held_at:
            self._rate_limits.find_held()
            self._find_held_at = next_second(now)
        if now >= self._rate_limits.due_at(self._scaling.paused):
            self._watcher.expect(self._rate_limits.give_turns(now, self._scaling.paused))
            self.claim_soon()
        if self._sweeps:
            self._sweep()
        if now >= self._claim_at:
            self._fill(time.monotonic())
        if self._sweeps:
            self.claim_soon()
        if now >= self._sorter.free_at and (queues := self._backlogged(time.monotonic())):
            self._sorter.ask(queues, now)

    def _backlogged(self, now: float) -> set[str]:
        return self._watcher.ready(now) - self._scaling.paused

    def _fill(self, now: float) -> None:
        self._claim_at = math.inf
        idle, ready = self._workers.idle(self._scaling.processes), self._backlogged(now)
        if self._demand and idle and (behind := ready & self._scaling.behind_backlog()):
            ready, self._claim_at = ready - behind, now + 0.05  # the backlog may go to other workers
        if idle and ready:
            occupancy = self._scaling.occupancy(now)
            self._turn += 1
            self._claim(occupancy.within_shares(ready, self._turn), len(idle), idle, occupancy)
            if idle:
                self._claim(*occupancy.loans(ready, len(idle)), idle, occupancy)
            self._scaling.look_soon(any(occupancy.running[queue] >= occupancy.shares[queue] for queue in ready))
            if idle and self._watcher.read(self._scaling.paused):
                self.claim_soon()
        elif ready:
            self._scaling.look_soon(True)
        self._claim_at = min(self._claim_at, self._watcher.next_due(now))

    def _claim(self, offers: list[Offer], most: int, idle: list[Worker], occupancy: Occupancy) -> None:
        if not offers or most <= 0:
            return
        if self._demand:
            self._demand.claiming()
        claims, again_in = self._lease.claim(offers, most)
        now = time.monotonic()
        if again_in is not None:
            self._claim_at = min(self._claim_at, now + again_in)
        held = []
        for claim in claims:
            terms = self._terms(claim.queue, claim.info, claim.at, claim.since, occupancy, claim.held_for)
            if not terms and not self._rate_limits.admits(claim, now):
                terms = self._in_order("rate_limit", claim.queue, claim.info, claim.at, claim.since, claim.held_for)
            if terms:
                held.append((claim, terms))
            else:
                self._hand_over(claim, idle.pop(0), occupancy, now)
        unsorted = [claim for claim, terms in held if not claim.held_for and self._needs_value(claim.info, terms)]
        if unsorted and unsorted[0].info.id == self._left_to_sorter:
            unsorted = []  # the sorter has had its chance
        for claim in reversed(unsorted):
            self._lease.leave_to_sorter(claim.token)
            self._left_to_sorter = claim.info.id
            self.claim_soon()
        for claim, terms in (each for each in held if each[0] not in unsorted):
            self._lease.hold(claim.token, terms)
            self.passed(claim.queue)
            self.claim_soon()
            self._sweeps.setdefault((claim.queue, claim.list), 8)

    def _needs_value(self, info: JobInfo, terms: Terms) -> bool:
        """Whether it would lose its turns if we held it, since only the sorter reads arguments."""
        services = self._services
        if terms.due or not services.policies.resolve(info.name, services.functions.get(info.name)).fair_by:
            return False
        services.sorting_needed.set()
        return True

    def _hand_over(self, claim: Claim, worker: Worker, occupancy: Occupancy, now: float) -> None:
        worker.give(claim, now)
        occupancy.running[claim.queue] += 1
        occupancy.slow[claim.queue] += self._scaling.is_slow(claim.info.name)
        self.count(claim)

    def passed(self, queue: str, jobs: int = 1) -> None:
        """Jobs have left the queue and kept no process for long, so more will be wanted at once."""
        if self._demand and queue in self._demand.places:
            self._demand.count_passed(queue, jobs)

    def count(self, claim: Claim) -> None:
        if claim.info.name in self.totals or len(self.totals) < 10_000:
            self.totals[claim.info.name] += 1

    def _terms(
        self,
        queue: str,
        info: JobInfo,
        clock: float,
        since: float | None,
        occupancy: Occupancy,
        held_for: str | None = None,
    ) -> Terms | None:
        if not held_for and info.due and info.due > clock:
            return Terms.until_due(info)
        if held_for != "rate_limit" and self._rate_limits.has_held(queue, info.name):
            return self._in_order("rate_limit", queue, info, clock, since, held_for)
        if occupancy.slow_room(queue) == 0 and self._scaling.is_slow(info.name):
            return self._in_order("fast_lane", queue, info, clock, since, None)
        return None

    def _in_order(
        self, reason: HoldReason, queue: str, info: JobInfo, clock: float, since: float | None, held_for: str | None
    ) -> Terms:
        """A job that was let through too soon keeps its place."""
        return Terms(info.id, info.name, reason, since or clock - self._scaling.oldest(queue), last=held_for != reason)

    def _sweep(self) -> None:
        """Where one job had to be held, those behind it often must be too. Move them in batches, without claims."""
        occupancy = self._scaling.occupancy(time.monotonic())
        for (queue, key), size in list(self._sweeps.items()):
            del self._sweeps[queue, key]
            batch = []
            seen = self._unsorted.in_list(key, size)
            for job in seen:
                info = self._services.ledger.messages.describe(job.item, job.data)
                terms = self._terms(queue, info, job.now, info.waits_since, occupancy)
                if not terms or self._needs_value(info, terms):
                    break
                batch.append((job, terms))
            moved = self._unsorted.divert(queue, key, batch)
            self.passed(queue, moved)
            if moved and moved == len(seen):
                self._sweeps[queue, key] = min(size * 4, 256)
