"""One attempt at an RQ job: its timeout, and our retries on the same counter as RQ's own."""

import contextlib
import signal
import time
from collections.abc import Callable
from datetime import UTC
from typing import Any

from redis import RedisError
from rq import Retry
from rq.timeouts import JobTimeoutException
from rq.utils import now

from watchbill.adapters.rq.queues.job_names import name_of
from watchbill.adapters.rq.queues.messages import CHARGED, DISPATCHED_AT, RETRIES, TRIES
from watchbill.adapters.workers.results import codec
from watchbill.core.execution.attempt import Attempt, SupersededError, failure_of
from watchbill.core.execution.job_handle import JobHandle
from watchbill.core.execution.retry import End, FrameworkRules, decide, tries_of
from watchbill.core.execution.services import Services
from watchbill.core.execution.soft_timeout import signal_alarm
from watchbill.core.job import Outcome
from watchbill.core.ledger import Failure
from watchbill.core.policies.verdicts import Ending, ending_of
from watchbill.core.process.forking import leave

FIELDS = (RETRIES, TRIES, CHARGED, DISPATCHED_AT)


def _unloadable(*args: Any, **kwargs: Any) -> None:
    """Stands for a function that cannot be imported, or arguments that cannot be decoded."""


def time_to_load(job: Any, queue: Any) -> float | None:
    """Importing a job can hang, and its policy is known only afterwards."""
    seconds: float = job.timeout or queue.DEFAULT_TIMEOUT
    return seconds if seconds > 0 else None


def _timeout(seconds: float | None) -> contextlib.AbstractContextManager[object]:
    if not seconds:
        return contextlib.nullcontext()
    message = f"Task exceeded maximum timeout value ({seconds:g} seconds)"
    return signal_alarm(seconds, lambda: JobTimeoutException(message))


