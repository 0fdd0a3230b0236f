"""Publishing to RabbitMQ with confirms."""

import contextlib
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from amqp.exceptions import ChannelError

from watchbill.adapters.celery.transports.amqp.address import AmqpAddress
from watchbill.adapters.celery.transports.amqp.envelope import DECLARE, IS_JOB, OUTBOX_ID, message_of, read
from watchbill.adapters.celery.transports.amqp.link import AmqpLink, refusal
from watchbill.core.transport.broker import Departure, Refusal

log = logging.getLogger("watchbill.broker")

_LARGE = 1 << 20
_MOST_REMEMBERED = 10_000


class _Publish(NamedTuple):
    id: str
    message: Any
    exchange: str
    routing_key: str
    declare: list[Any]
    queue: str | None  # if it is a job that must not be lost

    @property
    def route(self) -> str:
        """All that could make RabbitMQ refuse it, but for its size."""
        return repr((self.exchange, self.routing_key, self.declare, self.message.properties.get("user_id")))


def _publish_of(departure: Departure) -> _Publish:
    envelope = read(departure.item)
    headers, declare = {**envelope["headers"], OUTBOX_ID: departure.id}, envelope.get(DECLARE, [])
    if departure.queue:
        # It has been routed once, and RabbitMQ would check its sender's name against ours.
        headers.pop("CC", None)
        envelope["properties"].pop("user_id", None)
        # A broadcast queue ends with its node, and so do the jobs that were for that node.
        kept = None if departure.queue.startswith("bcast.") else departure.queue
        return _Publish(departure.id, message_of(envelope, headers), "", departure.queue, [], kept)
    route = envelope["properties"]["delivery_info"]
    queues = [arguments["queue"] for method, arguments in declare if method == "queue_declare"]
    queue = next(iter(queues), route["routing_key"]) if envelope.get(IS_JOB) else None
    return _Publish(
        departure.id, message_of(envelope, headers), route["exchange"], route["routing_key"], declare, queue
    )


class AmqpSender:
    def __init__(self, address: AmqpAddress) -> None:
        self._address, self._link = address, AmqpLink(address)
        self._link.connection.connection.on_blocked = lambda _: log.warning(
            "RabbitMQ at %s is short of memory or disk, and takes no messages. They wait in the outbox", address
        )
        self._channel: Any = None
        self._number = 0
        self._unconfirmed: dict[int, _Publish] = {}
        self._unroutable: set[str] = set()
        self._outcomes: dict[str, Refusal | None] = {}
        self._proven: set[str] = set()  # routes that have taken a message

    def send(self, messages: Sequence[Departure], outcomes: dict[str, Refusal | None]) -> None:
        self._outcomes = outcomes
        with self._link.talking():
            for departure in messages:
                try:
                    publish = _publish_of(departure)
                except Exception:  # tried again, it would hold up the whole outbox
                    outcomes[departure.id] = Refusal("AMQP cannot carry it.", True, departure.queue or None)
                    continue
                if publish.route in self._proven and len(departure.item) < _LARGE:
                    self._publish(publish)
                else:
                    self._send_alone(publish)
            self._await_confirms()

    def keep_alive(self) -> None:
        with self._link.talking():
            while self._link.read(0):
                pass
            self._link.beat()

    def close(self) -> None:
        self._link.close()

    def _send_alone(self, publish: _Publish) -> None:
        """A message that RabbitMQ refuses closes the channel, which would leave those beside it in doubt."""
        self._await_confirms()
        for method, arguments in publish.declare:
            try:
                getattr(self._opened(), method)(**arguments)
            except ChannelError:  # it exists with other arguments, or is not ours to declare; it may still take jobs
                self._reset()
        try:
            self._publish(publish)
            self._await_confirms()
        except ChannelError as error:
            self._reset()
            self._outcomes[publish.id] = Refusal(refusal(self._address, error), True, publish.queue)
        if self._outcomes[publish.id] is None:
            if len(self._proven) > _MOST_REMEMBERED:
                self._proven.clear()
            self._proven.add(publish.route)

    def _opened(self) -> Any:
        if self._channel is None:
            self._channel, self._number = self._link.channel(), 0
            self._channel.events["basic_ack"].add(lambda number, many: self._confirmed(number, many, True))
            self._channel.events["basic_nack"].add(lambda number, many: self._confirmed(number, many, False))
            self._channel.events["basic_return"].add(lambda *why: self._unroutable.add(why[-1].headers[OUTBOX_ID]))
            self._channel.confirm_select()
        return self._channel

    def _reset(self) -> None:
        with contextlib.suppress(ChannelError):
            self._channel.close()
        self._channel, self._unconfirmed = None, {}

    def _publish(self, publish: _Publish) -> None:
        channel = self._opened()
        self._number += 1
        self._unconfirmed[self._number] = publish
        # An exchange may rightly have no queue for a message. A queue that is named must exist.
        mandatory = publish.queue is not None and (not publish.exchange or bool(publish.declare))
        # Waiting for ever: to give up on a broker that blocks publishers is to send the message twice.
        self._link.socket.settimeout(None)
        channel.basic_publish(publish.message, publish.exchange, publish.routing_key, mandatory=mandatory)

    def _await_confirms(self) -> None:
        while self._unconfirmed:
            self._link.read(1)
            self._link.beat()
        self._link.bound_calls()

    def _confirmed(self, number: int, and_earlier: bool, taken: bool) -> None:
        for each in [each for each in self._unconfirmed if each <= number] if and_earlier else [number]:
            publish = self._unconfirmed.pop(each)
            place = f"the queue {publish.queue}" if publish.queue else f"the exchange {publish.exchange!r}"
            if publish.id in self._unroutable:
                self._unroutable.remove(publish.id)
                # A queue that was deleted since we declared it is declared again.
                again = bool(publish.declare) and publish.route in self._proven
                self._proven.discard(publish.route)
                reason = f"RabbitMQ at {self._address} has no route to {place}."
                self._outcomes[publish.id] = Refusal(reason, not again, publish.queue)
            elif taken:
                self._outcomes[publish.id] = None
            else:
                reason = f"RabbitMQ at {self._address} did not take a message for {place}, which may be full."
                self._outcomes[publish.id] = Refusal(reason, False)
