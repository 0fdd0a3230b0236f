"""What stock workers have taken from RabbitMQ, which only they can tell. They are asked as `celery inspect` asks.

The questions are also our only publishing, so this is where a broker that blocks its publishers shows.
"""

import json
import math
import time
import uuid
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from amqp import Message
from amqp.exceptions import AccessRefused, AMQPError

from watchbill.adapters.celery.transports.amqp.transport import AmqpTransport
from watchbill.adapters.celery.transports.amqp.watching.link import Link
from watchbill.core.errors import UnreachableError
from watchbill.core.job import clean_name

ASK_EVERY = 2  # seconds, or longer so that answers stay within these two:
_WORKERS_PER_SECOND, _BYTES_PER_SECOND = 10, 1 << 20
_PATIENCE, _FOR_LATECOMERS = 1.0, 0.25
_ROLL_CALL_EVERY, _LONGEST_REST = 30, 600
_STALE_AFTER = 15  # one late answer does not make us forget what a worker holds
_DETAILS = ("reserved", "active", "stats")
_OURS = "watchbill"  # how the names of a supervisor's nodes begin
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError)


class Taken(NamedTuple):
    id: str
    name: str
    queue: str
    started_at: float | None


@dataclass
class Worker:
    name: str
    queues: dict[str, tuple[str, str]]  # the exchange and routing key of each
    waiting: list[Taken] = field(default_factory=list)  # prefetched and due; countdowns are not among them
    running: list[Taken] = field(default_factory=list)
    processes: int = 0
    pid: int = 0
    asked_at: float = -math.inf  # when it was last asked and answered, by the monotonic clock
    started: dict[str, int] = field(default_factory=dict)  # running totals, by job class


