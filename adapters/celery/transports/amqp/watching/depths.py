"""Each queue's ready messages and consumers as of now, by passive declares, which create and take nothing."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from amqp.exceptions import AccessRefused, AMQPError, ChannelError, NotFound

from watchbill.adapters.celery.transports.amqp.address import AmqpAddress
from watchbill.adapters.celery.transports.amqp.watching.link import Link
from watchbill.core.errors import UnreachableError
from watchbill.core.waits.counts import DepthSeries

MAX_NAME_BYTES = 255
_LONGEST_REST = 30
_SERIES_STEP = 0.025


class Depth(NamedTuple):
    ready: int = 0
    consumers: int = 0
    exists: bool = False
    error: str | None = None


class Depths:
    def __init__(self, address: AmqpAddress) -> None:
        self._address, self._link = address, Link(address)
        self._refused: dict[str, tuple[float, float, Depth]] = {}  # first and last asked, and the answer

    def read(self, queues: Iterable[str]) -> dict[str, Depth]:
        """Raises UnreachableError. It asks the broker something even for no queue, so that an outage shows."""
        names = list(queues)
        try:
            return self._read(names)
        except (OSError, AMQPError):  # a connection that has been idle may simply be stale
            self._link.drop()
        try:
            return self._read(names)
        except (OSError, AMQPError) as error:
            self._link.drop()
            raise UnreachableError(self._address.explain(error)) from None

    def series(self, queues: list[str], seconds: float) -> dict[str, DepthSeries]:
        seen: list[dict[str, Depth]] = []
        began = time.monotonic()
        while queues and time.monotonic() - began < seconds:
            seen.append(self.read(queues))
            time.sleep(_SERIES_STEP)
        return {queue: DepthSeries([each[queue].ready for each in seen], time.monotonic() - began) for queue in queues}

    def expect(self, queues: Iterable[str]) -> None:
        """These are known to exist, whatever the last answer was."""
        for queue in self._refused.keys() & queues:
            if not self._refused[queue][2].error:
                del self._refused[queue]

    def _read(self, queues: list[str]) -> dict[str, Depth]:
        self._link.channel().basic_qos(0, 0, False)
        return {queue: self._depth(queue) for queue in queues}

    def _depth(self, queue: str) -> Depth:
        if len(queue.encode(errors="replace")) > MAX_NAME_BYTES:
            return Depth()
        now = time.monotonic()
        # RabbitMQ logs an error for each refusal, so ask less often the longer it has refused.
        first, last, answer = self._refused.get(queue, (now, now, None))
        if answer is not None and now - last < min((last - first) / 20, _LONGEST_REST):
            return answer
        try:
            found = self._link.channel().queue_declare(queue, passive=True)
        except ChannelError as error:
            self._refused[queue] = first, now, self._refusal(error)
            return self._refused[queue][2]
        self._refused.pop(queue, None)
        return Depth(found.message_count, found.consumer_count, exists=True)

    def _refusal(self, error: Exception) -> Depth:
        if isinstance(error, NotFound) and "no queue" in str(error):
            return Depth()
        if isinstance(error, AccessRefused):
            user = self._address.servers[0].user
            return Depth(exists=True, error=f"RabbitMQ gives the user {user} no permission on it.")
        # For one, a queue whose node is down.
        return Depth(exists=True, error=f"RabbitMQ says: {getattr(error, 'reply_text', None) or error}")
