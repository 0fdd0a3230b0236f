"""An RQ worker reduced to performing jobs and recording their end. The pool does the rest."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

from redis import ConnectionError as RedisConnectionError
from redis import WatchError
from rq.executions import Execution
from rq.job import JobStatus
from rq.utils import now

from watchbill.adapters.rq.managed import Managed
from watchbill.adapters.rq.shortcut import hopeful_pipeline, is_plain
from watchbill.core.outage import Failover
from watchbill.core.supervisor.forking import leave
from watchbill.core.supervisor.ticket import Ticket

_COUNTERS = ("retries_left", "number_of_retries", "repeats_left")


class Supervised(Managed):
    ticket: Ticket
    failover: Failover  # of `connection`
    connection: Any
    name: str
    default_result_ttl: int

    def prepare_job_execution(self, job: Any, *args: Any, **kwargs: Any) -> None:
        """The ledger has written this, in the step that checked the claim."""
        job.worker_name, job._status = self.name, JobStatus.STARTED
        job.last_heartbeat = job.started_at = now()
        # RQ 2 repeats one of those writes inside `perform`, where a dropped connection would fail the job.
        persist = partial(type(self.connection).persist, self.connection)
        self.connection.persist = lambda name: name == job.key or persist(name)

    def handle_execution_ended(self, job: Any, queue: Any, *args: Any, **kwargs: Any) -> None:
        job.ended_at = job.last_heartbeat = now()
        if self.ticket.deadline.read()[0]:
            # Callbacks have time limits of their own.
            limit = max(job.success_callback_timeout, job.failure_callback_timeout)
            self.ticket.deadline.set(limit + 30, limit)

    def handle_job_success(self, job: Any, *args: Any, **kwargs: Any) -> None:
        if is_plain(job) and self.default_result_ttl != 0:
            # The first pipeline that RQ asks for is the one that it records the success in.
            self.connection.pipeline = partial(self._first_pipeline, job)
        try:
            super().handle_job_success(job, *args, **kwargs)
        finally:
            vars(self.connection).pop("pipeline", None)

    def _first_pipeline(self, job: Any, *args: Any, **kwargs: Any) -> Any:
        del self.connection.pipeline
        return hopeful_pipeline(self.connection, self.ticket, job)

    def cleanup_execution(self, job: Any, pipeline: Any, *args: Any, **kwargs: Any) -> None:
        """RQ calls this on the pipeline that records how the job ended."""
        if not getattr(pipeline, "hoping", False):  # then the ledger checks the claim as it writes
            pipeline.execute = partial(self._execute_if_ours, pipeline)
        super().cleanup_execution(job, pipeline, *args, **kwargs)

    def _execute_if_ours(self, pipeline: Any, *args: Any, **kwargs: Any) -> Any:
        """A host can freeze after any check. Its late write could queue the retry of a job that has since succeeded."""
        del pipeline.execute
        pipeline.immediate_execute_command("WATCH", self.ticket.taken_key)
        if not self.ticket.confirm(ask=True):
            leave(1)  # RQ would take any exception for the job's failure
        return pipeline.execute(*args, **kwargs)

    def save(self, write: Callable[[], None], *, swallows_errors: bool = False) -> None:
        """Repeat the write until Redis has it, and never after that."""
        assert self._attempt
        job, ticket = self._attempt.job, self.ticket
        counters, stopped = {name: getattr(job, name) for name in _COUNTERS if hasattr(job, name)}, self._stopped_job_id
        tried = False

        def unsaved() -> bool:
            # RQ ends the execution in the same transaction as it records the outcome.
            return self.connection.zscore(job.started_job_registry.key, f"{job.id}:{ticket.token}") is not None

        def attempt() -> None:
            nonlocal tried
            self.failover.moved()
            if tried and not (unsaved() and ticket.confirm(ask=True)):
                return
            tried, self._stopped_job_id = True, stopped
            vars(job).update(counters)
            self.begin_execution(job)
            with contextlib.suppress(WatchError):  # RQ repeats a success by itself
                write()
            if swallows_errors and unsaved():
                raise RedisConnectionError("RQ could not record the job's failure")

        ticket.patiently(attempt)

    def begin_execution(self, job: Any) -> Any:
        execution = Execution(self.ticket.token, job.id, self.connection)
        execution.worker_name, execution._job = self.name, job
        self.execution = execution
        return execution
