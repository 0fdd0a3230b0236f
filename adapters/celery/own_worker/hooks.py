"""Metrics, policies and failed jobs on a stock Celery worker, through its signals."""

import contextlib
import os
import uuid
from bisect import bisect
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

import psutil
from celery import signals
from celery.exceptions import Ignore, Reject, SoftTimeLimitExceeded, TimeLimitExceeded, WorkerLostError
from celery.worker import state
from kombu.utils.json import dumps
from redis import RedisError

from watchbill.adapters.celery import load_tasks as load_tasks
from watchbill.adapters.celery.application import amqp_transport_of, transport_of
from watchbill.adapters.celery.attempt.revoking import has_revoked_stamp, remember_revocations
from watchbill.adapters.celery.attempt.task_run import TaskRun, current_job
from watchbill.adapters.celery.attempt.wrapping import wrap
from watchbill.adapters.celery.event_settings import RECORDED_BY
from watchbill.adapters.celery.groups import with_group
from watchbill.adapters.celery.messages import as_shown, call_in, enqueued_at
from watchbill.adapters.celery.transports.amqp.address import uses_amqp
from watchbill.adapters.celery.transports.amqp.envelope import envelope_of
from watchbill.adapters.celery.transports.amqp.transport import AmqpTransport
from watchbill.adapters.celery.transports.redis.transport import CeleryTransport
from watchbill.adapters.workers.setup import own_services, report_problems
from watchbill.core.config import find_config, load_config
from watchbill.core.execution.attempt_end import end_attempt
from watchbill.core.execution.hold_releaser import HoldReleaser
from watchbill.core.execution.job_handle import OwnWorkerJob
from watchbill.core.execution.key_renewal import key_renewal, renew_keys
from watchbill.core.job import JobInfo, JobRun, SlowCalls, clean_name
from watchbill.core.ledger import Failure, Holds

# The request's properties reach the pool's processes and, unlike its headers, are not copied to retries.
_ENVELOPE = "watchbill_envelope"
_INFO = "watchbill_info"
_QUEUE = "watchbill_queue"
_TOKEN = "watchbill_token"
_WAS_HELD = "watchbill_held"

WORKER_ID = "watchbill_worker_id"
TIMEOUT_GRACE = 3


def _transport_of(app: Any) -> CeleryTransport | AmqpTransport:
    if not uses_amqp(app):
        return transport_of(app)
    return amqp_transport_of(app, load_config(alerts=False) if find_config() else None)


def _amqp_envelope(message: Any) -> dict[str, Any]:
    envelope = envelope_of(message.body, message.properties, message.delivery_info)
    envelope["headers"].pop("compression", None)  # kombu has decompressed the body
    return envelope


def _mark_events(consumer: Any) -> None:
    if dispatcher := getattr(consumer, "event_dispatcher", None):
        dispatcher.headers[RECORDED_BY] = "own"


class _Job(OwnWorkerJob):
    terminated = False  # by a revocation, which the main process records

    def record(self, run: JobRun, slow_calls: SlowCalls = ()) -> None:
        if not self.terminated:
            super().record(run, slow_calls)


