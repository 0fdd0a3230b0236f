"""Running Celery's tasks under a supervisor, through Celery's own strategy, Request and tracer."""

import contextlib
import logging
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import billiard
from celery import signals
from celery._state import _set_task_join_will_block
from celery.exceptions import (
    InvalidTaskError,
    NotRegistered,
    SoftTimeLimitExceeded,
    TaskRevokedError,
    TimeLimitExceeded,
)
from celery.utils.objects import Bunch
from celery.utils.time import rate
from celery.worker import state
from celery.worker.consumer import Events
from kombu.exceptions import ContentDisallowed

from watchbill.adapters.celery import load_tasks as load_tasks
from watchbill.adapters.celery.attempt import revoking
from watchbill.adapters.celery.attempt.stamps import stamp_messages
from watchbill.adapters.celery.attempt.task_run import TaskRun, current_job
from watchbill.adapters.celery.attempt.wrapping import wrap
from watchbill.adapters.celery.event_settings import RECORDED_BY
from watchbill.adapters.celery.transports.amqp.address import discard
from watchbill.adapters.celery.transports.amqp.declaring import declare
from watchbill.adapters.celery.transports.amqp.transport import AmqpTransport
from watchbill.adapters.celery.worker import follow_ups
from watchbill.adapters.celery.worker.inline import Delivery, Inline
from watchbill.adapters.celery.worker.lifecycle import Lifecycle
from watchbill.adapters.celery.worker.lost_jobs import record_loss
from watchbill.adapters.celery.worker.node import build_node
from watchbill.adapters.celery.worker.remote_control import Control, Switches
from watchbill.adapters.celery.worker.settings import (
    check_application,
    check_tasks,
    completed,
    served_queues,
    with_pool,
)
from watchbill.adapters.celery.worker.time_limits import gevent_hard_limit, gevent_soft_limit, time_limits
from watchbill.adapters.workers import django_connections, error_trackers
from watchbill.adapters.workers.setup import report_problems
from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.errors import ConfigError
from watchbill.core.execution.attempt import failure_of
from watchbill.core.execution.retry import crash_rule
from watchbill.core.execution.services import Services
from watchbill.core.job import JobInfo
from watchbill.core.ledger import Failure, Holds, Terms
from watchbill.core.supervisor.link import Link
from watchbill.core.supervisor.worker.runner import CutOff, Event, JobCall
from watchbill.core.supervisor.worker.supervised_job import SupervisedJob

log = logging.getLogger("watchbill.worker")


# No job waits long for RabbitMQ because of an event, even while it is away or blocks publishers.
_FOR_EVENTS: dict[str, Any] = {
    "connect_timeout": 1,
    "transport_options": {"max_retries": 0, "confirm_publish": False, "read_timeout": 1, "write_timeout": 1},
}


def _raise_soft_limit(*_: Any) -> None:
    """`revoke(terminate=True, signal="SIGUSR1")` asks for this."""
    if current_job.get():
        raise SoftTimeLimitExceeded


def _soft_limit_passed(request: Any, limit: float | None) -> BaseException:
    try:
        request.on_timeout(True, limit)
    except Exception:
        log.exception("%s.on_timeout failed", type(request).__name__)
    return SoftTimeLimitExceeded()  # type: ignore[no-any-return]


