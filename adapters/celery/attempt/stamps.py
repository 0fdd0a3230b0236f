"""The times that we add to Celery's messages as they are published."""

import time
from contextvars import ContextVar
from typing import Any

from celery import signals

from watchbill.adapters.celery.messages import DISPATCHED_AT, ENQUEUED_AT, POLLING, due_time

# Set around `retry`: whether the retry follows no exception.
polling: ContextVar[bool] = ContextVar("watchbill_polling", default=False)


def _stamp(headers: dict[str, Any], body: Any = None, properties: dict[str, Any] | None = None, **_: Any) -> None:
    headers[ENQUEUED_AT] = now = time.time()
    fields = body if isinstance(body, dict) else headers  # protocol 1 has them in the body
    if fields.get("retries"):
        headers[POLLING] = polling.get()
    else:
        # Never on a retry: a key that is built from this time must not change between attempts.
        headers.setdefault(DISPATCHED_AT, now)
    if properties is not None:
        # RabbitMQ reports this property of a queue's head. A countdown begins to wait when it is due.
        properties.setdefault("timestamp", int(max(now, due_time(fields.get("eta")) or 0)))


def stamp_messages() -> None:
    """Celery logs and swallows a receiver's errors, so this cannot fail a dispatch."""
    signals.before_task_publish.connect(_stamp, weak=False, dispatch_uid="watchbill.stamp")