class OwnHooks:
    def __init__(self, app: Any, id: str | None = None) -> None:
        self._app = app
        self._transport = _transport_of(app)
        self._services = own_services(self._transport.connection())
        self._id, self._main = id or uuid.uuid4().hex[:16], os.getpid()
        self._announced: int | None = None
        self._requests: WeakSet[Any] = WeakSet()
        self._renewal = key_renewal(self._services, lambda: [self._owner(pid) for pid in self._pids()])

    def connect(self, *, forks: bool) -> None:
        tasks = {name: task for name, task in self._app.tasks.items() if not name.startswith("celery.")}
        report_problems(self._services, {name: task.run for name, task in tasks.items()})
        self.wrap_tasks()
        if not forks:
            # The settings are all that a process started afresh gets from this one.
            conf = self._app.conf
            conf.update(
                {WORKER_ID: self._id, "include": (*conf.include, "watchbill.adapters.celery.own_worker.spawned")}
            )
        remember_revocations(Holds(self._services.ledger))
        signals.task_received.connect(self._received, weak=False)
        signals.task_failure.connect(self._lost, weak=False)
        signals.task_revoked.connect(self._revoked, weak=False)
        signals.worker_ready.connect(self._start, weak=False)
        signals.worker_shutdown.connect(lambda **_: self._renewal.stop(), weak=False)

    def wrap_tasks(self) -> None:
        load_tasks.register(self._app)
        for task in self._app.tasks.values():
            wrap(task, self._run)

    def _start(self, sender: Any, **_: Any) -> None:
        _mark_events(sender)
        HoldReleaser(self._services).start()
        # From the main process, so that a job which holds the GIL keeps its key, and one that is killed does not.
        self._renewal.start()

    def _pids(self) -> list[int]:
        return [self._main, *(child.pid for child in psutil.Process(self._main).children())]

    def _owner(self, pid: int) -> str:
        return f"{self._id}-{pid}"

    def _received(self, sender: Any, request: Any, **_: Any) -> None:
        _mark_events(sender)  # each reconnection brings a new dispatcher
        self._requests.add(request)
        due, retries = request.eta and request.eta.timestamp(), int(request.request_dict.get("retries") or 0)
        message, headers = request.message, request.message.headers
        info = JobInfo(clean_name(request.id), request.task.name, enqueued_at(headers), due, retries, call_in(headers))
        info = with_group(info, request.request_dict, request.message.payload)
        ours: dict[str, Any] = {_INFO: tuple(info), _TOKEN: uuid.uuid4().hex}
        if isinstance(self._transport, AmqpTransport):
            # Exchanges can route in any way, so only the consumer says which queue it came from.
            queues = {tag: queue for queue, tag in sender.task_consumer._active_tags.items()}
            ours |= {_ENVELOPE: _amqp_envelope(message), _QUEUE: queues.get(message.delivery_info["consumer_tag"])}
        else:
            ours[_ENVELOPE] = message._raw
        request.request_dict["properties"] = {**request.message.properties, **ours}
        if timeout := self._services.policies.resolve(request.task.name, request.task.run).timeout:
            # We raise in the job when it is due. The pool kills one that does not listen.
            request.time_limits = (timeout + TIMEOUT_GRACE,) * 2

    def _handle(self, ours: dict[str, Any]) -> _Job:
        envelope, token = ours[_ENVELOPE], ours[_TOKEN]
        properties, info = envelope["properties"], JobInfo(*ours[_INFO])
        queue = ours.get(_QUEUE) or self._queue(properties["delivery_info"])
        steps = self._transport.priority_steps if isinstance(self._transport, CeleryTransport) else ()
        step = max(0, bisect(steps, min(int(properties.get("priority") or 0), 9)) - 1)

        def item() -> bytes:
            # With a tag of its own, or the ack of this delivery could remove kombu's record of the next.
            fresh = {**properties, _WAS_HELD: handle.held_for or True, "delivery_tag": token}
            return str(dumps({**envelope, "properties": fresh})).encode()

        owner, key = self._owner(os.getpid()), self._transport.lists(queue)[step]
        handle = _Job(self._services, owner, token, queue, key, item, info)
        handle.held_for = held_for if isinstance(held_for := properties.get(_WAS_HELD), str) else ""
        return handle

    def _queue(self, delivery: dict[str, str]) -> str:
        exchange, key = delivery.get("exchange"), delivery.get("routing_key", "")
        if not exchange:
            return key
        served = list(self._app.amqp.queues.consume_from.values())
        bound = [queue for queue in served if queue.exchange and queue.exchange.name == exchange]
        return str(([queue for queue in bound if queue.routing_key == key] or bound or served)[0].name)

    def _run(self, task: Any, body: Callable[[], Any], args: Any, kwargs: Any) -> Any:
        request = task.request
        envelope = (request.properties or {}).get(_ENVELOPE)
        if envelope is None:  # a custom strategy has delivered it; the decorators then guard by themselves
            return body()
        handle = self._handle(request.properties)
        handle.comes_back = bool(task.acks_late)
        if self._announced != os.getpid():
            self._announced = os.getpid()
            renew_keys(self._services, [handle.owner])
        # AMQP has no room for a property of ours, so there any job may have been held.
        if (self._services.ledger.broker or envelope["properties"].get(_WAS_HELD)) and self._was_revoked(task):
            end_attempt(self._services, handle, "dropped")
            raise Ignore
        job = TaskRun(self._services, handle, task, request, args, kwargs)
        job.soft_limit = job.policy.timeout
        try:
            if not job.attempt.admit():
                raise Ignore
        except SoftTimeLimitExceeded as error:  # it has waited that long for Redis
            job.attempt.close(*job.outcome(error))
            raise
        mark, failed = current_job.set(job), None
        try:
            return job.call(body)
        except BaseException as error:
            failed = error
            raise
        finally:
            current_job.reset(mark)
            requeued = isinstance(failed, Reject) and failed.requeue and task.acks_late
            handle.terminated = isinstance(failed, SystemExit | KeyboardInterrupt) and self._is_revoked(request)
            if handle.terminated and not job.attempt.doubt:  # a key in doubt still needs a person's decision
                job.attempt.close("dropped")
            else:
                job.attempt.close(*(("retried", None) if requeued else job.outcome(failed)))

    def _is_revoked(self, request: Any) -> bool:
        with contextlib.suppress(RedisError):
            holds = Holds(self._services.ledger)
            return holds.is_revoked(request.id) or has_revoked_stamp(holds, request.stamps or {})
        return False

    def _was_revoked(self, task: Any) -> bool:
        with contextlib.suppress(RedisError):
            if Holds(self._services.ledger).is_revoked(task.request.id):
                task.backend.mark_as_revoked(task.request.id, "revoked", request=task.request)
                return True
        return False

    def _revoked(self, sender: Any, request: Any, **_: Any) -> None:
        """In the main process. Celery drops a revoked or expired task before it says that it has received it."""
        fields, services = vars(request), self._services
        info = JobInfo(clean_name(request.id), sender.name, enqueued_at(fields), None, int(request.retries or 0))
        shown = as_shown(request.args, request.kwargs, fields.get("argsrepr"), fields.get("kwargsrepr"))
        queue = (request.properties or {}).get(_QUEUE) or self._queue(request.delivery_info)
        seen = {"arguments": services.arguments(sender.name, shown, sender.run), "sent_at": info.enqueued_at}
        info = with_group(info, fields)
        services.count(JobRun.of(services.connection, queue, info, "dropped", runtime_s=None, wait_s=None, **seen))
        services.recorder.flush()

    def _lost(self, task_id: str, exception: BaseException, **_: Any) -> None:
        """In the main process, which is the only one to see a job whose process was killed."""
        if os.getpid() != self._main or not isinstance(exception, WorkerLostError | TimeLimitExceeded):
            return
        # A retry has the same id, and may be here already.
        ended = [r for r in self._requests if r.id == task_id and r.time_start and r not in state.active_requests]
        if not ended:
            return
        request = max(ended, key=lambda each: each.time_start)
        self._requests.difference_update(ended)
        handle = self._handle(request.request_dict["properties"])
        timed_out = isinstance(exception, TimeLimitExceeded)
        failure = Failure("timeout" if timed_out else "crashed", type(exception).__name__, str(exception))
        with contextlib.suppress(RedisError):  # its keys and permits then lapse with the lease
            if key := self._services.guards.settle_lost(handle.token):
                failure = failure._replace(reason="in_doubt", key=key)
        end_attempt(self._services, handle, "failed", failure)