class JobAttempt:
    def __init__(
        self,
        services: Services,
        handle: JobHandle,
        job: Any,
        queue: Any,
        fields: dict[bytes, bytes],
        *,
        load: bool = True,
    ) -> None:
        """`fields` has our fields of the job's hash. Loading imports the job's module, and unpickles its arguments."""
        func, args, kwargs = _unloadable, (), {}
        self._load_error: BaseException | None = None
        try:
            if load:
                with _timeout(time_to_load(job, queue)):
                    handle.info = handle.info._replace(name=name_of(job))
                    func, args, kwargs = job.func, job.args, job.kwargs
        except (Exception, SystemExit) as error:
            self._load_error = error
        self.job, self.queue = job, queue
        job.created_at = job.created_at or now()  # RQ 2.0 leaves it unset if the hash has none
        created_at = job.created_at.replace(tzinfo=UTC)  # RQ 2.0 reads times without their zone
        self.attempt = Attempt(
            *(services, handle, func, args, kwargs),
            dispatched_at=max(created_at.timestamp(), float(fields.get(DISPATCHED_AT) or 0)),
            charged=bool(fields.get(CHARGED)),
            shown={"description": job.description} | ({} if func is _unloadable else {"args": args, "kwargs": kwargs}),
        )
        if func is _unloadable:
            self.attempt.waive_guards()
        self.policy, self._retries = self.attempt.policy, handle.info.retries
        self._has_retry = job.retries_left is not None and not fields.get(TRIES)
        self._has_fields = any(fields.get(name) for name in FIELDS)
        self.replaces_alarm = False  # RQ's own timeout is an alarm(), which a job can cancel
        self._due: float | None = None
        self.outcome: Outcome = "done"
        self.failure: Failure | None = None
        self._tries = tries_of(self.policy, self.rules)
        if self._tries:
            job.retries_left = max(0, self._tries - 1 - self._retries)

    @property
    def rules(self) -> FrameworkRules:
        delay: Any = "none" if not self._has_retry else "chosen" if any(self.job.retry_intervals or ()) else "default"
        return FrameworkRules(
            self._has_retry, None, delay, retries_after=("crash", "host_lost"), crash_spends_retry=True
        )

    @property
    def policy_timeout(self) -> float | None:
        """RQ writes its default on every job, so only another value counts as the job's own."""
        unset = self.job.timeout in (None, self.queue.DEFAULT_TIMEOUT, self.queue._default_timeout)
        return self.policy.timeout if unset or "timeout" in self.policy.own else None

    @property
    def time_limit(self) -> float | None:
        return self.policy_timeout or time_to_load(self.job, self.queue)

    def perform(self, stock: Callable[[], Any]) -> Any:
        def timed() -> Any:
            # RQ's own try at loading it might work, and it would run unguarded or beyond its time.
            if self._load_error and (self.policy.guarded or isinstance(self._load_error, JobTimeoutException)):
                raise self._load_error
            with _timeout(self.time_limit if self.replaces_alarm else self.policy_timeout):
                return stock()

        def body() -> Any:
            try:
                return timed()
            finally:
                signal.alarm(0)  # RQ's own timeout, which would go on counting while the end waits for Redis

        try:
            return self.attempt.run(body, self._ending, codec(self.job.serializer))
        except SupersededError:
            leave(1)  # RQ would take any exception for the job's failure, and write that over the new owner's run
        except Exception as error:
            self.failed(error)  # now, so that a failure callback sees whether there will be a retry
            raise

    def failed(self, error: BaseException) -> None:
        if self.failure is None:
            self.failure = failure_of(error, timed_out=self.attempt.timed_out)
            self.ended(self.attempt.end, error)

    def ended(self, end: End, error: BaseException | None = None, *, started: bool = True) -> None:
        """RQ sends every retry, ours too, for as long as the job has `retries_left`."""
        rules = self.rules if started else self.rules._replace(retries_after=())
        if decide(self.policy, rules, self._retries + 1, end, error).again == "never" and self.job.retries_left:
            self.job.retries_left = 0

    def before_failure_is_saved(self, stopped: bool) -> None:
        job = self.job
        self.outcome = "retried" if job.retries_left and not stopped else "failed"
        delay = decide(self.policy, self.rules, self._retries + 1, "error").delay
        if self.outcome == "retried" and delay is not None:
            job.retry_intervals, self._due = [delay], time.time() + delay
        elif self.outcome == "failed" and not self._has_retry:
            job.retries_left = job.retry_intervals = None
        if self.outcome == "failed" and (self.attempt.doubt or (self.failure and self.failure.reason == "crashed")):
            job.cleanup = lambda *args, **kwargs: None  # it awaits a person, so failure_ttl must not delete it

    def after_failure_is_saved(self) -> None:
        if self._due:
            # RQ rounds due times down to the second, which would undo the jitter and start retries early.
            with contextlib.suppress(RedisError):
                self.job.connection.zadd(self.queue.scheduled_job_registry.key, {self.job.id: self._due}, xx=True)

    def returned(self, retry: Any) -> None:
        """The job has returned a `Retry`."""
        job = self.job
        if decide(self.policy, FrameworkRules(has_retry=True), self._retries + 1, "error").again == "no":
            retry.max = job.number_of_retries = max(1, job.number_of_retries or 0)
        spent = bool(job.number_of_retries and job.number_of_retries >= retry.max)
        self.outcome = "failed" if spent else "retried"
        self.failure = (
            Failure("error", "MaxRetriesExceeded", "It asked for a retry, and has none left.") if spent else None
        )

    def save_fields(self, pipeline: Any) -> None:
        """In the transaction in which RQ records how the attempt ended."""
        key = self.job.key
        if self.outcome == "retried":
            ours = {} if self._has_retry or not self._tries else {TRIES: 1}
            pipeline.hset(key, mapping={RETRIES: self._retries + 1, CHARGED: 1, **ours})
        elif self._has_fields or self._tries:
            pipeline.hdel(
                key, RETRIES, TRIES, CHARGED, *([] if self._has_retry else ["retries_left", "retry_intervals"])
            )
        if self.outcome == "done" and getattr(self.job, "repeats_left", None) is not None and self.job.result_ttl != 0:
            pipeline.hset(key, DISPATCHED_AT, time.time())

    def close(self) -> None:
        self.attempt.close(self.outcome, self.failure)

    def _ending(self, result: Any, error: BaseException | None) -> Ending:
        self.attempt.timed_out = isinstance(error, Exception) and ending_of(error) == "cut_off"
        if self.attempt.timed_out:
            return "cut_off"
        return "error" if error or isinstance(result, Retry) else "success"
