"""Keeping the pool's lease, and dealing with claims whose worker is gone."""

import logging
import time
from collections import OrderedDict
from typing import NamedTuple

from redis import RedisError

from watchbill.core.execution.attempt_end import end_attempt
from watchbill.core.execution.services import Services
from watchbill.core.fleet.roster import this_host
from watchbill.core.job import JobRun, SlowCalls
from watchbill.core.ledger import Claim, Failure, Lease
from watchbill.core.ledger.lease import Cause, OrphanedClaim, Renewal
from watchbill.core.process.loop import next_second
from watchbill.core.redis.outage import Contact
from watchbill.core.supervisor.pool.workers import Workers
from watchbill.core.supervisor.worker.next_claim import is_unannounced
from watchbill.core.supervisor.worker.runner import CutOff

log = logging.getLogger("watchbill.pool")


class Loss(NamedTuple):
    cause: Cause
    cut_off: CutOff
    tell_framework: bool = True


def loss_of(ended_by: str | None, limit: float | None, detail: str) -> Loss:
    if ended_by == "timeout":
        message = f"It ran past its timeout of {limit:g} s and was killed."
        return Loss("final", CutOff("timeout", Failure("timeout", "Timeout", message), limit))
    if ended_by == "stop":
        return Loss("final", CutOff("stop", Failure("error", "Stopped", "A user stopped it.")))
    if ended_by == "interrupt":
        message = "It was still running when its supervisor's shutdown_grace ended."
        return Loss("interrupt", CutOff("crash", Failure("crashed", "Interrupted", message)))
    if ended_by == "wait":
        message = "It was waiting for Redis when its worker was stopped, and may have finished."
        return Loss("interrupt", CutOff("crash", Failure("crashed", "Interrupted", message)))
    return Loss("crash", CutOff("crash", Failure("crashed", "WorkerLost", f"Its process {detail}.")))


HOST_LOST = Loss(
    "host_lost", CutOff("crash", Failure("crashed", "HostLost", "Its host went silent for a whole lease."))
)


def recover(lease: Lease, services: Services, token: str, loss: Loss) -> tuple[OrphanedClaim, CutOff] | None:
    """Put a job back if that is safe. If it is not, its claim stays open and the caller must end it."""
    orphaned = lease.inspect(token)
    if orphaned is None:
        return None
    cause, cut_off = loss.cause, loss.cut_off._replace(tags=orphaned.tags)
    try:
        key = services.guards.settle_lost(token) if orphaned.started else None
    except RedisError:
        if orphaned.guarded:
            raise
        key = None
    if key:
        message = f"{cut_off.failure.error} Nobody knows whether it took effect."
        cause, cut_off = "final", cut_off._replace(failure=Failure("in_doubt", "InDoubt", message, key=key))
    verdict, info = lease.recover(token, cause), orphaned.claim.info
    if verdict == "requeued" and orphaned.started:
        log.warning("%s %s goes back to its queue. %s", info.name, info.id, cut_off.failure.error)
        end_attempt(services, _OrphanedJob(lease, services, orphaned.claim), "retried", cut_off.failure, orphaned.tags)
    if verdict == "framework_failed":
        fail_orphaned(lease, services, orphaned, cut_off.failure)
    return (orphaned, cut_off) if verdict == "failed" else None


def fail_orphaned(lease: Lease, services: Services, orphaned: OrphanedClaim, failure: Failure) -> None:
    end_attempt(services, _OrphanedJob(lease, services, orphaned.claim), "failed", failure, orphaned.tags)


class _OrphanedJob:
    """Unlike a worker's job it never waits for Redis, which would stall the pool."""

    def __init__(self, lease: Lease, services: Services, claim: Claim) -> None:
        self._lease, self._services, self._claim = lease, services, claim
        self.queue, self.info, self.at = claim.queue, claim.info, claim.at
        self.host = this_host() if lease.made(claim) else ""

    def message(self) -> tuple[bytes, dict[bytes, bytes]]:
        return self._claim.item, self._claim.data

    def finish(self) -> None:
        self._lease.finish(self._claim.token)

    def fail(self, failure: Failure, tags: tuple[str, ...] = ()) -> None:
        claim = self._claim
        self._services.failed.add(
            claim.queue, claim.list, claim.item, claim.info, failure, tags, (self._lease.id, claim.token)
        )

    def record(self, run: JobRun, slow_calls: SlowCalls = ()) -> None:
        self._services.count(run, slow_calls)


