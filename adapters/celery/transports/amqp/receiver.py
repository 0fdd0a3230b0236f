"""Consuming from RabbitMQ by credit. No message is ever requeued, which would spend a quorum queue's delivery limit."""

import contextlib
import itertools
import logging
import math
import select
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from amqp.exceptions import ChannelError

from watchbill.adapters.celery.transports.amqp import credit
from watchbill.adapters.celery.transports.amqp.address import AmqpAddress
from watchbill.adapters.celery.transports.amqp.envelope import OUTBOX_ID, envelope_of, fingerprint, item_of
from watchbill.adapters.celery.transports.amqp.link import AmqpLink, refusal
from watchbill.core.figures import count
from watchbill.core.transport.broker import Arrival

log = logging.getLogger("watchbill.broker")

_AFTER_REFUSAL = 3
# A classic queue writes unconfirmed messages to disk only once it is left alone, so one that stands still is counted
# less and less often. Asked ten times a second, it would lose its backlog when RabbitMQ is killed.
_RAREST_COUNT = 10
_ALWAYS_ROOM = 16  # for a queue that RabbitMQ deletes with its last consumer
_LONGEST_UNUSED = 60  # for a quorum queue, which a policy that we cannot see may make expire
_CONSUMING = {(50, 10), (50, 20), (40, 10), (60, 20)}  # queue.declare and bind, exchange.declare, basic.consume


def _longest_unused(entity: Any) -> float:
    """RabbitMQ deletes a quorum queue with `expires`, and its jobs, if it has had no consumer. A count is not use."""
    arguments = entity.queue_arguments or {}
    if expires := entity.expires or arguments.get("x-expires", 0) / 1000:
        return min(float(expires) / 4, _LONGEST_UNUSED)
    return _LONGEST_UNUSED if arguments.get("x-queue-type") == "quorum" else math.inf


@dataclass
class _Queue:
    entity: Any  # the application's kombu Queue
    longest_unused: float
    used_at: float = field(default_factory=time.monotonic)  # when it was last known to have a consumer
    channel: Any = None  # its own, so that it can fail alone
    declared: bool = False
    tag: str = ""
    prefetch: int = 0
    unacknowledged: deque[tuple[int, float, Arrival]] = field(default_factory=deque)  # with tag and time
    stored: int = 0  # of those, from the left
    acknowledged: list[Arrival] = field(default_factory=list)  # since the channel last answered a call
    credited_at: float = 0
    waiting: int = 0
    counted_at: float = 0
    still_counts: int = 0  # how many in a row have found that nothing moved
    retry_at: float = 0
    complaint: str = ""

    def may_expire(self, now: float) -> bool:
        return not self.prefetch and now - self.used_at > self.longest_unused

    def window(self, now: float) -> credit.Window:
        since = self.unacknowledged[0][1] if self.stored else self.credited_at
        return credit.Window(
            self.prefetch, self.stored, len(self.unacknowledged) - self.stored, self.waiting, now - since
        )


