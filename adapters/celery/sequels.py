"""What Celery writes once a task has ended: its retry, its chain's next step, its callbacks and its result.

Left to itself, Celery gives up on these after a second or on a full Redis, and sends a message twice if a reply is
lost. Under a supervisor they wait for Redis, and messages go through the ledger, which queues each once.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from celery.backends.redis import RedisBackend
from kombu import Producer
from kombu.exceptions import OperationalError
from kombu.transport.redis import Channel
from kombu.utils.json import dumps
from redis import ConnectionError as RedisConnectionError

from watchbill.adapters.celery.transport import endpoint_of_connection
from watchbill.adapters.patching import Args, Kwargs, wrap
from watchbill.core import demotion
from watchbill.core.outage import Failover
from watchbill.core.supervisor.ticket import Ticket

_ticket: ContextVar[Ticket | None] = ContextVar("watchbill_ticket", default=None)
_number: ContextVar[int] = ContextVar("watchbill_sequel", default=0)  # of the message being sent; 0 if not a sequel


def install() -> None:
    wrap(Producer, "publish", _publish)
    wrap(Channel, "_put", _put)
    wrap(Channel, "_get_pool", _follow_failovers)
    wrap(RedisBackend, "_get_pool", _follow_failovers)
    wrap(RedisBackend, "ensure", _store)


@contextlib.contextmanager
def following(ticket: Ticket) -> Iterator[None]:
    mark = _ticket.set(ticket)
    try:
        yield
    finally:
        _ticket.reset(mark)


def _ending() -> Ticket | None:
    """What the task's own function sends is left alone."""
    ticket = _ticket.get()
    return ticket if ticket and ticket.ending else None


def _follow_failovers(get_pool: Any, owner: Any, args: Args, kwargs: Kwargs) -> Any:
    pool = get_pool(*args, **kwargs)
    pool.connection_class = demotion.following(pool.connection_class)
    return pool


def _publish(publish: Any, producer: Any, args: Args, kwargs: Kwargs) -> Any:
    ticket = _ending()
    # Events have no correlation id, and are not worth waiting for.
    if not (ticket and kwargs.get("correlation_id") and _is_ours(producer.connection, ticket)):
        return publish(*args, **kwargs)

    def attempt() -> Any:
        try:
            return publish(*args, **{**kwargs, "retry": False})
        except OperationalError as error:
            raise RedisConnectionError(str(error)) from error

    mark = _number.set(next(ticket.sequels))
    try:
        return ticket.patiently(attempt)
    finally:
        _number.reset(mark)


def _is_ours(connection: Any, ticket: Ticket) -> bool:
    if connection.transport.driver_type != "redis":
        return False
    found, ours = endpoint_of_connection(connection, []), ticket.endpoint
    return (found.master or found.server, found.db) == (ours.master or ours.server, ours.db)


def _put(put: Any, channel: Any, args: Args, kwargs: Kwargs) -> Any:
    ticket, number = _ending(), _number.get()
    if not (ticket and number):
        return put(*args, **kwargs)
    queue, message = args
    name = channel._q_for_pri(queue, channel._get_message_priority(message, reverse=False))
    return ticket.follow(number, channel.global_keyprefix + name, dumps(message).encode())


def _store(ensure: Any, backend: Any, args: Args, kwargs: Kwargs) -> Any:
    if not (ticket := _ending()):
        return ensure(*args, **kwargs)
    write, values = args
    if "watchbill_failover" not in vars(backend):
        backend.watchbill_failover = Failover(backend.client)

    def attempt() -> Any:
        backend.watchbill_failover.moved()
        return write(*values)

    return ticket.patiently(attempt)