class Recovery:
    def __init__(self, lease: Lease, services: Services, workers: Workers, contact: Contact) -> None:
        self._lease, self._services, self._workers, self._contact = lease, services, workers, contact
        self._lost: dict[str, Loss] = {}
        self._renewed_at, self._renew_at = time.monotonic(), 0.0
        self._clock_offset = float("inf")  # Redis's clock, less the monotonic one
        self._lapsed: set[str] = set()  # at the last renewal
        self._restored: set[str] = set()
        self._succeeded: OrderedDict[str, None] = OrderedDict()

    @property
    def pending(self) -> bool:
        return bool(self._lost)

    @property
    def due_at(self) -> float:
        return 0 if self._lost else self._renew_at

    def add(self, token: str, loss: Loss) -> None:
        self._lost[token] = loss

    def renew_soon(self) -> None:
        self._renew_at = 0

    def close_lease(self) -> None:
        self._lease.close()

    def succeeded(self, token: str) -> None:
        self._succeeded[token] = None
        if len(self._succeeded) > 20_000:
            self._succeeded.popitem(last=False)

    def renew(self, now: float, serving: list[str]) -> None:
        """If it is time to."""
        if now < self._renew_at:
            return
        renewal = self._lease.renew(serving)
        now = time.monotonic()
        if self._doubts_leases(renewal, now):
            self._contact.interrupted()
        self._renewed_at, self._clock_offset, self._lapsed = now, renewal.now - now, set(renewal.lapsed)

        if renewal.unknown:
            self._restore()
        known = set(self._lost)
        for worker in self._workers.all:
            known.update(worker.jobs)
            if taken := [job.claim.info.name for token, job in worker.jobs.items() if token in renewal.taken]:
                log.warning("Another host took over while this one was silent; stopping %s", ", ".join(taken))
                self._workers.kill(worker, "taken")
        # A claim whose reply never reached us, or whose end a failover forgot.
        finished = {worker.pid: worker.finished for worker in self._workers.all}
        for token in renewal.owned - known:
            if token.startswith(self._lease.id) and is_unannounced(token, finished):
                continue
            if token in self._succeeded or token in self._restored:
                self._lease.finish(token)
            else:
                self._lost[token] = HOST_LOST
        self._renew_at = min(now + self._adopt(renewal.lapsed), next_second(now))

    def _restore(self) -> None:
        """Redis may have lost its data. One of these jobs may have ended meanwhile, so its claim is ours to end."""
        running = [(job.claim, worker.pid) for worker, job in self._workers.running()]
        if restored := [claim.token for claim, pid in running if self._lease.restore(claim, pid, known_lost=True)]:
            log.warning("The store had no record of %d running jobs, so their claims were written again", len(restored))
            self._restored.update(restored)

    def _doubts_leases(self, renewal: Renewal, now: float) -> bool:
        """Whether a lease may look as if it had run out although its host is well."""
        # Whatever kept us from Redis may have kept the others from it too. A step forward of its clock does the same.
        if max(now - self._renewed_at, renewal.now - now - self._clock_offset) > self._lease.seconds / 2:
            return True
        # A deadline from before our last look, at which it had not passed: the clock went back and forth in between.
        looked_at = self._renewed_at + self._clock_offset
        return any(0 < at < looked_at for other, at in renewal.deadlines.items() if other not in self._lapsed)

    def _adopt(self, lapsed: dict[str, float]) -> float:
        """Returns the most seconds until the next renewal."""
        pause = self._lease.seconds / 4
        for other, patience in lapsed.items():
            if (left := patience - self._contact.unbroken()) > 0:
                pause = min(pause, left)
            elif tokens := self._lease.adopt(other):
                log.warning("A supervisor's lease ran out; recovering its %d jobs", len(tokens))
                self._lost.update(dict.fromkeys(tokens, HOST_LOST))
        return pause

    def step(self) -> None:
        # Last first, so that jobs which go back to the front keep their order.
        for token in list(reversed(self._lost))[:20]:
            loss = self._lost[token]
            if found := recover(self._lease, self._services, token, loss):
                self._end(*found, loss.tell_framework)
            del self._lost[token]

    def _end(self, orphaned: OrphanedClaim, cut_off: CutOff, tell_framework: bool) -> None:
        info = orphaned.claim.info
        if tell_framework:
            log.warning("%s %s was cut off. %s", info.name, info.id, cut_off.failure.error)
            try:
                # Failure callbacks are the user's code, which never runs in the pool's own process.
                return self._workers.fork_to_record_loss(orphaned.claim, cut_off)
            except OSError as error:
                log.error("Cannot fork to run the failure callbacks of %s %s: %s", info.name, info.id, error)
        return fail_orphaned(self._lease, self._services, orphaned, cut_off.failure)
