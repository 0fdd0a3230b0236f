"""Celery producers. Every kind of dispatch ends in `send_task_message`, with its id, route and due time settled."""

import sys
import traceback
from copy import deepcopy
from functools import cache, partial
from typing import Any

from watchbill.adapters.commit.pending import Pending
from watchbill.adapters.commit.transactions import open_transactions, track_transactions
from watchbill.adapters.loading.patching import Args, Kwargs, wrap


def defer_celery(app: Any) -> None:
    """Make this app's dispatches wait for the open transaction."""
    track_transactions()
    _patch_celery()
    app.watchbill_after_commit = True


@cache
def _patch_celery() -> None:
    from celery import Celery

    wrap(Celery, "send_task", _send_task)


def _send_task(send_task: Any, app: Any, args: Args, kwargs: Kwargs) -> Any:
    # Not before the first dispatch: building the sender reads the app's config, which may not be loaded yet.
    if getattr(app, "watchbill_after_commit", False) and not getattr(app.amqp, "watchbill_after_commit", False):
        sender = app.amqp.send_task_message
        if getattr(sender, "func", None) is not _send_message:  # another thread may have been first
            app.amqp.send_task_message = partial(_send_message, app, sender)
        app.amqp.watchbill_after_commit = True
    return send_task(*args, **kwargs)


def _send_message(app: Any, send: Any, producer: Any, name: str, message: Any, /, **options: Any) -> Any:
    transactions = open_transactions()
    if not transactions:
        return send(producer, name, message, **options)
    job_id = message.properties["correlation_id"]
    if _is_workers_own(app, job_id):
        return send(producer, name, message, **options)

    body = _captured(message.body, options.get("serializer") or app.conf.task_serializer)
    message = message._replace(body=body, headers=deepcopy(message.headers))
    options["headers"] = deepcopy(options.get("headers"))
    broker = producer.connection  # the producer itself goes back to its pool now

    def publish() -> None:
        from kombu import pools

        with pools.producers[broker].acquire(block=True) as fresh:
            send(fresh, name, message, **options)

    Pending({job_id: name}, publish, transactions)
    return None


def _captured(body: Any, serializer: str) -> Any:
    """A copy made as eager mode makes it. Arguments that cannot be sent raise now, while a rollback is possible."""
    from kombu import serialization

    codec: Any = serialization
    content_type, encoding, data = codec.dumps(body, serializer)
    copy = codec.loads(data, content_type, encoding, accept=[content_type])
    return tuple(copy) if isinstance(body, tuple) else copy


def _is_workers_own(app: Any, job_id: str) -> bool:
    """A retry, a replacement, a callback or a chain's next step. Losing one to the job's rollback would lose the job.

    Celery sends them as it sends any task, so only the call stack tells them apart.
    """
    task = app.current_worker_task
    if task is None:
        return False
    if task.request.id == job_id:
        return True
    callee = ""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module, function = frame.f_globals.get("__name__", ""), frame.f_code.co_name
        if module.startswith(("celery.backends.", "celery.app.builtins")):
            return True
        if module == "celery.app.task" and function in ("retry", "replace", "__call__"):
            return function != "__call__"
        if module == "celery.app.trace":
            return callee in ("celery.canvas", "celery.app.amqp")  # and not the task's own code
        callee = module
    return False