class StockWorkers:
    def __init__(self, transport: AmqpTransport) -> None:
        address, exchange = transport.address, transport.control_exchange
        self.workers: list[Worker] = []
        self.refusal: str | None = None  # why they cannot be asked
        self._replies = replies = _Replies()
        self._link = Link(address, on_blocked=replies.block, on_unblocked=replies.unblock)
        self._exchange, self._reply_exchange = f"{exchange}.pidbox", f"reply.{exchange}.pidbox"
        self._may_ask = transport.remote_control and transport.speaks_json
        self._user, self._key = address.servers[0].user, ""
        self._ours: Counter[str] = Counter()  # supervisors, by queue
        self._consumers: Mapping[str, int] = {}
        self._ask_at = self._asked_at = self._roll_call_at = self._rest = 0.0

    @property
    def blocked(self) -> bool:
        """Whether RabbitMQ refuses publishers, as it does under a memory or disk alarm."""
        return self._replies.blocked

    def serving(self, queue: str, consumers: int) -> list[Worker] | None:
        """None unless all of the queue's consumers have answered. A supervisor consumes only while it has room."""
        found = [worker for worker in self.workers if queue in worker.queues]
        return found if len(found) <= consumers <= len(found) + self._ours[queue] else None

    def ask(self, consumers: Mapping[str, int], *, explore: bool, at_once: bool) -> None:
        """Bring `workers` up to date, if that is due. `explore` also looks for alarms and for other queues."""
        now = time.monotonic()
        if now < self._ask_at and not (at_once and self._ask_at <= self._asked_at + ASK_EVERY):
            return
        if not (explore or any(consumers.values()) or self._link.is_open):
            return
        self._replies.size, self.refusal = 0, None
        try:
            self._ask({queue: count for queue, count in consumers.items() if count}, explore)
        except (OSError, AMQPError, UnreachableError) as error:
            self._link.drop()
            self._replies.unblock()
            self.workers, self._roll_call_at = [], 0
            if isinstance(error, AccessRefused):
                names = f"{self._exchange} and names that end in {self._reply_exchange}"
                self.refusal = f"RabbitMQ gives the user {self._user} no permission on {names}"
        cost = max(len(self.workers) / _WORKERS_PER_SECOND, self._replies.size / _BYTES_PER_SECOND)
        self._asked_at, self._ask_at = now, now + (_LONGEST_REST if self.refusal else max(ASK_EVERY, cost))

    def inspect(self, question: str, names: list[str] | None) -> dict[str, Any]:
        """The answers to any one question, by worker. None come if they cannot be asked."""
        with suppress(OSError, AMQPError, UnreachableError):
            self._check_for_alarm()
            if self._may_ask and not self.blocked:
                ticket, bodies = self._send(question, names), self._replies.bodies
                self._wait(lambda: len(bodies.get(ticket, ())) >= len(names) if names else False, _PATIENCE)
                return bodies.pop(ticket, {})
        return {}

    def _ask(self, consumers: Mapping[str, int], explore: bool) -> None:
        self._replies.bodies.clear()
        self._check_for_alarm()
        if self.blocked or not self._may_ask:
            self.workers, self._roll_call_at = [], 0
            return
        changed, self._consumers = consumers != self._consumers, consumers
        due = time.monotonic() >= self._roll_call_at and (consumers or explore)
        if due or (changed and not self._all_answered()):
            self._roll_call()
        if self.workers:
            self._ask_for_details()

    def _check_for_alarm(self) -> None:
        """RabbitMQ tells only a connection that publishes, so send ourselves an empty message."""
        if not self._link.is_open:
            self._listen()
        if self.blocked:
            self._wait(lambda: not self.blocked, 0.01)
        if not self.blocked:
            self._link.channel().basic_publish(Message("{}"), self._reply_exchange, self._key)
            self._wait(lambda: self.blocked or bool(self._replies.size), _PATIENCE)

    def _listen(self) -> None:
        channel, self._key = self._link.channel(), str(uuid.uuid4())
        queue = f"{self._key}.{self._reply_exchange}"
        channel.exchange_declare(self._reply_exchange, "direct", durable=False, auto_delete=False)
        if self._may_ask:
            channel.exchange_declare(self._exchange, "fanout", durable=False, auto_delete=False)
        channel.queue_declare(queue, exclusive=True, arguments={"x-queue-type": "classic"})
        channel.queue_bind(queue, self._reply_exchange, self._key)
        channel.basic_consume(queue, no_ack=True, callback=self._replies.add)

    def _all_answered(self) -> bool:
        return all(self.serving(queue, count) is not None for queue, count in self._consumers.items())

    def _roll_call(self) -> None:
        def settled() -> bool:
            self.workers, self._ours = [], Counter()
            for name, queues in self._replies.bodies.get(ticket, {}).items():
                with suppress(*_MALFORMED):
                    bindings = {each["name"]: (each["exchange"]["name"], each["routing_key"]) for each in queues}
                    worker = replace(known[name], queues=bindings) if name in known else Worker(name, bindings)
                    if name.startswith(_OURS):
                        self._ours.update(worker.queues.keys())
                    else:
                        self.workers.append(worker)
            return self._all_answered()

        ticket, known = self._send("active_queues", None), {worker.name: worker for worker in self.workers}
        self._wait(lambda: False, _FOR_LATECOMERS)
        complete = self._wait(settled, _PATIENCE)
        # A worker that accepts no JSON logs every question as an error, so ask those who never answer ever less often.
        answered = ticket in self._replies.bodies
        self._rest = min(max(ASK_EVERY, 2 * self._rest), _ROLL_CALL_EVERY if answered else _LONGEST_REST)
        if complete and answered:
            self._rest = 0
        self._roll_call_at = time.monotonic() + (max(self._rest, _ROLL_CALL_EVERY) if complete else self._rest)

    def _ask_for_details(self) -> None:
        asked, bodies, now = self.workers, self._replies.bodies, time.monotonic()
        tickets = [self._send(question, [worker.name for worker in asked]) for question in _DETAILS]
        self._wait(lambda: all(len(bodies.get(ticket, ())) >= len(asked) for ticket in tickets), _PATIENCE)
        for worker in asked:
            with suppress(*_MALFORMED):
                _add_details(worker, *(bodies[ticket][worker.name] for ticket in tickets))
                worker.asked_at = now
        self.workers = [worker for worker in asked if now - worker.asked_at < _STALE_AFTER]
        bodies.clear()  # they hold the jobs' arguments
        if len(self.workers) < len(asked):
            self._roll_call_at = 0

    def _send(self, question: str, to: list[str] | None) -> str:
        ticket, reply_to = uuid.uuid4().hex, {"exchange": self._reply_exchange, "routing_key": self._key}
        body = {"method": question, "arguments": {}, "destination": to, "ticket": ticket, "reply_to": reply_to}
        # It expires, or questions would pile up for a worker that is busy in its only thread.
        fields = {"content_type": "application/json", "content_encoding": "utf-8", "expiration": "2000"}
        message = Message(json.dumps(body), application_headers={"clock": 0}, **fields)
        self._link.channel().basic_publish(message, self._exchange)
        return ticket

    def _wait(self, done: Callable[[], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not done():
            try:
                self._link.channel().connection.drain_events(timeout=max(1e-3, deadline - time.monotonic()))
            except TimeoutError:
                return False
            if time.monotonic() > deadline:
                return done()
        return True


class _Replies:
    """What arrives on the connection. It is apart from StockWorkers so that the connection does not keep that alive."""

    def __init__(self) -> None:
        self.bodies: dict[str, dict[str, Any]] = {}  # by ticket and worker
        self.size, self.blocked = 0, False

    def add(self, message: Any) -> None:
        self.size += len(message.body)
        with suppress(*_MALFORMED):  # only JSON is read, whatever the application accepts
            ticket, answer = message.headers["ticket"], dict(json.loads(message.body))
            self.bodies.setdefault(ticket, {}).update(answer)

    def block(self, _reason: str) -> None:
        self.blocked = True

    def unblock(self) -> None:
        self.blocked = False


def _add_details(worker: Worker, reserved: list[Any], active: list[Any], stats: dict[str, Any]) -> None:
    def taken(job: dict[str, Any]) -> Taken:
        way = job["delivery_info"].get("exchange") or "", job["delivery_info"].get("routing_key")
        by_exchange = [name for name, binding in worker.queues.items() if binding[0] == way[0]]
        exact = [name for name, binding in worker.queues.items() if way in (binding, ("", name))]
        # After native delayed delivery, the routing key is the queue's behind the digits of the delay.
        delayed = [name for name, binding in worker.queues.items() if str(way[1]).endswith(f".{binding[1]}")]
        queue = (exact or by_exchange or delayed or list(worker.queues))[0]
        started_at = float(job["time_start"]) if job.get("time_start") else None
        return Taken(clean_name(job["id"]), clean_name(job["name"]), queue, started_at)

    pool = stats.get("pool") or {}
    size = len(pool["processes"]) if isinstance(pool.get("processes"), list) else pool.get("max-concurrency")
    started = {clean_name(name): int(count) for name, count in stats["total"].items()}
    worker.processes, worker.pid = int(size or 1), int(stats["pid"])
    worker.waiting, worker.running, worker.started = [*map(taken, reserved)], [*map(taken, active)], started
