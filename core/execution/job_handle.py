"""Who answers for a job while it runs: a supervisor, or one of the user's own workers."""

import logging
import time
from collections.abc import Callable
from typing import Protocol, TypeVar

from redis import RedisError

from watchbill.core.execution.attempt_end import EndingJob
from watchbill.core.execution.lost_own_workers import receipt_for
from watchbill.core.execution.services import Services
from watchbill.core.fleet.roster import this_host
from watchbill.core.job import JobInfo, JobRun, SlowCalls, hold_label
from watchbill.core.ledger import Failure, Holds, Terms
from watchbill.core.policies.policy import Policy
from watchbill.core.policies.verdicts import Receipt
from watchbill.core.redis.outage import cause, until_answered

log = logging.getLogger("watchbill.worker")
T = TypeVar("T")


class JobHandle(EndingJob, Protocol):
    token: str
    owner: str  # whoever keeps its keys and permits alive
    gate: str | None
    held_for: str  # as in JobRun

    @property
    def since(self) -> float | None:
        """When it began to wait."""

    def until_answered(self, action: Callable[[], T]) -> T:
        """Do something that is safe to repeat, waiting for Redis if need be."""

    def confirm(self, *, last_run: bool = False, ask: bool = False) -> bool:
        """Whether the job is still ours. `last_run` forbids running it again, and `ask` also waits for Redis."""

    def hold(self, terms: Terms) -> None: ...


class OwnWorkerJob:
    """On the user's own workers the framework owns the job, and we only hold it, count it and keep it if it fails."""

    def __init__(
        self, services: Services, owner: str, token: str, queue: str, key: str, item: Callable[[], bytes], info: JobInfo
    ) -> None:
        self._services, self._key, self._item = services, key, item
        self.token, self.owner, self.queue, self.info = token, owner, queue, info
        self.at, self.host = time.time(), this_host()
        self.since = info.waits_since
        self.gate: str | None = None
        self.held_for = ""  # before this attempt, and once it is held again the reason for that
        self.comes_back = False  # whether the framework runs the job again if this host dies

    def receipt(self, policy: Policy, tags: tuple[str, ...]) -> Receipt | None:
        if policy.idempotency_key is None or (policy.on_doubt == "rerun" and self.comes_back):
            return None
        return receipt_for(self._services, self.queue, self._key, self._item(), self.info, tags)

    def until_answered(self, action: Callable[[], T]) -> T:
        return until_answered(action)

    def confirm(self, *, last_run: bool = False, ask: bool = False) -> bool:
        return True

    def message(self) -> tuple[bytes, dict[bytes, bytes]]:
        return self._item(), {}

    def finish(self) -> None:
        """The framework acknowledges the job itself."""

    def hold(self, terms: Terms) -> None:
        self.held_for, terms = hold_label(terms.reason, terms.gate), terms._replace(value=None)  # turns need a pool
        until_answered(lambda: Holds(self._services.ledger).add(self.queue, self._key, self._item(), terms, self.token))

    def fail(self, failure: Failure, tags: tuple[str, ...] = ()) -> None:
        try:
            self._services.failed.add(self.queue, self._key, self._item(), self.info, failure, tags)
        except RedisError as error:
            log.warning("Cannot add %s %s to the failed list (%s)", self.info.name, self.info.id, cause(error))

    def record(self, run: JobRun, slow_calls: SlowCalls = ()) -> None:
        try:
            self._services.count(run, slow_calls)
            self._services.recorder.flush()
        except Exception as error:
            log.warning("Cannot record the metrics of %s (%s)", run.job, type(error).__name__)
