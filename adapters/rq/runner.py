"""Running RQ's jobs under a supervisor, through RQ's own `perform_job`."""

import contextlib
import importlib
import inspect
import logging
import os
from datetime import UTC
from typing import Any

from rq.exceptions import AbandonedJobError
from rq.timeouts import JobTimeoutException
from rq.utils import now, utcformat, utcparse

from watchbill.adapters import django_connections, error_trackers
from watchbill.adapters.own import report_problems
from watchbill.adapters.rq.application import Application
from watchbill.adapters.rq.front_desk import FrontDesk
from watchbill.adapters.rq.job import JobAttempt, time_to_load
from watchbill.adapters.rq.known_jobs import known_jobs
from watchbill.adapters.rq.supervised import Supervised
from watchbill.core.attempt import failure_of
from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.outage import Failover
from watchbill.core.services import Services
from watchbill.core.supervisor.companion import Link
from watchbill.core.supervisor.runner import CutOff
from watchbill.core.supervisor.ticket import Ticket

log = logging.getLogger("watchbill.worker")

# For RQ's client in the pool and its companion.
CONNECTION_TIMEOUT = 60


class RQRunner:
    max_jobs: int | None = None
    max_memory_mb: float | None = None

    def __init__(self, application: Application, settings: SupervisorSettings) -> None:
        self._application, self.settings = application, settings
        self.fork_per_job = not settings.reuse_processes

    def prepare(self, services: Services) -> None:
        self._services, application = services, self._application
        report_problems(services, known_jobs(services.project.config, services.connection))
        redis = services.ledger.broker.endpoint.connect(CONNECTION_TIMEOUT)
        self._queues = {name: application.make_queue(name, redis) for name in self.settings.queues}
        first = next(iter(self._queues.values()))
        options = {"default_result_ttl": application.default_result_ttl} if application.default_result_ttl else {}
        self._worker = type("Worker", (Supervised, application.worker_class), {})(
            list(self._queues.values()),
            connection=redis,
            exception_handlers=application.exception_handlers or None,
            job_class=first.job_class,
            queue_class=type(first),
            serializer=first.serializer,
            log_job_description=False,  # a description holds the job's arguments
            prepare_for_work=False,
            **options,
        )
        redis.connection_pool.connection_kwargs["socket_timeout"] = CONNECTION_TIMEOUT  # RQ has raised it
        self._worker.failover = Failover(redis)
        self._takes_execution = "execution" in inspect.signature(application.worker_class.handle_job_failure).parameters
        self._version = self._worker.get_redis_server_version()
        for queue in self._queues.values():
            queue.redis_server_version = self._version
        redis.connection_pool.disconnect()
        # RQ logs several lines for every job; failures are still logged.
        for name in ("rq.worker", "rq.job"):
            if not logging.getLogger(name).handlers:
                logging.getLogger(name).setLevel(logging.WARNING)
        django_connections.close_all()
        self._warm_up()

    def _warm_up(self) -> None:
        """Do once what each forked job would otherwise do for itself: late imports, and caches that start empty."""
        importlib.import_module("rq.results")
        utcparse(utcformat(now()))
        for script in ("start", "finish"):
            self._services.ledger.script(script)
        for name, func in known_jobs(self._services.project.config, self._services.connection).items():
            self._services.policies.resolve(name, func)

    def rate_limit(self, job: str) -> float | None:
        """RQ applies its own limits before a job reaches the queue."""
        return None

    def apply(self, note: object) -> None:
        """RQ has no remote settings."""

    def notify(self, event: str) -> None:
        """RQ has no hooks for these."""

    def boot(self, index: int) -> None:
        self._worker.pid, self._worker._is_horse = os.getpid(), self.fork_per_job
        # Jobs get this client as `job.connection`, and may block on it for as long as under RQ.
        self._worker.connection.connection_pool.connection_kwargs["socket_timeout"] = self._worker.connection_timeout

    def shutdown(self) -> None:
        django_connections.close_all()
        error_trackers.flush()

    def close(self) -> None:
        error_trackers.flush()

    def attend(self, link: Link) -> None:
        FrontDesk(self._worker, self._services.ledger, link).serve()

    def run(self, ticket: Ticket) -> None:
        try:
            job, queue = self._restore(ticket)
        except Exception as error:
            log.error("Cannot read job %s (%s); it is listed as failed", ticket.info.id, type(error).__name__)
            ticket.end("failed", failure_of(error)._replace(error="Its hash is not a job's.", traceback=""))
            return
        run = self._load(ticket, job, queue)
        attempt = run.attempt
        standing = ticket.start(
            crashes=attempt.crash_rule("any_crash" if run.repeatable else "never"),
            guarded=attempt.guarded,
            tags=attempt.tags,
        )
        if standing != "ok" or not attempt.admit():
            ticket.finish()
            return
        limit = run.policy_timeout or job.timeout or queue.DEFAULT_TIMEOUT
        if limit > 0:
            ticket.deadline.set(limit + self.settings.timeout_grace, limit)
        if self.fork_per_job:  # as in RQ. The C library never frees a value, so a reused process would grow.
            os.environ.update(RQ_WORKER_ID=ticket.worker, RQ_JOB_ID=job.id)
        execution = self._worker.begin_execution(job)
        self._worker.perform_attempt(run, job, queue, *([execution] if self._takes_execution else []))
        if not self.fork_per_job:
            django_connections.close_old()

    def abandon(self, ticket: Ticket, cut_off: CutOff) -> None:
        job, queue = self._restore(ticket)
        worker, failure = self._worker, cut_off.failure
        run = worker._attempt = self._load(ticket, job, queue)
        run.failure, run.attempt.doubt, job.ended_at = failure, failure.key, now()
        job.started_at = job.started_at and job.started_at.replace(tzinfo=UTC)  # RQ 2.0 reads times without their zone
        if cut_off.how != "timeout" or failure.key or run.policy.fail_on_timeout:
            run.forbid_retry()
        worker._stopped_job_id = job.id if cut_off.how == "stop" else None
        with contextlib.suppress(Exception):
            self._call_back(job, cut_off)
        execution = {"execution": worker.begin_execution(job)} if self._takes_execution else {}
        worker.handle_job_failure(job, queue, exc_string=failure.error, **execution)
        run.close()

    def _load(self, ticket: Ticket, job: Any, queue: Any) -> JobAttempt:
        if limit := time_to_load(job, queue):
            ticket.deadline.set(limit + self.settings.timeout_grace, limit)
        run = JobAttempt(self._services, ticket, job, queue, ticket.claim.data)
        ticket.deadline.lift()
        return run

    def _call_back(self, job: Any, cut_off: CutOff) -> None:
        if cut_off.how == "stop":
            if job.stopped_callback:
                job.stopped_callback(job, job.connection)
            return
        error = (JobTimeoutException if cut_off.how == "timeout" else AbandonedJobError)(cut_off.failure.error)
        try:
            if job.failure_callback:
                job.failure_callback(job, job.connection, type(error), error, None)
        finally:
            self._worker.handle_exception(job, type(error), error, None)

    def _restore(self, ticket: Ticket) -> tuple[Any, Any]:
        self._worker.failover.moved()
        # A recovered job can be from a queue that this supervisor does not serve.
        queue = self._queues.get(ticket.queue)
        if queue is None:
            queue = self._application.make_queue(ticket.queue, self._worker.connection)
        job = queue.job_class(ticket.info.id, connection=queue.connection, serializer=queue.serializer)
        job.restore(ticket.claim.data)
        job.redis_server_version = self._version
        self._worker.ticket, self._worker.name = ticket, ticket.worker
        return job, queue
