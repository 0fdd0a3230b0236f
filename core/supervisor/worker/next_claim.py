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
        self._start: StartAhead | None = None
        self._start_json = ""
        self.finished = 0

    def plan_next(self, queue: str, like: StartAhead | None = None) -> NextClaimPlan | None:
        """Asked as a job from `queue` ends. `like` says how that one was started, if it was tiny and plain."""
        used_up = self.finished + 1 >= self._max_jobs or time.monotonic() >= self._old_at
        if not self._permit.valid or used_up:
            return None
        if like != self._start:
            allowed = like and self._runner.can_start_ahead and not self._runner.rate_limit(like.name)
            self._start, self._start_json = like, json.dumps(like) if allowed else ""
        where, first = self.queues_to_try(queue)
        return NextClaimPlan(f"{self._tokens}{self.finished + 1}", where, self._start_json, first) if where else None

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
