"""A watcher's connection to RabbitMQ: opened on first use, bounded in time, and closed with its owner."""

import os
import weakref
from typing import Any

from watchbill.adapters.celery.transports.amqp.address import AmqpAddress, discard

TIMEOUT = 4


class Link:
    def __init__(self, address: AmqpAddress, **options: Any) -> None:
        self._address, self._options = address, options
        self._channel: Any = None
        self._close: Any = None
        self._pid = 0

    @property
    def is_open(self) -> bool:
        return self._channel is not None and self._pid == os.getpid()

    def channel(self) -> Any:
        """py-amqp's, which reopens itself after a refusal. Raises UnreachableError."""
        if not self.is_open:
            named = {"client_properties": {"connection_name": "watchbill watcher"}, "confirm_publish": False}
            connection = self._address.connect(TIMEOUT, 0, **named, **self._options)
            self._pid = os.getpid()
            self._close = weakref.finalize(self, _close, connection, self._pid)
            connection.connection.sock.settimeout(TIMEOUT)
            self._channel = connection.channel()
        return self._channel

    def drop(self) -> None:
        """After a failure."""
        self._channel = None
        if self._close and (detached := self._close.detach()):
            _close(*detached[2], politely=False)


def _close(connection: Any, opened_by: int, *, politely: bool = True) -> None:
    if opened_by == os.getpid():
        discard(connection, politely=politely)
