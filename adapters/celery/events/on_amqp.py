"""Celery's events and remote control where the broker is RabbitMQ."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from kombu import Exchange, Queue

from watchbill.adapters.celery.event_settings import EventSettings
from watchbill.adapters.celery.events.message import KINDS, Message
from watchbill.adapters.celery.transports.amqp.address import AmqpAddress, discard

_HEARTBEAT = 30
_MOST_UNREAD, _PREFETCH = 20_000, 500  # so that a watcher that stalls does not fill the broker


class AmqpEvents:
    """Through a queue of its own, which RabbitMQ deletes when the connection closes."""

    def __init__(self, address: AmqpAddress, settings: EventSettings, timeout: float) -> None:
        self._address, self._timeout = address, timeout
        self._options = {"read_timeout": timeout, "write_timeout": timeout}
        self._connection = address.connect(timeout, _HEARTBEAT, **self._options)
        self._arrived: list[Any] = []
        try:
            channel, exchange = self._connection.default_channel, Exchange(settings.exchange, "topic")
            name = f"{settings.exchange}.watchbill-{uuid.uuid4().hex}"
            queue = Queue(name, exchange, KINDS[0], channel, durable=False, exclusive=True, max_length=_MOST_UNREAD)
            queue.declare()
            for kind in KINDS[1:]:
                queue.bind_to(exchange.name, kind)
            channel.basic_qos(0, _PREFETCH, False)
            channel.basic_consume(name, callback=self._arrived.append)
        except BaseException:
            discard(self._connection)
            raise

    def messages(self, seconds: float) -> Iterator[Message]:
        deadline = time.monotonic() + seconds
        with suppress(TimeoutError):
            while (left := deadline - time.monotonic()) > 0 and len(self._arrived) < _PREFETCH:
                self._connection.drain_events(timeout=left)
        self._connection.heartbeat_check()
        arrived, self._arrived[:] = self._arrived[:], []
        if arrived:
            arrived[-1].channel.basic_ack(arrived[-1].delivery_tag, multiple=True)
        return (Message(each.headers or {}, each.properties.get("content_type", ""), each.body) for each in arrived)

    @contextmanager
    def connect(self) -> Iterator[Any]:
        connection = self._address.connect(self._timeout, **self._options)
        try:
            yield connection
        finally:
            discard(connection, politely=True)

    def close(self) -> None:
        discard(self._connection, politely=True)
