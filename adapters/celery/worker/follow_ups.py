"""What Celery writes once a task has ended: its retry, its chain's next step, its callbacks and its result.

Left to itself, Celery gives up on these after a second or on a full Redis, and sends a message twice if a reply is
lost. Under a supervisor they wait for Redis, and messages go through the ledger, which queues each once.
"""

import logging
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

from celery import states
from celery.backends.base import Backend
from celery.backends.redis import RedisBackend
from celery.exceptions import BackendStoreError
from kombu import Producer
from kombu.exceptions import OperationalError
from kombu.transport.redis import Channel
from kombu.utils.json import dumps
from redis import ConnectionError as RedisConnectionError

from watchbill.adapters.celery.transports.amqp import capture, dead_letters
from watchbill.adapters.celery.transports.amqp.transport import AmqpTransport
from watchbill.adapters.celery.transports.redis.address import endpoint_of_connection
from watchbill.adapters.celery.worker import redis_connections
from watchbill.adapters.celery.worker.backend_client import BackendClient, NoRoomError
from watchbill.adapters.loading.patching import Args, Kwargs, wrap
from watchbill.core.process.context_value import ContextValue
from watchbill.core.supervisor.worker.supervised_job import SupervisedJob

log = logging.getLogger("watchbill.worker")

_handle: ContextVar[SupervisedJob | None] = ContextVar("watchbill_job_handle", default=None)
_number: ContextVar[int] = ContextVar(
    "watchbill_follow_up", default=0
)  # of the message being sent; 0 if not a follow-up


def install() -> None:
    redis_connections.install()
    wrap(Producer, "publish", _publish)
    wrap(Channel, "_put", _put)
    wrap(Backend, "store_result", _store)
    wrap(RedisBackend, "on_chord_part_return", _count_in_chord)


def following(handle: SupervisedJob) -> AbstractContextManager[None]:
    return ContextValue(_handle, handle)


def _ending() -> SupervisedJob | None:
    """What the task's own function sends is left alone."""
    handle = _handle.get()
    return handle if handle and handle.ending else None


def _publish(publish: Any, producer: Any, args: Args, kwargs: Kwargs) -> Any:
    handle = _ending()
    # Events have no correlation id, and are not worth waiting for.
    if not (handle and kwargs.get("correlation_id")):
        return publish(*args, **kwargs)
    if isinstance(handle.transport, AmqpTransport) and capture.is_to(handle.transport.address, producer.connection):
        return handle.follow(next(handle.follow_ups), "", capture.captured(producer, args, kwargs))
    if isinstance(handle.transport, AmqpTransport) or not _is_ours(producer.connection, handle):
        return publish(*args, **kwargs)

    def attempt() -> Any:
        try:
            return publish(*args, **{**kwargs, "retry": False})
        except OperationalError as error:
            raise RedisConnectionError(str(error)) from error

    with ContextValue(_number, next(handle.follow_ups)):
        return handle.until_answered(attempt)


def dead_letter(handle: SupervisedJob, queue: Any) -> None:
    """Celery has rejected the job's message. `queue` is its kombu Queue, if this supervisor serves it on RabbitMQ."""
    if queue is None or not isinstance(handle.transport, AmqpTransport):
        return
    if target := dead_letters.target_of(queue, handle.transport.management):
        handle.follow(next(handle.follow_ups), "", dead_letters.rejected(handle.claim.item, handle.queue, *target))


def _is_ours(connection: Any, handle: SupervisedJob) -> bool:
    if connection.transport.driver_type != "redis":
        return False
    found, ours = endpoint_of_connection(connection, []), handle.endpoint
    return (found.master or found.server, found.db) == (ours.master or ours.server, ours.db)


def _put(put: Any, channel: Any, args: Args, kwargs: Kwargs) -> Any:
    handle, number = _ending(), _number.get()
    if not (handle and number):
        return put(*args, **kwargs)
    queue, message = args
    name = channel._q_for_pri(queue, channel._get_message_priority(message, reverse=False))
    return handle.follow(number, channel.global_keyprefix + name, dumps(message).encode())


def _store(store: Any, backend: Any, args: Args, kwargs: Kwargs) -> Any:
    if not (handle := _handle.get()):
        return store(*args, **kwargs)
    _take_over(backend)
    with handle.waiting():  # Celery repeats this for as long as any kind of backend is away
        try:
            return store(*args, **kwargs)
        except NoRoomError as error:
            task_id, request = args[0] if args else kwargs["task_id"], kwargs.get("request")
            log.error("The result of %s %s is lost: %s", handle.info.name, task_id, error)
            state = args[2] if len(args) > 2 else kwargs["state"]
            if state in states.READY_STATES:  # or its caller would wait for ever
                return store(task_id, BackendStoreError(str(error)), states.FAILURE, request=request)


def _count_in_chord(count: Any, backend: Any, args: Args, kwargs: Kwargs) -> Any:
    _take_over(backend)
    return count(*args, **kwargs)


def _take_over(backend: Any) -> None:
    if isinstance(backend, RedisBackend) and "execute_command" not in vars(backend.client):
        BackendClient(backend.client, _handle.get)
