"""Running Celery's tasks under a supervisor, through Celery's own strategy, Request and tracer."""

import contextlib
import logging
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator
from typing import Any

import billiard
from billiard.einfo import ExceptionInfo
from celery import signals
from celery._state import _set_task_join_will_block
from celery.exceptions import NotRegistered, SoftTimeLimitExceeded, TaskRevokedError, WorkerLostError
from celery.utils.time import rate
from celery.worker import state

from watchbill.adapters import django_connections, error_trackers
from watchbill.adapters.celery import sequels
from watchbill.adapters.celery.control import Control, Switches
from watchbill.adapters.celery.inline import Delivery, Inline
from watchbill.adapters.celery.job import TaskRun, current_job
from watchbill.adapters.celery.limits import time_limits
from watchbill.adapters.celery.node import build_node
from watchbill.adapters.celery.routes import way_back
from watchbill.adapters.celery.stamps import stamp_messages
from watchbill.adapters.celery.wrapping import wrap
from watchbill.adapters.load import tasks as load_tasks
from watchbill.adapters.own import report_problems
from watchbill.core.attempt import failure_of
from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.errors import ConfigError
from watchbill.core.ledger import Failure, Holds
from watchbill.core.services import Services
from watchbill.core.supervisor.companion import Link
from watchbill.core.supervisor.runner import CutOff
from watchbill.core.supervisor.ticket import Ticket

log = logging.getLogger("watchbill.worker")


@contextlib.contextmanager
def _green_alarm(seconds: float, error: Callable[[], BaseException]) -> Iterator[None]:
    import gevent

    with gevent.Timeout(seconds, error()):
        yield


def _raise_soft_limit(*_: Any) -> None:
    """`revoke(terminate=True, signal="SIGUSR1")` asks for this."""
    if current_job.get():
        raise SoftTimeLimitExceeded


