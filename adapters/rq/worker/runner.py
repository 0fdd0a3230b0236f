"""Running RQ's jobs under a supervisor, through the methods of the application's worker class."""

import contextlib
import importlib
import itertools
import logging
import os
import pickle
import signal
import socket
import zlib
from collections.abc import Callable, Mapping
from typing import Any, cast

import rq
from redis import RedisError
from rq.exceptions import NoSuchJobError
from rq.timeouts import UnixSignalDeathPenalty
from rq.utils import now, parse_timeout, utcformat, utcparse

from watchbill.adapters.rq.application import Application
from watchbill.adapters.rq.attempt.job_attempt import JobAttempt, time_to_load
from watchbill.adapters.rq.attempt.known_jobs import check_policies, known_jobs
from watchbill.adapters.rq.queues.job_names import name_of
from watchbill.adapters.rq.queues.messages import timestamp
from watchbill.adapters.rq.queues.transport import RQTransport
from watchbill.adapters.rq.worker import job_log
from watchbill.adapters.rq.worker.lost_jobs import record_loss
from watchbill.adapters.rq.worker.options import FOR_THE_WORKER, completed, worker_options
from watchbill.adapters.rq.worker.overrides import OBEYED, Overrides
from watchbill.adapters.rq.worker.remote_control import RemoteControl
from watchbill.adapters.rq.worker.serializers import check_serializers_once
from watchbill.adapters.rq.worker.supervised import supervised_class
from watchbill.adapters.workers import django_connections, error_trackers
from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.errors import ConfigError
from watchbill.core.execution.attempt import failure_of
from watchbill.core.execution.retry import crash_rule
from watchbill.core.execution.services import Services
from watchbill.core.execution.soft_timeout import signal_alarm
from watchbill.core.job import JobInfo, JobRun
from watchbill.core.ledger import Failure
from watchbill.core.process import logs
from watchbill.core.redis.full_redis import ForcingRedis
from watchbill.core.redis.outage import Failover, until_answered
from watchbill.core.supervisor.link import Link
from watchbill.core.supervisor.worker.runner import CutOff, JobCall
from watchbill.core.supervisor.worker.supervised_job import SupervisedJob

log = logging.getLogger("watchbill.worker")

# For RQ's client in the pool and its sidecar.
CONNECTION_TIMEOUT = 60


