"""A worker's handle on one claim. Every write waits for Redis, and is refused if another host took the job."""

import contextlib
import itertools
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, TypeVar

from watchbill.core.execution.attempt_end import end_attempt
from watchbill.core.execution.services import Services
from watchbill.core.job import CrashRule, JobInfo, JobRun, Outcome, SlowCalls, hold_label
from watchbill.core.ledger import Claim, Failure, Lease, Terms
from watchbill.core.ledger.lease import NextClaimPlan, Ownership, StartAhead
from watchbill.core.process.forking import is_alive
from watchbill.core.process.startup import leave
from watchbill.core.redis.outage import until_answered
from watchbill.core.supervisor.messages import Ended
from watchbill.core.supervisor.worker.shared_state import SharedState

log = logging.getLogger("watchbill.worker")
T = TypeVar("T")

ORPHAN_LEASES = 30  # how long a job waits for Redis once no `watchbill run` is left to stop it
STOP_PATIENCE = 5  # seconds that a job waits for Redis once its worker has been told to stop
# After a job this short, the next is marked as started in the step that claims it, if its class was last as short and
# had the same crash rule. That saves half of its trips to Redis. If its worker dies in the moment before it runs, it
# counts as crashed. Longer jobs gain too little.
TINY = 0.01


class SupervisedJob:
    """The `JobHandle` of a job under a supervisor."""

    def __init__(
        self, claim: Claim, lease: Lease, services: Services, shared_state: SharedState, worker: str, master_pid: int
    ) -> None:
        self.claim, self.worker = claim, worker
        self.token, self.queue, self.at, self.gate = claim.token, claim.queue, claim.at, claim.gate
        self._info = None if claim.started_as else claim.info
        self.held_for = hold_label(claim.held_for, claim.gate)
        self.owner, self.host = lease.id, services.host if lease.made(claim) else ""
        self.deadline, self._shared_state = shared_state.deadline, shared_state
        self._run: JobRun | None = None
        self._slow_calls: SlowCalls = ()
        self.endpoint, self.redis = lease.ledger.address.endpoint, lease.ledger.redis
        self.transport = lease.ledger.transport
        self.closed = False
        self.ending = False  # the job's function is done, and the framework is recording that
        self.follow_ups = itertools.count(1)
        self.plan_next: Callable[[str, str, StartAhead | None], NextClaimPlan | None] = lambda *_: None
        self.next: Claim | None = None  # claimed as this one ended
        self._plan: NextClaimPlan | None = None
        self._lease, self._services = lease, services
        self._sure_until = self._started_at = 0.0
        self._plain_start: StartAhead | None = None  # how it was started, if it has no guard and no tag
        self._as_started_ahead = False  # whether its record is still as the step that claimed it wrote it
        self.pid, self._master_pid = os.getpid(), master_pid
        self._give_up_at = float("inf")

    @property
    def info(self) -> JobInfo:
        """A runner that decodes the message sets it, and the message is then read only once."""
        self._info = self._info or self._lease.ledger.messages.describe(*self.message())
        return self._info

    @info.setter
    def info(self, info: JobInfo) -> None:
        self._info = info

    @property
    def since(self) -> float | None:
        return self.claim.since or self.info.waits_since

    @property
    def ended(self) -> Ended:
        return Ended(self.token, self._run, self._slow_calls, self.next)

    @property
    def taken_key(self) -> str:
        """It changes when another host takes the job, so a transaction can WATCH it."""
        return self._lease.taken_key

    def follows(self, last: "SupervisedJob") -> None:
        """It was claimed as `last` ended, and perhaps started like it."""
        self._plain_start, self._sure_until = last._plain_start, last._sure_until

    def until_answered(self, action: Callable[[], T]) -> T:
        def attempt() -> T:
            self._services.failover.check()
            return action()

        self._leave_if_forked()
        self._give_up_at = float("inf")
        outermost = self._shared_state.waits.begin(self.token)  # as `waiting` does; this is called for every job
        try:
            return until_answered(attempt, self._before_retry)
        finally:
            if outermost:
                self._shared_state.waits.end(self.token)

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """Around a call that may wait for a server. A pool that is stopping ends a job that stays in one."""
        outermost = self._shared_state.waits.begin(self.token)
        try:
            yield
        finally:
            if outermost:
                self._shared_state.waits.end(self.token)

    def start(self, *, crashes: CrashRule, guarded: bool, tags: tuple[str, ...]) -> Ownership:
        """Anything but "ok" means that the job must not run. Only after "revoked" is the claim still open."""
        asked_at = self._started_at = time.monotonic()
        plain = None if guarded or tags else StartAhead(*crashes, self.pid, self.worker, self._lease.seconds)
        ahead, self._plain_start = self._plain_start, plain
        as_itself = (self.claim.started_as, self.claim.info.name) == (self.info.id, self.info.name)
        if plain and plain == ahead and as_itself and asked_at < self._sure_until:
            self._as_started_ahead = True
            return "ok"

        claim = self.claim._replace(info=self.info)

        def ask() -> Ownership:
            return self._lease.start(
                claim, crashes=crashes, guarded=guarded, pid=self.pid, worker=self.worker, tags=tags
            )

        ownership = self.until_answered(ask)
        if ownership == "missing" and self._lease.ledger.broker:
            self.until_answered(lambda: self._lease.restore(claim, self.pid, known_lost=False))
            ownership = self.until_answered(ask)
        self._sure_until = asked_at + self._lease.seconds / 2
        self.closed = ownership in ("taken", "missing")
        return ownership

    def confirm(self, *, last_run: bool = False, ask: bool = False) -> bool:
        self._leave_if_forked()
        self.ending = True
        # Starting renewed the lease, so nobody can have taken a short job.
        if not (last_run or ask) and time.monotonic() < self._sure_until:
            return True
        self._as_started_ahead &= not last_run
        if self.until_answered(lambda: self._lease.confirm(self.token, last_run=last_run)) != "taken":
            return True
        log.warning("%s %s was recovered by another host; its result is discarded", self.info.name, self.info.id)
        self.closed = True
        return False

    def follow(self, number: int, key: str, item: bytes) -> None:
        """Queue a message that follows from the job. Safe to repeat with the same `number` from `follow_ups`."""
        self._as_started_ahead = False
        if self.until_answered(lambda: self._lease.follow(self.token, number, key, item)) == "taken":
            log.warning("%s %s was recovered by another host; nothing follows from it", self.info.name, self.info.id)

    def message(self) -> tuple[bytes, dict[bytes, bytes]]:
        return self.claim.item, self.claim.data

    def finish(self) -> None:
        self._close(self._finish)

    def finish_with(self, commands: Sequence[Sequence[Any]], *, unless: str) -> bool:
        """Run the framework's commands and finish, as one step, tried once. False if it did nothing."""
        self.deadline.lift()
        self.closed = self._finish(unless, commands) != "unwritten"
        return self.closed

    def put_back(self, end: Literal["front", "back"] = "back") -> None:
        self._close(lambda: self._lease.put_back(self.token, end, unrun=not self._started_at))

    def hold(self, terms: Terms) -> None:
        self._close(lambda: self._lease.hold(self.token, terms))

    def fail(self, failure: Failure, tags: tuple[str, ...] = ()) -> None:
        failed, claim = self._services.failed, self.claim
        self._close(
            lambda: failed.add(claim.queue, claim.list, claim.item, self.info, failure, tags, (self.owner, self.token))
        )

    def end(self, outcome: Outcome, failure: Failure | None = None, tags: tuple[str, ...] = ()) -> None:
        """For a job whose function this process did not run."""
        end_attempt(self._services, self, outcome, failure, tags)

    def record(self, run: JobRun, slow_calls: SlowCalls = ()) -> None:
        self._run, self._slow_calls = run, slow_calls

    def _leave_if_forked(self) -> None:
        """A process that the job forked gets here by returning or by `sys.exit`. Its end is not the job's."""
        if os.getpid() != self.pid:
            error = sys.exception()
            code = error.code if isinstance(error, SystemExit) else error
            leave(code if isinstance(code, int) else int(code is not None))

    def _before_retry(self) -> None:
        self.deadline.lift()  # time spent waiting for Redis is not the job's
        now = time.monotonic()
        if self._shared_state.permit.stop_requested:
            self._give_up_at = min(self._give_up_at, now + 2 * STOP_PATIENCE)  # a live pool acts first
        elif not is_alive(self._master_pid):
            self._give_up_at = min(self._give_up_at, now + ORPHAN_LEASES * self._lease.seconds)
        if now > self._give_up_at:
            log.error("%s %s gives up on Redis, and will be recovered as cut off", self.info.name, self.info.id)
            if threading.current_thread() is threading.main_thread():
                leave(1)  # RQ would take an exception for the job's failure
            raise SystemExit(1)

    def _finish(self, unless: str | None = None, commands: Sequence[Sequence[Any]] = ()) -> str:
        like = self._plain_start if time.monotonic() - self._started_at < TINY else None
        plan = self.plan_next(self.queue, self.info.name, like)
        # An earlier call, whose reply was lost, may have made a claim. With no queue to try, this only finds that one.
        plan = self._plan = plan or (self._plan and NextClaimPlan(self._plan.token, "[]"))
        if plan and not unless and self._can_be_reused(plan):
            self.next = self._lease.finish_alike(self.claim, plan.token, plan.names)
            if self.next:
                return "ok"
        ownership, self.next = self._lease.finish_and_claim(self.token, plan, unless, commands)
        return ownership

    def _can_be_reused(self, plan: NextClaimPlan) -> bool:
        """Whether this claim's record is the one that the plan would write, if the next job is like this one."""
        claim = self.claim
        same_source = plan.first == claim.list and not claim.held_for
        return self._as_started_ahead and bool(plan.start) and same_source and not claim.data

    def _close(self, action: Callable[[], object]) -> None:
        if not self.closed:
            self.deadline.lift()
            self.until_answered(action)
            self.closed = True
