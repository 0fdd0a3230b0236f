"""Claiming jobs for free workers, and holding those that cannot run yet."""

import time
from collections import Counter

from watchbill.core.job import JobInfo
from watchbill.core.ledger import Claim, Holds, Offer, Terms
from watchbill.core.supervisor.bell import POLL_WITHOUT_TRACKING, Bell
from watchbill.core.supervisor.pacing import Pacing
from watchbill.core.supervisor.scaling import Scaling
from watchbill.core.supervisor.shares import Seats
from watchbill.core.supervisor.worker import Kit
from watchbill.core.supervisor.workers import Running, Worker, Workers

NEVER = float("inf")


class Intake:
    def __init__(self, kit: Kit, workers: Workers, scaling: Scaling) -> None:
        self._lease, self._workers, self._scaling = kit.lease, workers, scaling
        self._ledger = kit.lease.ledger
        self._pacing = Pacing(kit.runner.rate_limit)
        self._sweeps: dict[tuple[str, str], tuple[int, float]] = {}  # (queue, list) to batch size and Redis time
        self._turn = 0
        self.bell = Bell(self._ledger.redis)
        self.ask_at = 0.0  # when claiming is next worth a try, unless the bell rings first
        self.totals: Counter[str] = Counter()

    def step(self, now: float) -> None:
        if self._sweeps:
            self._sweep()
        if now >= self.ask_at:
            self._fill(now)
        if self._sweeps:
            self.ask_at = 0

    def listen(self) -> bool:
        """Arm the bell. Returns whether a job may have come before it was armed."""
        queues = self._scaling.open_queues()
        if self.bell.armed or not self.bell.works or not queues:
            return False
        lists = [key for queue in queues for key in self._ledger.broker.lists(queue)]
        return self.bell.arm([*lists, *(f"{self._ledger.prefix}due:{queue}" for queue in queues)])

    def _fill(self, now: float) -> None:
        self.ask_at = NEVER  # whatever frees a worker or changes a share resets it
        idle = self._workers.idle(self._scaling.processes)
        if idle:
            seats = self._scaling.seats(now)
            self._turn += 1
            self._claim(seats.within_shares(self._turn), len(idle), idle, seats)
            if idle:
                self._claim(*seats.loans(len(idle)), idle, seats)
            self._scaling.look_soon(any(seats.running[queue] >= share for queue, share in seats.shares.items()))
        else:
            self._scaling.look_soon(True)
        if idle and self.listen():
            self.ask_at = 0
        elif idle and not self.bell.works:
            self.ask_at = min(self.ask_at, now + POLL_WITHOUT_TRACKING)

    def _claim(self, offers: list[Offer], most: int, idle: list[Worker], seats: Seats) -> None:
        if not offers or most <= 0:
            return
        claims, soonest = self._lease.claim(offers, most)
        now = time.monotonic()
        if soonest is not None:
            self.ask_at = min(self.ask_at, now + soonest)
        held = []
        for claim in claims:
            terms = self._terms(claim.queue, claim.info, claim.at, claim.since, seats, fresh=not claim.held_for)
            if terms := terms or self._pacing.terms(claim):
                held.append((claim, terms))
            else:
                self._hand_over(claim, idle.pop(0), seats, now)
        for claim, terms in held:
            self._lease.hold(claim.token, terms)
            self.ask_at = 0
            if terms.reason != "rate_limit":
                self._sweeps.setdefault((claim.queue, claim.list), (8, claim.at - now))

    def _hand_over(self, claim: Claim, worker: Worker, seats: Seats, now: float) -> None:
        worker.jobs[claim.token] = Running(claim, now)
        worker.channel.send(claim)
        seats.running[claim.queue] += 1
        seats.slow[claim.queue] += self._scaling.lane.is_slow(claim.info.name)
        self.count(claim)

    def count(self, claim: Claim) -> None:
        if claim.info.name in self.totals or len(self.totals) < 10_000:
            self.totals[claim.info.name] += 1

    def _terms(
        self, queue: str, info: JobInfo, clock: float, since: float | None, seats: Seats, *, fresh: bool
    ) -> Terms | None:
        if fresh and info.due and info.due > clock:
            return Terms(info.id, info.name, "backoff" if info.retries else "countdown", due=info.due)
        if seats.slow_room(queue) == 0 and self._scaling.lane.is_slow(info.name):
            return Terms(info.id, info.name, "fast_lane", since or clock - self._scaling.oldest(queue))
        return None

    def _sweep(self) -> None:
        """Where one job had to be held, those behind it often must be too. Move them in batches, without claims."""
        now = time.monotonic()
        seats = self._scaling.seats(now)
        for (queue, key), (size, offset) in list(self._sweeps.items()):
            del self._sweeps[queue, key]
            batch = []
            seen = self._ledger.peek(key, size)
            for item, info in seen:
                since = max(info.enqueued_at or 0, info.due or 0) or None
                if not (terms := self._terms(queue, info, now + offset, since, seats, fresh=True)):
                    break
                batch.append((item, terms))
            if batch and Holds(self._ledger).divert(queue, key, batch) == len(seen):
                self._sweeps[queue, key] = min(size * 4, 256), offset
