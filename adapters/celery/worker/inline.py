"""Stand-ins for Celery's consumer, pool and channel, with which its own strategy and Request run in one process.

This is the only place that leans on how those three are called. tests/frameworks fails when that moves.
"""

import base64
import contextlib
import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from billiard.einfo import ExceptionInfo, ExceptionWithTraceback
from celery.app import trace as tracing
from celery.exceptions import InvalidTaskError, NotRegistered, Reject
from celery.utils.imports import symbol_by_name
from celery.utils.time import maybe_iso8601, maybe_make_aware
from celery.worker.request import create_request_cls
from celery.worker.strategy import hybrid_to_proto2, proto1_to_proto2
from kombu.serialization import prepare_accept_content
from kombu.transport.virtual import Message

from watchbill.adapters.celery.groups import with_group
from watchbill.adapters.celery.messages import call_in, enqueued_at, retries_in
from watchbill.adapters.celery.transports.amqp.envelope import read
from watchbill.core.job import JobInfo, clean_name


@dataclass
class Delivery:
    """One message, and what Celery's code decided about it. It acts as the message's channel."""

    message: Any = None
    task: Any = None
    payload: Any = None  # the decoded body of protocol 1, else None
    requests: list[Any] = field(default_factory=list)
    acknowledged: bool = False
    requeue: bool = False
    on_discard: Callable[[], None] = lambda: None  # it was rejected, and is not to be requeued
    error: BaseException | None = None
    no_ack_consumers = None

    @staticmethod
    def decode_body(body: Any, encoding: str | None) -> Any:
        return base64.b64decode(body) if encoding == "base64" else body

    def basic_ack(self, tag: str, multiple: bool = False) -> None:
        self.ack()

    def basic_reject(self, tag: str, requeue: bool = False) -> None:
        self.reject(None, None, requeue)

    def describe(self) -> JobInfo:
        """As Celery reads the message, in any protocol and serializer. Raises if it cannot."""
        headers, body = self.message.headers, self.message.payload
        fields = {**body, **headers} if isinstance(body, dict) else headers
        due = None
        if fields.get("eta"):
            with contextlib.suppress(AttributeError, TypeError, ValueError, OverflowError):  # its Request refuses it
                due = maybe_make_aware(maybe_iso8601(fields["eta"])).timestamp()
        id, name = clean_name(fields["id"]), clean_name(fields["task"])
        info = JobInfo(id, name, enqueued_at(headers), due, retries_in(fields), call_in(headers))
        return with_group(info, fields, body)

    def ack(self, *_: Any) -> None:
        self.acknowledged = True

    def reject(self, logger: Any, errors: Any, requeue: bool = False) -> None:
        self.requeue = requeue
        if not requeue:
            self.on_discard()


class Inline:
    """Acts as the consumer and as the pool."""

    connection_errors = ()
    disable_rate_limits = True  # the supervisor applies them, as holds
    task_buckets: dict[str, None] = {}  # noqa: RUF012 - never written to
    body_can_be_buffer = False
    _limit_task = _limit_post_eta = None

    def __init__(self, node: Any) -> None:
        self.app, self.hostname, self.controller, self.pool = node.app, node.hostname, node, self
        self.qos = SimpleNamespace(increment_eventually=lambda *_: None)
        # A job with an ETA reaches a worker only once it is due.
        self.timer = SimpleNamespace(call_at=lambda eta, call, args, **_: call(*args))
        self.event_dispatcher: Any = None
        self._accept = prepare_accept_content(node.app.conf.accept_content)
        self._strategies: dict[str, Callable[..., Any]] = {}

    def forget_strategies(self) -> None:
        """They copy the event switch and the time limits when they are built."""
        self._strategies = {}

    def open(self, item: bytes, delivery: Delivery | None = None) -> Delivery:
        """Raises NotRegistered for an unknown task, and anything else for a message that cannot be decoded.

        A `delivery` that is given keeps as much as could be read.
        """
        delivery = delivery or Delivery()
        envelope = read(item) if b'"__type__"' in item else json.loads(item.decode(errors="replace"))
        message = delivery.message = Message(envelope, channel=delivery)
        message.accept = self._accept
        if "task" not in message.headers:
            delivery.payload = message.decode()
        try:
            name = (delivery.payload or message.headers)["task"]
        except (TypeError, KeyError):
            raise InvalidTaskError("The message names no task") from None
        if name not in self.app.tasks:
            raise NotRegistered(name)
        delivery.task = self.app.tasks[name]
        return delivery

    def receive(self, delivery: Delivery) -> Any:
        """Log, signal and announce the task as a worker does. Returns its Request, or None if it has expired."""
        task = delivery.task
        if task.name not in self._strategies:
            # Looked up now, since Sentry replaces it, and is often set up in a start-up signal.
            task.__trace__ = tracing.build_tracer(task.name, task, self.app.loader, self.hostname, app=self.app)
            self._strategies[task.name] = task.start_strategy(self.app, self)
        self._strategies[task.name](delivery.message, delivery.payload, delivery.ack, delivery.reject, ())
        return delivery.requests.pop() if delivery.requests else None

    def request(self, delivery: Delivery) -> Any:
        """The Request of a task that has been received already, by another process."""
        message, task = delivery.message, delivery.task
        body, headers, decoded, utc = message.body, message.headers, False, self.app.uses_utc_timezone()
        if "args" in message.payload:
            body, headers, decoded, utc = hybrid_to_proto2(message, message.payload)
        elif delivery.payload:
            body, headers, decoded, utc = proto1_to_proto2(message, delivery.payload)
        kind = create_request_cls(
            symbol_by_name(task.Request), task, self, self.hostname, self.event_dispatcher, app=self.app
        )
        worker = {"app": self.app, "hostname": self.hostname, "eventer": self.event_dispatcher, "task": task}
        return kind(
            message,
            delivery.ack,
            on_reject=delivery.reject,
            body=body,
            headers=headers,
            decoded=decoded,
            utc=utc,
            **worker,
        )

    def on_task_request(self, request: Any) -> None:
        request.message.channel.requests.append(request)

    apply_eta_task = on_task_request

    def apply_async(
        self, trace: Any, args: Any, accept_callback: Any, callback: Any, error_callback: Any, **_: Any
    ) -> None:
        delivery = accept_callback.__self__.message.channel
        accept_callback(os.getpid(), time.monotonic())
        try:
            failed, value, _runtime = answer = trace(*args)
        except BaseException as error:
            # Only these end a prefork process. A thread or a greenlet is also stopped by others.
            ends = isinstance(error, SystemExit | KeyboardInterrupt) or self.controller.pool_cls != "prefork"
            if ends and not isinstance(error, Reject):
                raise
            delivery.error = error
            error_callback(ExceptionInfo())
            return
        if failed:
            raised = value.exception
            delivery.error = raised.exc if isinstance(raised, ExceptionWithTraceback) else raised
        callback(answer)
