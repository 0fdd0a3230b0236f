"""The headers that we add to Celery's messages as they are published."""

import time
from contextvars import ContextVar
from typing import Any

from celery import signals

from watchbill.adapters.celery.messages import DISPATCHED_AT, ENQUEUED_AT, POLLING

# Set around `retry`: whether the retry follows no exception.
polling: ContextVar[bool] = ContextVar("watchbill_polling", default=False)


def _stamp(headers: dict[str, Any], body: Any = None, **_: Any) -> None:
    headers[ENQUEUED_AT] = now = time.time()
    if (body if isinstance(body, dict) else headers).get("retries"):  # protocol 1 has it in the body
        headers[POLLING] = polling.get()
    else:
        # Never on a retry: a key that is built from this time must not change between attempts.
        headers.setdefault(DISPATCHED_AT, now)


def stamp_messages() -> None:
    """Celery logs and swallows a receiver's errors, so this cannot fail a dispatch."""
    signals.before_task_publish.connect(_stamp, weak=False, dispatch_uid="watchbill.stamp")
