"""Worker classes for the user's own `rq worker -w`: metrics, policies, holds and failed jobs."""

import contextlib
import math
import time
import uuid
from functools import partial
from typing import Any

import rq
from redis import RedisError, ResponseError
from redis.exceptions import ReadOnlyError
from rq import defaults

from watchbill.adapters.rq.attempt.hooks import Managed
from watchbill.adapters.rq.attempt.job_attempt import FIELDS, JobAttempt
from watchbill.adapters.rq.attempt.known_jobs import check_policies
from watchbill.adapters.rq.queues.address import endpoint_of
from watchbill.adapters.rq.queues.fields import DESCRIBING
from watchbill.adapters.rq.queues.keys import changed_keys
from watchbill.adapters.rq.queues.transport import RQTransport
from watchbill.adapters.rq.worker.overrides import Overrides
from watchbill.adapters.rq.worker.scheduler import Scheduler
from watchbill.adapters.workers.setup import own_services
from watchbill.core.errors import WatchbillError
from watchbill.core.execution.hold_releaser import HoldReleaser
from watchbill.core.execution.job_handle import OwnWorkerJob
from watchbill.core.execution.key_renewal import key_renewal, renew_keys
from watchbill.core.execution.services import Services
from watchbill.core.ledger import Failure

_POLICY_TIMEOUT = "watchbill_timeout"  # a field of the job's hash, by which its work horse tells the worker