class CeleryRunner:
    fork_per_job = False

    def __init__(self, app: Any, supervisor: str, settings: SupervisorSettings) -> None:
        if settings.pool == "gevent" and "gevent" not in sys.modules:
            raise ConfigError(f'[supervisors.{supervisor}] pool = "gevent" needs the package gevent.')
        self._app, self.settings = app, settings
        self._prefork = settings.pool == "prefork"
        load_tasks.register(app)
        stamp_messages()
        sequels.install()
        self._node = build_node(app, supervisor, settings)
        self._inline = Inline(app, self._node.hostname)
        self._events = bool(self._node.task_events)
        self.max_jobs = self._node.max_tasks_per_child if self._prefork else None
        self.max_memory_mb = (self._node.max_memory_per_child or 0) / 1024 if self._prefork else None

    def prepare(self, services: Services) -> None:
        self._services = services
        tasks = {name: task for name, task in self._app.tasks.items() if not name.startswith("celery.")}
        report_problems(services, {name: task.run for name, task in tasks.items()})
        for name, task in tasks.items():
            wrap(task)
            if self.settings.pool == "threads" and services.policies.resolve(name, task.run).timeout:
                log.warning('The timeout of %s cannot work in a supervisor with pool = "threads"', name)
        # A result that meets an outage waits for the backend, as the rest of a job's completion does.
        self._app.conf.result_backend_always_retry = True
        django_connections.close_all()

    def rate_limit(self, job: str) -> float | None:
        task = self._app.tasks.get(job)
        return rate(task.rate_limit) if task and task.rate_limit and not self._node.disable_rate_limits else None

    def apply(self, note: object) -> None:
        assert isinstance(note, Switches)
        self._events = note.events
        for name, limits in note.limits.items():
            task = self._app.tasks[name]
            task.rate_limit, task.time_limit, task.soft_time_limit = limits
        state.revoked_stamps.clear()
        state.revoked_stamps.update(note.revoked_stamps)

    def boot(self, index: int) -> None:
        self._after_fork()
        for process in (billiard.current_process(), multiprocessing.current_process()):
            process.name, vars(process)["index"] = f"ForkPoolWorker-{index + 1}", index
        _set_task_join_will_block(self.settings.pool != "gevent")
        if self._prefork:
            signal.signal(signal.SIGUSR1, _raise_soft_limit)
            self._app.loader.init_worker_process()
            signals.worker_process_init.send(sender=self._node.hostname)

    def shutdown(self) -> None:
        if self._prefork:
            signals.worker_process_shutdown.send(sender=self._node.hostname, pid=os.getpid(), exitcode=0)
        error_trackers.flush()

    def close(self) -> None:
        error_trackers.flush()

    def attend(self, link: Link) -> None:
        self._after_fork()
        Control(self._node, self._inline, link, Holds(self._services.ledger), self.settings.queues).serve()

    def run(self, ticket: Ticket) -> None:
        self._follow_event_switch()
        try:
            delivery = self._inline.open(ticket.claim.item)
            request = self._inline.receive(delivery)
        except Exception as error:
            self._keep_unusable(ticket, error)
            return
        if request is None and delivery.acknowledged:
            ticket.end("dropped")
        elif request is None:
            ticket.end("failed", Failure("error", "CustomStrategy", "Its Strategy needs `celery worker`."))
        else:
            try:
                self._execute(ticket, delivery, request)
            finally:
                state.task_ready(request)

    def abandon(self, ticket: Ticket, cut_off: CutOff) -> None:
        failure, tags = cut_off.failure, cut_off.tags
        if cut_off.how == "stop" and not failure.key:
            ticket.end("dropped")  # the companion has announced its revocation
            return
        self._follow_event_switch()
        delivery = self._inline.open(ticket.claim.item)
        task = delivery.task
        # This process has no other job, and Celery must record the loss instead of asking for a redelivery.
        task.acks_late = task.retry_on_worker_lost = False
        request = self._inline.request(delivery)
        if cut_off.how == "timeout":
            job = TaskRun(self._services, ticket, task, request.request_dict, request.args, request.kwargs)
            retries = ticket.info.retries
            if not failure.key and not job.policy.fail_on_timeout and retries + 1 < (job.tries or 1):
                again = task.signature_from_request(
                    request._context,
                    countdown=job.policy.delay(retries),
                    retries=retries + 1,
                    **way_back(self._app, ticket.queue),
                )
                if ticket.confirm(last_run=True):
                    with sequels.following(ticket):
                        again.apply_async()
                ticket.end("retried")
                return
            request.on_timeout(False, cut_off.limit)
        elif cut_off.how == "crash":
            try:
                raise WorkerLostError(failure.error)
            except WorkerLostError:
                request.on_failure(ExceptionInfo())
        ticket.end("failed", failure, tags)

    def _execute(self, ticket: Ticket, delivery: Delivery, request: Any) -> None:
        wrap(request.task)
        job = TaskRun(self._services, ticket, request.task, request.request_dict, request.args, request.kwargs)
        attempt = job.attempt
        standing = ticket.start(
            crashes=attempt.crash_rule("any_crash" if job.repeatable else "never"),
            guarded=attempt.guarded,
            tags=attempt.tags,
        )
        if standing == "revoked":
            state.revoked.add(request.id)
            request.revoked()
            state.revoked.discard(request.id)
            ticket.end("dropped")
        if standing != "ok" or not attempt.admit():
            return
        job.soft_limit, hard, named = time_limits(request, job.policy, self._node, self.settings.timeout_grace)
        if self.settings.pool == "gevent":
            job.soft_limit, job.alarm = job.soft_limit or hard, _green_alarm
        elif hard and self._prefork:
            ticket.deadline.set(hard, named)
        mark = current_job.set(job)
        try:
            with sequels.following(ticket):
                request.execute_using_pool(self._inline)
        except TaskRevokedError:
            attempt.close("dropped")
        else:
            if delivery.requeue:
                attempt.close("retried", requeue=ticket.put_back)
            else:
                attempt.close(*job.outcome(delivery.error))
        finally:
            current_job.reset(mark)

    def _keep_unusable(self, ticket: Ticket, error: Exception) -> None:
        """Celery would drop it. Listed, it can be retried once a release that understands it is out."""
        info = ticket.info
        log.error("Cannot run %s %s (%s); it is listed as failed", info.name, info.id, type(error).__name__)
        if isinstance(error, NotRegistered):
            with contextlib.suppress(Exception):
                self._app.backend.mark_as_failure(info.id, error)
            signals.task_unknown.send(sender=self._inline, message=None, exc=error, name=info.name, id=info.id)
        ticket.end("failed", failure_of(error))

    def _follow_event_switch(self) -> None:
        if self._events != (self._inline.event_dispatcher is not None):
            connection, hostname = self._app.connection_for_write(), self._node.hostname
            self._inline.event_dispatcher = self._app.events.Dispatcher(connection, hostname) if self._events else None
            self._inline.forget_strategies()

    def _after_fork(self) -> None:
        if self.settings.pool == "gevent":
            import gevent

            gevent.reinit()
