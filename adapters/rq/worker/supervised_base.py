"""The layer of a supervised worker between the application's class and RQ's. It leaves to the pool what is the pool's.

The application's methods are above it, so they run once, with the real client, however often a write is repeated.
"""

import contextlib
import copy
import signal
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import rq
from redis import ConnectionError as RedisConnectionError
from redis import WatchError
from rq.executions import Execution
from rq.job import JobStatus
from rq.utils import now

from watchbill.adapters.rq.attempt.job_attempt import JobAttempt
from watchbill.adapters.rq.queues.keys import Keys
from watchbill.adapters.rq.worker.lost_result import without_result
from watchbill.adapters.rq.worker.overrides import Overrides
from watchbill.adapters.rq.worker.success_in_one_call import OneCallPipeline, is_plain
from watchbill.core.process.forking import leave
from watchbill.core.redis.full_redis import ForcingRedis
from watchbill.core.redis.outage import Failover
from watchbill.core.supervisor.worker.supervised_job import SupervisedJob

_COUNTERS = ("retries_left", "number_of_retries", "repeats_left")
_TAKES_EXECUTION = not rq.VERSION.startswith("2.")
_CLEANING_PAUSE = 0.25  # between queues, each of which costs about 15 commands


class SupervisedBase:
    handle: SupervisedJob
    overrides: Overrides
    keys: Keys
    failover: Failover  # of `connection`
    forcing: ForcingRedis
    fork: Callable[[Any, Any], None] | None = None  # given the job and its queue
    recorded = False  # whether Redis has the end of the current job
    _attempt: JobAttempt | None
    _stopped_job_id: str | None
    connection: Any
    queues: list[Any]
    name: str
    default_result_ttl: int

    def bootstrap(self, *args: Any, **kwargs: Any) -> None:
        self.register_birth()
        self.set_state("started")

    def teardown(self) -> None:
        self.register_death()

    def register_birth(self) -> None:
        """The pool's sidecar keeps each worker's registration."""

    def register_death(self) -> None:
        """The pool's sidecar removes it."""

    def set_state(self, state: str, pipeline: Any = None) -> None:
        self._state = state  # the ledger writes it

    def procline(self, message: str) -> None:
        """The pool names its processes."""

    def execute_job(self, job: Any, queue: Any) -> None:
        self.prepare_execution(job)
        if self.fork:
            self.fork(job, queue)
        else:
            self._perform(job, queue)
        self.set_state("idle")

    def prepare_execution(self, job: Any) -> Any:
        self.set_state("busy")
        return self._begin_execution(job)

    def main_work_horse(self, job: Any, queue: Any) -> None:
        self.setup_work_horse_signals()
        self._is_horse = True
        self._perform(job, queue)

    def setup_work_horse_signals(self) -> None:
        """A job outlives a SIGTERM to every process. Heroku sends one, and its worker warns the job of the end."""
        if warn := getattr(self, "request_stop_sigrtmin", None):
            signal.signal(signal.SIGTERM, warn)

    def prepare_job_execution(self, job: Any, *args: Any, **kwargs: Any) -> None:
        if self.overrides.plain_starting:  # the ledger has written this, in the step that checked the claim
            job.worker_name, job._status = self.name, JobStatus.STARTED
            job.last_heartbeat = job.started_at = now()
        else:
            self._repeat(partial(self._rqs("prepare_job_execution"), job, *args, **kwargs))

    def handle_execution_ended(self, job: Any, *args: Any, **kwargs: Any) -> None:
        if self.overrides.plain_starting:
            job.ended_at = job.last_heartbeat = now()
        else:
            self._repeat(partial(self._rqs("handle_execution_ended"), job, *args, **kwargs))

    def handle_job_success(self, job: Any, *args: Any, **kwargs: Any) -> None:
        if self._attempt and self.overrides.plain_recording and is_plain(job) and self.default_result_ttl != 0:
            # The first pipeline that RQ asks for is the one that it records the success in.
            self.forcing.next_pipeline = partial(OneCallPipeline, self.forcing, self.handle, job)
        self._record(partial(self._rqs("handle_job_success"), job, *args, **kwargs), swallows_errors=False)

    def handle_job_retry(self, *args: Any, **kwargs: Any) -> None:
        self._record(partial(self._rqs("handle_job_retry"), *args, **kwargs), swallows_errors=True)

    def handle_job_failure(self, *args: Any, **kwargs: Any) -> None:
        self._record(partial(self._rqs("handle_job_failure"), *args, **kwargs), swallows_errors=True)

    def clean_registries(self) -> None:
        """One queue at a time, so that many of them make no burst of commands."""
        for queue in self.queues:
            one = copy.copy(self)
            one.queues = [queue]
            one._rqs("clean_registries")()
            time.sleep(_CLEANING_PAUSE)

    def fail_job(self, job: Any, queue: Any, text: str) -> None:
        execution = self._begin_execution(job)
        self.handle_job_failure(
            job, queue=queue, exc_string=text, **({"execution": execution} if _TAKES_EXECUTION else {})
        )

    def started_entry(self, job: Any) -> tuple[str, str]:
        return self.keys("started", self.handle.queue), f"{job.id}:{self.handle.token}"

    def is_unsaved(self, job: Any) -> bool:
        """RQ ends the execution in the same transaction as it records the outcome."""
        return self.connection.zscore(*self.started_entry(job)) is not None

    def _rqs(self, method: str) -> Any:
        return getattr(super(), method)

    def _perform(self: Any, job: Any, queue: Any) -> None:
        execution = self._begin_execution(job)
        self.perform_job(job, queue, *([execution] if _TAKES_EXECUTION else []))

    def _begin_execution(self, job: Any) -> Any:
        execution = Execution(self.handle.token, job.id, self.connection)
        execution.worker_name, execution._job = self.name, job
        vars(self).get("executions", {}).clear()  # that of a job which was held, and so never cleaned up
        self.execution = execution
        return execution

    def _repeat(self, write: Callable[[], None]) -> None:
        """For a write that does no harm twice."""
        tried = False

        def attempt() -> None:
            nonlocal tried
            if tried and not self.handle.confirm(ask=True):
                leave(1)
            again, tried = tried, True
            with self._client(forcing=again or self.forcing.is_full):
                write()

        self.handle.until_answered(attempt)

    def _record(self, write: Callable[[], None], *, swallows_errors: bool) -> None:
        """Repeat the write of a job's end until Redis has it, and never after that."""
        if not self._attempt:  # RQ's maintenance, for a job that a stock worker left
            write()
            return
        job, handle = self._attempt.job, self.handle
        counters, stopped = {name: getattr(job, name) for name in _COUNTERS if hasattr(job, name)}, self._stopped_job_id
        tried = False

        def attempt() -> None:
            nonlocal tried
            self.failover.moved()
            if tried and not (self.is_unsaved(job) and handle.confirm(ask=True)):
                return
            forcing = tried or self.overrides.plain_recording or self.forcing.is_full
            tried, self._stopped_job_id = True, stopped
            vars(job).update(counters)
            self._begin_execution(job)
            with self._client(forcing=forcing), contextlib.suppress(WatchError):  # RQ repeats a success by itself
                write()
            if swallows_errors and self.is_unsaved(job):
                raise RedisConnectionError("RQ could not record the job's failure")

        handle.until_answered(attempt)
        self.recorded = True

    @contextlib.contextmanager
    def _client(self, *, forcing: bool) -> Iterator[None]:
        """A method of the application's that RQ calls from here meets our client only after Redis has refused."""
        assert self._attempt
        users: list[Any] = [self, self._attempt.job, self._attempt.queue] if forcing else []
        before = [user.connection for user in users]
        self.forcing.shorten = partial(without_result, self.handle.info)
        for user in users:
            user.connection = self.forcing
        try:
            yield
        finally:
            self.forcing.next_pipeline = self.forcing.shorten = None
            for user, connection in zip(users, before, strict=True):
                user.connection = connection