class RQRunner:
    max_memory_mb: float | None = None
    can_start_ahead = False

    def __init__(self, application: Application, supervisor: str, settings: SupervisorSettings) -> None:
        self._application, self._where = application, f"[supervisors.{supervisor}]"
        self.settings = completed(supervisor, settings, application.worker_class)
        self._options = worker_options(supervisor, settings.worker_args)
        self.fork_per_job = not self.settings.reuse_processes
        self.max_jobs: int | None = self._options.get("max_jobs")
        self.declarations: Mapping[str, Any] = {}
        self._worker: Any = None
        self._forked_for: tuple[Any, Any] | None = None
        self._reached = False  # whether the current job has got as far as our own methods

    def prepare(self, services: Services) -> None:
        if self._worker is None:
            self._services = services
            check_policies(services)
            job_log.set_up(self._options)
            self._worker = self._make_worker(cast(RQTransport, services.ledger.transport))
        self._version = self._worker.get_redis_server_version()
        for queue in self._queues.values():
            queue.redis_server_version = self._version
        self._worker.connection.connection_pool.disconnect()
        django_connections.close_all()
        self._warm_up()

    def _make_worker(self, transport: RQTransport) -> Any:
        application, redis = self._application, transport.endpoint.connect(CONNECTION_TIMEOUT)
        self._queues = {name: application.make_queue(name, redis) for name in self.settings.queues}
        overrides = Overrides(application.worker_class, self._queues.values())
        self.can_start_ahead = overrides.none_of(OBEYED) and not self.fork_per_job
        overrides.refuse_what_is_not_called(self._where)
        first = next(iter(self._queues.values()))
        options = {"default_result_ttl": application.default_result_ttl} if application.default_result_ttl else {}
        options |= {key: self._options[flag] for flag, key in FOR_THE_WORKER.items() if flag in self._options}
        shared = (cls for cls in type(first).__mro__ if all(isinstance(each, cls) for each in self._queues.values()))
        try:
            worker = supervised_class(application.worker_class)(
                list(self._queues.values()),
                connection=redis,
                exception_handlers=application.exception_handlers or None,
                job_class=first.job_class,
                queue_class=next(shared, rq.Queue),
                serializer=first.serializer,
                log_job_description=False,  # a description holds the job's arguments
                prepare_for_work=False,
                **options,
            )
        except TypeError as error:
            raise ConfigError(f"{self._where}: cannot make a {application.worker_class.__name__}: {error}") from None
        redis.connection_pool.connection_kwargs["socket_timeout"] = CONNECTION_TIMEOUT  # RQ has raised it
        worker.overrides, worker.keys, worker.admit = overrides, transport.keys, self._admit
        worker.failover, worker.forcing = Failover(redis), ForcingRedis(redis, self._services.ledger.prefix)
        worker.hostname, worker.log_result_lifespan = socket.gethostname(), False
        return worker

    def _warm_up(self) -> None:
        """Do once what each forked job would otherwise do for itself: late imports, and caches that start empty."""
        importlib.import_module("rq.results")
        utcparse(utcformat(now()))
        parse_timeout("1")
        pickle.dumps(JobRun("", "", "", "", "done", 1, 0))
        for name, level in itertools.product(("rq.worker", "rq.job", "rq.queue"), (logging.DEBUG, logging.INFO)):
            logging.getLogger(name).isEnabledFor(level)
        check_serializers_once(queue.serializer for queue in self._queues.values())
        logs.formatter(json=False).format(logging.makeLogRecord({}))
        with signal_alarm(CONNECTION_TIMEOUT, TimeoutError):
            pass
        for script in ("start", "finish"):
            self._services.ledger.script(script)
        for name, func in known_jobs(self._services.project.config, self._services.connection, imports=False).items():
            self._services.policies.resolve(name, func)

    def rate_limit(self, job: str) -> float | None:
        """RQ applies its own limits before a job reaches the queue."""
        return None

    def apply(self, note: object) -> None:
        """RQ has no remote settings."""

    def notify(self, event: str) -> None:
        """RQ has no hooks for these."""

    def boot(self, index: int, name: str) -> None:
        worker = self._worker
        worker.pid, worker.name = os.getpid(), name
        worker.birth_date = worker.last_heartbeat = now()
        # Jobs get this client as `job.connection`, and may block on it for as long as under RQ.
        worker.connection.connection_pool.connection_kwargs["socket_timeout"] = worker.connection_timeout
        with contextlib.suppress(RedisError):  # an outage must not look like a worker that cannot start
            worker.bootstrap(None, rq.defaults.DEFAULT_LOGGING_DATE_FORMAT, rq.defaults.DEFAULT_LOGGING_FORMAT)

    def shutdown(self) -> None:
        with contextlib.suppress(RedisError):
            self._worker.teardown()
        django_connections.close_all()
        error_trackers.flush()

    def close(self) -> None:
        error_trackers.flush()

    def serve_remote_control(self, link: Link) -> None:
        RemoteControl(self._worker, self._services.ledger, link).serve()

    def around_fork(self, handle: SupervisedJob, fork: Callable[[], None]) -> bool:
        if self._worker.overrides.plain_loading:
            fork()
            return True

        def fork_for(job: Any, queue: Any) -> None:
            self._forked_for, self._reached = (job, queue), True
            fork()

        self._forked_for, self._worker.fork = None, fork_for
        self._call("execute_job", handle)
        return self._forked_for is not None

    def run(self, handle: SupervisedJob) -> None:
        self._call("main_work_horse" if self.fork_per_job else "execute_job", handle)
        if not self.fork_per_job:
            django_connections.close_old()

    def read_call(self, queue: str, item: bytes, data: dict[bytes, bytes]) -> JobCall:
        source = self._queues[queue]
        job = source.job_class(item.decode(), connection=source.connection, serializer=source.serializer)
        if self._worker.overrides.plain_loading and data[b"data"].startswith(b"x"):  # as zlib's output does
            job.data = zlib.decompress(data[b"data"])  # the rest of `restore` takes five times as long
        else:
            job.restore(data)
        return JobInfo(job.id, name_of(job), timestamp(data.get(b"enqueued_at"))), job.func, job.args, job.kwargs

    def record_loss(self, handle: SupervisedJob, cut_off: CutOff) -> None:
        run = self._load(handle, *self._restore(handle))
        record_loss(self._worker, run, cut_off, started=bool(handle.at))

    def _call(self, method: str, handle: SupervisedJob) -> None:
        """Hand the job to one of the worker's methods, and see that its claim is ended."""
        worker, info = self._worker, handle.info
        worker.handle, self._reached = handle, False
        try:
            job, queue = self._forked_for or self._restore(handle)
        except Exception as error:
            if isinstance(error, NoSuchJobError) and b"data" in handle.claim.data:
                log.warning("%s %s is not run: its class says that there is no such job", info.name, info.id)
                handle.end("dropped")
            else:
                log.error("Cannot read job %s (%s); it goes to the failed list", info.id, type(error).__name__)
                handle.end("failed", failure_of(error)._replace(error="Its hash is not a job's.", traceback=""))
            return
        if self.fork_per_job:  # as in RQ. The C library never frees a value, so a reused process would grow.
            os.environ["RQ_WORKER_ID"], os.environ["RQ_JOB_ID"] = handle.worker, job.id
        getattr(worker, method)(job, queue)
        if not self._reached:
            self._end_unrun(handle, job, f"{type(worker).__name__}.{method}")
        if worker._stop_requested and not worker._is_horse:
            os.kill(os.getpid(), signal.SIGTERM)

    def _end_unrun(self, handle: SupervisedJob, job: Any, method: str) -> None:
        redis = self._worker.connection
        if until_answered(
            lambda: redis.hget(job.key, "status") != b"queued" or redis.lpos(handle.claim.list, job.id) is not None
        ):
            handle.end("dropped")  # the class has seen to it
        else:
            handle.end("failed", Failure("error", "NotRun", f"{method} returned without running the job."))

    def _admit(self, job: Any, queue: Any) -> JobAttempt | None:
        handle, self._reached = self._worker.handle, True
        run = self._load(handle, job, queue)
        attempt = run.attempt
        ownership = handle.start(
            crashes=crash_rule(run.policy, run.rules), guarded=run.policy.guarded, tags=attempt.tags
        )
        if ownership == "missing":
            log.warning("%s %s is not run: it was cancelled or has expired", handle.info.name, job.id)
        if ownership != "ok" or not attempt.admit():
            handle.finish()
            return None
        run.replaces_alarm = self._worker.death_penalty_class is UnixSignalDeathPenalty
        if limit := run.time_limit:
            handle.deadline.set(limit + self.settings.timeout_grace, limit)
        return run

    def _load(self, handle: SupervisedJob, job: Any, queue: Any) -> JobAttempt:
        if limit := time_to_load(job, queue):
            handle.deadline.set(limit + self.settings.timeout_grace, limit)
        run = JobAttempt(self._services, handle, job, queue, handle.claim.data)
        handle.deadline.lift()
        return run

    def _restore(self, handle: SupervisedJob) -> tuple[Any, Any]:
        worker = self._worker
        worker.handle = handle
        worker.failover.moved()
        # A recovered job can be from a queue that this supervisor does not serve.
        queue = self._queues.get(handle.queue)
        if queue is None:
            queue = self._application.make_queue(handle.queue, worker.connection)
        parts = {"connection": queue.connection, "serializer": queue.serializer}
        if "Queue.from_queue_key" in worker.overrides:
            queue = queue.from_queue_key(queue.key, job_class=queue.job_class, **parts)
        if worker.overrides.none_of(("Job.fetch", "Job.refresh")):
            job = queue.job_class(handle.info.id, **parts)
            job.restore(handle.claim.data)
        else:
            job = handle.until_answered(lambda: queue.job_class.fetch(handle.info.id, **parts))
        job.redis_server_version = self._version
        return job, queue