class CeleryRunner:
    fork_per_job, can_start_ahead = False, True

    def __init__(self, app: Any, supervisor: str, settings: SupervisorSettings) -> None:
        if settings.pool == "gevent" and "gevent" not in sys.modules:
            raise ConfigError(f'[supervisors.{supervisor}] pool = "gevent" needs the package gevent.')
        self._app, self._supervisor, self._table = app, supervisor, with_pool(app, supervisor, settings)
        self._prefork = self._table.pool == "prefork"
        check_application(app, supervisor)
        load_tasks.register(app)
        stamp_messages()
        follow_ups.install()
        self._node = build_node(app, supervisor, self._table)
        self._lifecycle = Lifecycle(self._node)
        self._lifecycle.set_up()
        check_tasks(app, supervisor)
        self.settings = completed(self._node, supervisor, self._table)
        self._inline = Inline(self._node)
        self.declarations: Mapping[str, Any] = {}
        self._events_opened_at = 0.0
        self._events = bool(self._node.task_events)
        self.max_jobs = self._node.max_tasks_per_child if self._prefork else None
        self.max_memory_mb = (self._node.max_memory_per_child or 0) / 1024 if self._prefork else None

    def prepare(self, services: Services) -> None:
        self._services, self._holds = services, Holds(services.ledger)
        tasks = {name: task for name, task in self._app.tasks.items() if not name.startswith("celery.")}
        report_problems(services, {name: task.run for name, task in tasks.items()})
        for name, task in tasks.items():
            wrap(task)
            if self.settings.pool == "threads" and services.policies.resolve(name, task.run).timeout:
                log.warning('The timeout of %s cannot work in a supervisor with pool = "threads"', name)
        # A result that meets an outage waits for the backend, as the rest of a job's completion does.
        self._app.conf.result_backend_always_retry = True
        revoking.record(self._holds, list(state.revoked))  # those of --statedb
        self._declare()
        if self._node.mingles:
            revoking.learn_from_neighbours(self._app, self._node.hostname, self._holds)
        self._lifecycle.redirect_output()
        if self._prefork:
            self._lifecycle.start()
            self.settings = completed(self._node, self._supervisor, self._table)
            self._declare()
        self._node.concurrency = self._node.pool.limit = self.settings.max_processes
        django_connections.close_all()

    def _declare(self) -> None:
        """Those of the queues that are new, since a start-up handler can add one."""
        if isinstance(transport := self._services.ledger.transport, AmqpTransport):
            served = served_queues(self._app)
            if new := {name: queue for name, queue in served.items() if name not in self.declarations}:
                declare(self._node, transport.address, new)
            self.declarations = served

    def rate_limit(self, job: str) -> float | None:
        task = self._app.tasks.get(job)
        return rate(task.rate_limit) if task and task.rate_limit and not self._node.disable_rate_limits else None

    def apply(self, note: object) -> None:
        assert isinstance(note, Switches)
        self._events = note.events
        for step in self._node.consumer.steps:  # for a sidecar that is started again
            if isinstance(step, Events):
                step.groups = None if note.events else ["worker"]
        for name, limits in note.limits.items():
            task = self._app.tasks[name]
            task.rate_limit, task.time_limit, task.soft_time_limit = limits
        state.revoked_stamps.clear()
        state.revoked_stamps.update(note.revoked_stamps)

    def boot(self, index: int, name: str) -> None:
        self._after_fork()
        for process in (billiard.current_process(), multiprocessing.current_process()):
            process.name, vars(process)["index"] = f"ForkPoolWorker-{index + 1}", index
        _set_task_join_will_block(self.settings.pool != "gevent")
        if self._prefork:
            signal.signal(signal.SIGUSR1, _raise_soft_limit)
            self._app.loader.init_worker_process()
            self._lifecycle.open_own_log()
            signals.worker_process_init.send(sender=self._node.hostname)

    def notify(self, event: Event) -> None:
        if event == "forking" and self._prefork:
            signals.worker_before_create_process.send(sender=self._node.pool)
        elif event == "serving" and not self._prefork:
            self._lifecycle.keep_own_time()
            self._lifecycle.start()
            if late := set(served_queues(self._app)) - set(self.settings.queues):
                raise ConfigError(f"{', '.join(sorted(late))} was added too late; name it in the supervisor's queues.")
        elif event == "sorting":
            self._after_fork()
        elif event == "stopping":
            self._lifecycle.announce_stop()

    def shutdown(self) -> None:
        if self._prefork:
            signals.worker_process_shutdown.send(sender=self._node.hostname, pid=os.getpid(), exitcode=0)
        self.close()

    def close(self) -> None:
        self._lifecycle.stop()
        error_trackers.flush()

    def serve_remote_control(self, link: Link) -> None:
        self._after_fork()
        self._lifecycle.leave_to_others()
        Control(self._node, self._inline, link, self._holds, self.settings.queues).serve()

    def around_fork(self, handle: SupervisedJob, fork: Callable[[], None]) -> bool:
        fork()
        return True

    def run(self, handle: SupervisedJob) -> None:
        self._follow_event_switch()
        delivery = self._delivery(handle)
        try:
            handle.info = self._inline.open(handle.claim.item, delivery).describe()
            terms = self._hold_that_the_pool_missed(handle)
            request = None if terms else self._inline.receive(delivery)
        except Exception as error:
            self._keep_unusable(handle, delivery, error)
            return
        if terms:
            handle.hold(terms)
        elif request is not None:
            try:
                self._execute(handle, delivery, request)
            finally:
                if request.id in state.requests:
                    state.task_ready(request)
                delivery.message = None  # they refer to each other, and would wait for the garbage collector
        elif delivery.requeue:
            handle.put_back()
        elif delivery.acknowledged:
            handle.end("dropped")
        else:
            why = f"The Strategy of {handle.info.name} did not hand it to the pool. It may need `celery worker`."
            log.error("%s", why)
            handle.end("failed", Failure("error", "CustomStrategy", why))

    def read_call(self, queue: str, item: bytes, data: dict[bytes, bytes]) -> JobCall:
        delivery = self._inline.open(item)
        body = delivery.message.payload
        args, kwargs = (body.get("args") or (), body.get("kwargs") or {}) if isinstance(body, dict) else body[:2]
        return delivery.describe(), delivery.task.run, args, kwargs

    def record_loss(self, handle: SupervisedJob, cut_off: CutOff) -> None:
        if cut_off.how == "stop" and not cut_off.failure.key:
            handle.end("dropped")  # the sidecar has announced its revocation
            return
        self._follow_event_switch()
        delivery = self._inline.open(handle.claim.item, self._delivery(handle))
        handle.info = delivery.describe()
        request = self._inline.request(delivery)
        job = TaskRun(self._services, handle, request.task, request.request_dict, request.args, request.kwargs)
        handle.ending = True
        with follow_ups.following(handle):
            record_loss(handle, cut_off, delivery, request, job)

    def _delivery(self, handle: SupervisedJob) -> Delivery:
        return Delivery(on_discard=lambda: follow_ups.dead_letter(handle, self.declarations.get(handle.queue)))

    def _hold_that_the_pool_missed(self, handle: SupervisedJob) -> Terms | None:
        """The pool goes by what it can read without decoding."""
        claim, info = handle.claim, handle.info
        if claim.held_for in ("countdown", "backoff"):
            return None  # it is due, or was let out early to be dropped as revoked
        if info.due and info.due > claim.at:
            return Terms.until_due(info)
        if claim.info.name != info.name and self.rate_limit(info.name):
            return Terms(info.id, info.name, "countdown", due=claim.at)  # the hold tells the pool its name
        return None

    def _execute(self, handle: SupervisedJob, delivery: Delivery, request: Any) -> None:
        wrap(request.task)
        job = TaskRun(self._services, handle, request.task, request.request_dict, request.args, request.kwargs)
        attempt = job.attempt
        if request.stamped_headers and handle.until_answered(
            lambda: revoking.has_revoked_stamp(self._holds, request.stamps)
        ):
            ownership = "revoked"
        else:
            ownership = handle.start(
                crashes=crash_rule(job.policy, job.rules), guarded=job.policy.guarded, tags=attempt.tags
            )
        if ownership == "revoked":
            state.revoked.add(request.id)
            request.revoked()
            state.revoked.discard(request.id)
            handle.end("dropped")
        if ownership != "ok" or not attempt.admit():
            return
        job.soft_limit, hard, named = time_limits(request, job.policy, self._node, self.settings.timeout_grace)
        if self.settings.pool == "gevent" and job.policy.timeout and named == job.soft_limit:
            job.alarm = gevent_soft_limit
        elif self.settings.pool == "gevent":  # Celery's own pool ignores soft limits
            job.soft_limit, job.alarm, job.soft_error = hard, gevent_hard_limit, partial(TimeLimitExceeded, hard)
        elif self._prefork:
            job.soft_error = partial(_soft_limit_passed, request, job.soft_limit)
            if hard:
                handle.deadline.set(hard, named)
        mark = current_job.set(job)
        try:
            with follow_ups.following(handle):
                request.execute_using_pool(self._inline)
        except TaskRevokedError:
            attempt.close("dropped")
        else:
            if delivery.requeue:
                attempt.close("retried", requeue=handle.put_back)
            else:
                attempt.close(*job.outcome(delivery.error))
        finally:
            current_job.reset(mark)

    def _keep_unusable(self, handle: SupervisedJob, delivery: Delivery, error: Exception) -> None:
        """Celery would drop it. From the failed list, it can be retried once a release that understands it is out."""
        if isinstance(error, NotRegistered):
            with contextlib.suppress(Exception):  # its body need not be one that this release can decode
                handle.info = delivery.describe()
            handle.ending = True
            with follow_ups.following(handle):
                self._announce_unknown(handle.info, delivery.message, error)
        elif isinstance(error, InvalidTaskError | ContentDisallowed):
            signals.task_rejected.send(sender=self._inline, message=delivery.message, exc=error)
        info = handle.info
        log.error("Cannot run %s %s (%s); it goes to the failed list", info.name, info.id, type(error).__name__)
        delivery.on_discard()
        handle.end("failed", failure_of(error))

    def _announce_unknown(self, info: JobInfo, message: Any, error: Exception) -> None:
        reply = {name: message.properties.get(name) for name in ("correlation_id", "reply_to")}
        request = Bunch(name=info.name, root_id=message.headers.get("root_id"), chord=None, errbacks=None, **reply)
        try:
            self._app.backend.mark_as_failure(info.id, error, request=request)
            if events := self._inline.event_dispatcher:
                events.send("task-failed", uuid=info.id, exception=f"NotRegistered({info.name!r})")
        except Exception as trouble:
            log.warning("Cannot tell the caller of %s %s that it is unknown (%r)", info.name, info.id, trouble)
        signals.task_unknown.send(sender=self._inline, message=message, exc=error, name=info.name, id=info.id)

    def _follow_event_switch(self) -> None:
        old = self._inline.event_dispatcher
        # A dispatcher whose AMQP connection has broken keeps each event from then on, and never connects again.
        broken = old and self.declarations and old._outbound_buffer and time.monotonic() > self._events_opened_at + 1
        if broken or self._events != (old is not None):
            if broken:
                discard(old.connection)
            options = _FOR_EVENTS if self.declarations else {}
            connection, hostname = self._app.connection_for_write(**options), self._node.hostname
            self._inline.event_dispatcher = self._app.events.Dispatcher(connection, hostname) if self._events else None
            self._events_opened_at = time.monotonic()
            if self._inline.event_dispatcher:
                self._inline.event_dispatcher.headers[RECORDED_BY] = "run"
            self._inline.forget_strategies()

    def _after_fork(self) -> None:
        if self.settings.pool == "gevent":
            import gevent

            gevent.reinit()
