"""A busy worker going from one job straight to the next, while its pool lets it."""

import json
import os
import time
from functools import cache

from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.ledger import Claim, Lease
from watchbill.core.ledger.lease import NextClaimPlan, StartAhead
from watchbill.core.supervisor.worker.runner import Runner
from watchbill.core.supervisor.worker.shared_state import ClaimPermit

_MOST_TINY_CLASSES = 16  # Redis searches the next message for each name


def can_claim_next(settings: SupervisorSettings, runner: Runner) -> bool:
    """Not where the pool must look at every job, or at the worker after every job."""
    watched = settings.fast_lane or settings.max_memory_mb or runner.max_memory_mb
    return settings.pool == "prefork" and not watched


def is_unannounced(token: str, finished: dict[int, int]) -> bool:
    """Whether a claim is one that a live worker has made and not told its pool about yet.

    `finished` has, by pid, how many jobs the pool has heard each worker end.
    """
    _, _, made_by = token.partition("-r")
    pid, _, after = made_by.partition("-")
    return bool(made_by) and int(after) > finished.get(int(pid), int(after))


class NextClaim:
    """The worker's side."""

    def __init__(self, lease: Lease, settings: SupervisorSettings, runner: Runner, permit: ClaimPermit) -> None:
        self._runner, self._permit = runner, permit
        self._pool, self._tokens = os.getppid(), f"{lease.id}-r{os.getpid()}-"
        self._max_jobs = settings.max_jobs or runner.max_jobs or float("inf")
        self._old_at = time.monotonic() + (settings.max_age or float("inf"))
        self._transport, self._settings = lease.ledger.transport, settings
        self.queues_to_try = cache(self._queues_to_try)
        # Never with threads, which would change `_tiny` at once.
        self._starts_ahead = can_claim_next(settings, runner) and runner.can_start_ahead
        self._tiny: dict[str, StartAhead] = {}  # by job class, if its last run here was tiny and plain
        self._started_like = cache(self._classes_started_like)
        self.finished = 0

    def plan_next(self, queue: str, name: str, like: StartAhead | None) -> NextClaimPlan | None:
        """Asked as a job from `queue` ends. `like` says how it was started, if it was tiny and plain."""
        like = like if self._starts_ahead and not self._runner.rate_limit(name) else None
        if like != self._tiny.get(name):
            self._remember(name, like)
        used_up = self.finished + 1 >= self._max_jobs or time.monotonic() >= self._old_at
        if not self._permit.valid or used_up:
            return None
        where, first = self.queues_to_try(queue)
        start, names = self._started_like(like) if like else ("", ())
        return NextClaimPlan(f"{self._tokens}{self.finished + 1}", where, start, first, names) if where else None

    def _remember(self, name: str, like: StartAhead | None) -> None:
        self._started_like.cache_clear()
        self._tiny.pop(name, None)
        if like:
            self._tiny[name] = like
        if len(self._tiny) > _MOST_TINY_CLASSES:
            del self._tiny[next(iter(self._tiny))]

    def _classes_started_like(self, like: StartAhead) -> tuple[str, tuple[str, ...]]:
        names = tuple(name for name, start in self._tiny.items() if start == like)
        return json.dumps([names, *like]), names

    def _queues_to_try(self, queue: str) -> tuple[str, str]:
        """In strict order, those ahead of it come first. Where they are many, only the pool knows which have jobs."""
        served = self._settings.queues
        queues = served[: served.index(queue) + 1] if self._settings.balance is False else (queue,)
        if len(queues) > 8:
            return "", ""
        where = [(each, self._transport.lists(each)) for each in queues]
        return json.dumps(where), where[0][1][0]

    def may_start(self, claim: Claim) -> bool:
        """A job that must be held is left to the pool."""
        early = claim.info.due and claim.info.due > claim.at
        orphaned = os.getppid() != self._pool  # a pool that was killed has withdrawn no permit
        return self._permit.valid and not (early or orphaned) and not self._runner.rate_limit(claim.info.name)
