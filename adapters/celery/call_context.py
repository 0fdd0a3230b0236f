"""The context inside a Celery task."""

from functools import partial
from typing import Any

from celery import current_app, current_task
from celery.exceptions import Retry, SoftTimeLimitExceeded, TaskPredicate

from watchbill.adapters.celery.attempt.results import ResultSerializer
from watchbill.adapters.celery.messages import DISPATCHED_AT
from watchbill.adapters.celery.transports.amqp.address import uses_amqp
from watchbill.adapters.celery.transports.amqp.store import store_of
from watchbill.adapters.celery.transports.redis.address import endpoint_of
from watchbill.adapters.protocol.call_context import CallContext
from watchbill.core.errors import ConfigError
from watchbill.core.execution.retry import decide_from_error
from watchbill.core.execution.soft_timeout import signal_alarm
from watchbill.core.policies.policy import Policy
from watchbill.core.redis.endpoint import Endpoint
from watchbill.core.redis.no_redis import NEEDS_A_STORE, NO_REDIS


def context() -> CallContext | None:
    if not current_task:
        return CallContext(eager=True) if current_app.configured and current_app.conf.task_always_eager else None
    task = current_task._get_current_object()
    request, app = task.request, task.app
    known: dict[str, Any] = {
        "name": task.name,
        "func": task.run,
        "receiver": task,
        "eager": _eager(app),
        "endpoint": partial(_redis_of, app),
        "serializer": ResultSerializer(app),
    }
    if request.called_directly:
        return CallContext(**known)
    if request.is_eager:
        return CallContext(request.id, **known, retry=partial(_retry, task))
    stamp = request.get(DISPATCHED_AT) or (request.headers or {}).get(DISPATCHED_AT)
    known["eager"] = _in_memory(app)
    known["timed"] = lambda seconds: signal_alarm(seconds, SoftTimeLimitExceeded)
    known["redelivered"] = partial(_send_nothing_more, request)
    return CallContext(request.id, **known, dispatched_at=stamp, on_worker=True, retry=partial(_retry, task))


def _redis_of(app: Any) -> Endpoint:
    endpoint = store_of(None, app) if uses_amqp(app) else endpoint_of(app)
    if endpoint == NO_REDIS:
        raise ConfigError(f"This code has an idempotency key and nowhere to keep it, so did not run. {NEEDS_A_STORE}")
    return endpoint


def _in_memory(app: Any) -> bool:
    return str(app.conf.broker_url).startswith("memory://")


def _eager(app: Any) -> bool:
    """Not `request.is_eager`: production code calls `apply()` too, and its keys must be the fleet's."""
    return bool(app.conf.task_always_eager) or _in_memory(app)


def _send_nothing_more(request: Any) -> None:
    """The earlier run has sent whatever follows this task."""
    request.chain = request.callbacks = request.chord = None


def _retry(task: Any, policy: Policy, error: Exception) -> None:
    if isinstance(error, TaskPredicate):
        return
    again, delay = decide_from_error(policy, task.request.retries + 1, error)
    if again == "yes" and policy.tries:
        raise task.retry(exc=error, countdown=delay, max_retries=policy.tries - 1)
    if (again == "never" or policy.tries) and hasattr(task, "_orig_run"):
        # `autoretry_for` sees the error next. This makes its `retry` raise it, and for this request only.
        task.request.called_directly = True


def is_retry(result: object) -> bool:
    return isinstance(result, Retry)