class Own(Managed):
    connection: Any
    key: str
    queues: list[Any]
    _services: Services | None = None
    _token: str | None = None
    _stop_requested: bool

    @property
    def services(self) -> Services:
        if self._services is None:
            prefix = getattr(defaults, "RQ_KEY_PREFIX", "rq")
            keys = changed_keys(self.queues[0], type(self)) if self.queues else {}
            self._services = own_services(RQTransport(endpoint_of(self.connection), prefix, (), keys).connection())
        return self._services

    def work(self, *args: Any, **kwargs: Any) -> Any:
        try:
            services = self.services
            check_policies(services)
            renew_keys(services, [self.key])  # it raises if the config does not say where the store is
        except WatchbillError as error:
            raise SystemExit(f"watchbill: {error}") from None
        # Each run is its own owner, so that whatever a lost work horse held lapses although this worker lives on.
        loops = [key_renewal(services, lambda: [self._token or self.key]).start(), *HoldReleaser(services).start()]
        # Our backoff is in RQ's scheduled registry, so it must not depend on --with-scheduler.
        if not (kwargs.get("with_scheduler") or kwargs.get("burst") or any(args[:1])):
            loops.append(Scheduler(services.ledger, self.queues, Overrides(type(self), self.queues)).start())
        try:
            return self.stock("work")(*args, **kwargs)
        finally:
            for loop in loops:
                loop.stop()

    def dequeue_job_and_maintain_ttl(self, timeout: int | None, *args: Any, **kwargs: Any) -> Any:
        dequeue = partial(self._on_the_primary, "dequeue_job_and_maintain_ttl", timeout, *args, **kwargs)
        found = dequeue()
        if found is None and timeout is None:  # a burst would end here, and leave held jobs with nobody to release them
            with contextlib.suppress(RedisError):
                HoldReleaser(self.services).release_now()
            return dequeue()
        return found

    def check_for_suspension(self, *args: Any, **kwargs: Any) -> Any:
        return self._on_the_primary("check_for_suspension", *args, **kwargs)

    def run_maintenance_tasks(self) -> Any:
        return self._on_the_primary("run_maintenance_tasks")

    def prepare_execution(self, *args: Any, **kwargs: Any) -> Any:
        return self._on_the_primary("prepare_execution", *args, **kwargs)

    def heartbeat(self, *args: Any, **kwargs: Any) -> Any:
        return self._on_the_primary("heartbeat", *args, **kwargs)

    def set_state(self, *args: Any, **kwargs: Any) -> Any:
        return self._on_the_primary("set_state", *args, **kwargs)

    def handle_execution_ended(self, *args: Any, **kwargs: Any) -> Any:
        return self._on_the_primary("handle_execution_ended", *args, **kwargs)

    def _on_the_primary(self, method: str, *args: Any, **kwargs: Any) -> Any:
        """After a failover by name the user's client stays with the old primary, and RQ would exit at its refusal."""
        while True:
            try:
                return self.stock(method)(*args, **kwargs)
            except ResponseError as error:
                if self._stop_requested or not (isinstance(error, ReadOnlyError) or "UNBLOCKED" in str(error)):
                    raise
            self.connection.connection_pool.disconnect(inuse_connections=False)
            time.sleep(0.5)

    def register_birth(self) -> None:
        self.stock("register_birth")()
        self.connection.hset(self.key, "watchbill", 1)  # so that `doctor` can tell it from a stock worker

    def execute_job(self, job: Any, queue: Any) -> Any:
        if job.get_status(refresh=False) == "canceled":  # while it was held, where RQ could not remove it
            return self.connection.lrem(queue.intermediate_queue_key, 1, job.id)
        self._token = uuid.uuid4().hex  # before the fork, so that we can clear up after a work horse that dies
        try:
            return self.stock("execute_job")(job, queue)
        finally:
            self._token = None

    def perform_job(self, job: Any, queue: Any, *args: Any, **kwargs: Any) -> bool:
        stock = partial(self.stock("perform_job"), job, queue, *args, **kwargs)
        if self._attempt:  # `watchbill run` was given this class
            return bool(stock())
        attempt = self._begin(job, queue, load=True)
        if not attempt.attempt.admit():
            with self.connection.pipeline() as pipeline:
                self.stock("cleanup_execution")(job, pipeline, *args, **kwargs)
                pipeline.lrem(queue.intermediate_queue_key, 1, job.id).execute()
            return True
        if (seconds := attempt.policy_timeout) and job.timeout != math.ceil(seconds):
            job.timeout = math.ceil(seconds)
            self.connection.hset(job.key, mapping={"timeout": job.timeout, _POLICY_TIMEOUT: job.timeout})
        with self.attempting(attempt, job.perform):
            succeeded = bool(stock())
        attempt.close()
        return succeeded

    def maintain_heartbeats(self, job: Any, *args: Any, **kwargs: Any) -> None:
        # The work horse may have found a longer timeout in the job's policy, and we must not kill it before that.
        with contextlib.suppress(RedisError, TypeError, ValueError):
            job.timeout = int(self.connection.hget(job.key, _POLICY_TIMEOUT))
        self._on_the_primary("maintain_heartbeats", job, *args, **kwargs)

    def handle_job_failure(self, job: Any, queue: Any, *args: Any, **kwargs: Any) -> None:
        if self._attempt or not self._token:
            super().handle_job_failure(job, queue, *args, **kwargs)
            return
        # The work horse is gone. RQ's own Retry still applies, unless the job's effect is in doubt.
        attempt = self._attempt = self._begin(job, queue, load=False)
        stopped = self._stopped_job_id == job.id
        attempt.failure = (
            Failure("error", "Stopped", "A user stopped it.")
            if stopped
            else Failure("crashed", "WorkerLost", kwargs.get("exc_string", ""))
        )
        with contextlib.suppress(RedisError):
            attempt.attempt.doubt = self.services.guards.settle_lost(self._token)
        attempt.ended(attempt.attempt.end)  # no ledger has rerun it, so a crash counts as an error
        try:
            super().handle_job_failure(job, queue, *args, **kwargs)
        finally:
            self._attempt = None
        attempt.close()

    def _begin(self, job: Any, queue: Any, *, load: bool) -> JobAttempt:
        services = self.services
        names = (*FIELDS, *DESCRIBING)
        fields = {
            name: value for name, value in zip(names, self.connection.hmget(job.key, names), strict=True) if value
        }
        info = services.ledger.messages.describe(job.id.encode(), fields)
        token = self._token or uuid.uuid4().hex
        handle = OwnWorkerJob(services, token, token, queue.name, queue.key, job.id.encode, info)
        handle.comes_back = bool(job.retries_left)
        return JobAttempt(services, handle, job, queue, fields, load=load)


class Worker(Own, rq.Worker):
    """RQ's forking worker."""


class SimpleWorker(Own, rq.SimpleWorker):
    """RQ's worker without a fork for each job."""