class AmqpReceiver:
    def __init__(self, address: AmqpAddress, declarations: Mapping[str, Any]) -> None:
        self._address, self._link = address, AmqpLink(address)
        self._queues = {name: _Queue(entity, _longest_unused(entity)) for name, entity in declarations.items()}
        self._count_every = max(0.1, 0.005 * len(self._queues))
        self._arrived: list[Arrival] = []
        self._returned: list[Arrival] = []
        self._acknowledged: list[Arrival] = []
        self._tags = (f"watchbill.{number}" for number in itertools.count(1))
        self.problems: dict[str, str] = {}

    def receive(self, timeout: float, wake: int) -> list[Arrival]:
        with self._link.talking():
            self._link.beat()
            # TLS may hold data that it has decrypted already.
            if not (self._arrived or getattr(self._link.socket, "pending", int)()):
                poll = select.poll()
                for descriptor in (self._link.socket.fileno(), wake):
                    poll.register(descriptor, select.POLLIN)
                poll.poll(math.ceil(timeout * 1000))
            self._link.read_all()
        arrived, self._arrived = self._arrived, []
        self._returned += arrived
        return arrived

    def stored(self) -> None:
        for arrival in self._returned:
            self._queues[arrival.queue].stored += 1
        self._returned = []

    def allow(self, queue: str, room: int) -> float:
        state, now = self._queues[queue], time.monotonic()
        lasting = state.entity.auto_delete
        if state.may_expire(now):
            room = max(room, 1)
        if now < state.retry_at or not (room or lasting or state.declared):
            return math.inf
        with self._asking(queue, state):
            return self._steer(queue, state, _ALWAYS_ROOM if lasting else room, now)
        return math.inf

    def keep_queues(self) -> None:
        now = time.monotonic()
        for queue, state in self._queues.items():
            if state.may_expire(now) and now >= state.retry_at:
                with self._asking(queue, state):
                    if not state.declared:
                        self._declare(queue, state)
                    self._consume(queue, state, 1)

    def waiting(self, queue: str) -> int:
        return self._queues[queue].waiting

    def acknowledged(self) -> list[Arrival]:
        acknowledged, self._acknowledged = self._acknowledged, []
        return acknowledged

    def finish(self) -> None:
        with self._link.talking():
            for state in self._queues.values():
                self._cancel(state)
                self._acknowledge(state, state.stored)
                if state.acknowledged:
                    state.channel.basic_qos(0, 1, False)
                    self._answered(state)

    def close(self) -> None:
        self._link.close()

    @contextlib.contextmanager
    def _asking(self, queue: str, state: _Queue) -> Iterator[None]:
        """Swallows a refusal that concerns only this queue."""
        with self._link.talking():
            try:
                yield
            except ChannelError as error:
                if error.method_sig not in _CONSUMING or state.unacknowledged:
                    raise
                self._refused(queue, state, error)

    def _steer(self, queue: str, state: _Queue, room: int, now: float) -> float:
        if not state.declared:
            self._declare(queue, state)
        elif self._needs_count(state) and now >= self._count_at(state):
            self._count(state)
        move = credit.decide(state.window(now), room)
        if move.cancel and not state.entity.auto_delete:
            self._cancel(state)
            move = credit.decide(state.window(now), room)
        self._acknowledge(state, state.stored if state.entity.auto_delete else move.acknowledge)
        if move.consume:
            self._consume(queue, state, room if state.entity.auto_delete else move.consume)
        if not move.settled:
            return now + credit.PATIENCE / 2
        return self._count_at(state) if self._needs_count(state) else math.inf

    def _count_at(self, state: _Queue) -> float:
        return state.counted_at + min(self._count_every * 5.0 ** min(state.still_counts, 3), _RAREST_COUNT)

    @staticmethod
    def _needs_count(state: _Queue) -> bool:
        """A consumer that has credit and gets nothing shows by itself that the queue is empty."""
        return bool(state.waiting or state.acknowledged or len(state.unacknowledged) >= state.prefetch)

    def _declare(self, queue: str, state: _Queue) -> None:
        state.channel = state.channel or self._link.channel()
        # py-amqp would requeue a message that arrives just after its consumer was cancelled.
        state.channel.callbacks = defaultdict(lambda: partial(self._deliver, queue, state))
        state.entity(state.channel).declare()
        self._count(state)
        state.declared = True

    def _count(self, state: _Queue) -> None:
        _, found, consumers = state.channel.queue_declare(state.entity.name, passive=True)
        state.still_counts = state.still_counts + 1 if found == state.waiting else 0
        state.waiting, state.counted_at = found, time.monotonic()
        if consumers:
            state.used_at = state.counted_at
        self._answered(state)

    def _answered(self, state: _Queue) -> None:
        """A channel works in order, so an answer shows that it has had the acknowledgements before the call."""
        self._acknowledged += state.acknowledged
        state.acknowledged = []

    def _consume(self, queue: str, state: _Queue, prefetch: int) -> None:
        state.channel.basic_qos(0, prefetch, False)
        state.still_counts = 0
        state.tag, state.prefetch, state.credited_at = next(self._tags), prefetch, time.monotonic()
        deliver, arguments = partial(self._deliver, queue, state), state.entity.consumer_arguments
        state.channel.basic_consume(state.entity.name, state.tag, callback=deliver, arguments=arguments)
        if state.complaint:
            log.info("Can take jobs from %s again", queue)
            state.complaint = ""
            self.problems.pop(queue, None)

    def _cancel(self, state: _Queue) -> None:
        if state.prefetch:
            state.channel.basic_cancel(state.tag)
            state.prefetch, state.used_at = 0, time.monotonic()

    def _acknowledge(self, state: _Queue, many: int) -> None:
        if many:
            taken = [state.unacknowledged.popleft() for _ in range(many)]
            state.channel.basic_ack(taken[-1][0], multiple=True)
            state.acknowledged += [arrival for _, _, arrival in taken]
            state.stored, state.credited_at = state.stored - many, time.monotonic()

    def _deliver(self, queue: str, state: _Queue, message: Any) -> None:
        delivery, headers = message.delivery_info, message.headers or {}
        item = item_of(envelope_of(message.body, message.properties, delivery))
        timed = bool(headers.get("eta")) or "task" not in headers
        facts = fingerprint(message), delivery["redelivered"], OUTBOX_ID in headers, timed
        self._arrived.append(Arrival(queue, item, *facts))
        state.unacknowledged.append((delivery["delivery_tag"], time.monotonic(), Arrival(queue, b"", *facts)))
        state.waiting, state.still_counts = max(0, state.waiting - 1), 0

    def _refused(self, queue: str, state: _Queue, error: Any) -> None:
        """py-amqp has opened the channel again. The queue may have been deleted, or its node be down."""
        if state.waiting and "no queue" in str(error):
            log.error(
                "The queue %s was deleted or has expired. At the last count, it had %s",
                queue,
                count(state.waiting, "job"),
            )
        state.declared, state.prefetch, state.waiting = False, 0, 0
        self._answered(state)
        if error.reply_code == 404 and not state.retry_at > time.monotonic() - _AFTER_REFUSAL:
            state.retry_at = time.monotonic()  # declaring it is likely to be enough
            return
        state.retry_at, complaint = time.monotonic() + _AFTER_REFUSAL, refusal(self._address, error)
        if complaint != state.complaint:
            log.error("Cannot take jobs from %s. %s", queue, complaint)
        state.complaint = complaint
        if error.reply_code != 404:
            self.problems[queue] = complaint
