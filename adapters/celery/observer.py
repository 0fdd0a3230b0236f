"""The jobs of stock Celery workers, from their events."""

import logging
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

from watchbill.adapters.celery.event_settings import RECORDED_BY
from watchbill.adapters.celery.events.attempts import Attempts, End
from watchbill.adapters.celery.events.message import Message
from watchbill.adapters.celery.events.on_redis import RedisEvents
from watchbill.adapters.celery.messages import CeleryMessages
from watchbill.adapters.celery.transports.redis.transport import CeleryTransport
from watchbill.adapters.protocol.observer import Sighting
from watchbill.core.job import UNKNOWN_QUEUE, JobRun, clean_name
from watchbill.core.masking.redaction import redact
from watchbill.core.project import Project
from watchbill.core.status import QueueStatus

if TYPE_CHECKING:
    from watchbill.adapters.celery.events.on_amqp import AmqpEvents

log = logging.getLogger("watchbill.events")

_LISTEN = 1  # seconds of one look
_ENABLE_EVERY = 5  # a worker that starts without heartbeats is not heard of
_ASK_EVERY, _QUEUES_LAST = 10, 300
_CONFIRM_EVERY = 3
_SUPERVISED = "watchbill-"  # how a pool's node is named, unless the user has named it
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError)


def observer(project: Project, connection: str) -> "CeleryObserver":
    return CeleryObserver(project, connection)


class CeleryObserver:
    looks_back = False

    def __init__(self, project: Project, connection: str) -> None:
        self._connection, self._timeout = connection, project.timeout
        self._transport = project.connections[connection].transport
        self._settings = cast(CeleryMessages, project.connections[connection].messages).events
        self._enables = project.config.connections[connection].events
        self._attempts = Attempts()
        self._events: RedisEvents | AmqpEvents | None = None
        self._served: dict[str, tuple[float, set[str]]] = {}  # by worker: when it was asked, and its queues
        self._enabled_at = self._asked_at = self._confirmed_at = -math.inf
        self._queues: set[str] = set()
        self._heard = False
        self._warned: set[str] = set()
        self.rest = 0.0

    def look(self, queues: Sequence[QueueStatus]) -> list[Sighting]:
        self._queues, ends = {row.queue for row in queues}, list[End]()
        try:
            self._events = self._events or self._subscribe()
            if self._enables and time.monotonic() - self._enabled_at > _ENABLE_EVERY:
                self._enable()
            for message in self._events.messages(_LISTEN):
                ends += self._hear(message)
            self.rest = 0
        except Exception as error:  # each broker's client has errors of its own
            self._warn("Cannot hear the events of its workers for now", error, quietly=not self._heard)
            self.close()
            self.rest = min(30, 2 * self.rest or 0.5)
        else:
            ends += self._attempts.of_silent_workers(time.monotonic())
            self._confirm_running()
            attempts = [*(end.attempt for end in ends), *self._attempts.running()]
            self._ask_queues({each.worker for each in attempts if not self._attempts.with_sending(each).queue})
        return [self._sighting(end) for end in ends]

    def stored(self) -> None:
        """An event is heard only once."""

    def running(self) -> list[Sighting] | None:
        if self._events and (self._heard or self._enables):
            return [self._sighting(End(attempt, "done")) for attempt in self._attempts.running()]
        return None

    def close(self) -> None:
        events, self._events = self._events, None
        self._attempts.interrupted()
        if events:
            with suppress(Exception):
                events.close()

    def _subscribe(self) -> "RedisEvents | AmqpEvents":
        if isinstance(self._transport, CeleryTransport):
            return RedisEvents(self._transport, self._settings, self._timeout)
        from watchbill.adapters.celery.events.on_amqp import AmqpEvents  # it imports kombu

        return AmqpEvents(cast(Any, self._transport).address, self._settings, self._timeout)

    def _hear(self, message: Message) -> list[End]:
        ends, recorded_by = list[End](), message.headers.get(RECORDED_BY)
        try:
            for event in () if recorded_by == "run" else message.events():
                if not event["hostname"].startswith(_SUPERVISED):
                    ends += self._attempts.hear(event, time.monotonic(), bool(recorded_by))
                    self._heard |= event["type"] == "task-received"
                    if event["type"] == "worker-online":
                        self._enabled_at = -math.inf
                        self._served.pop(event["hostname"], None)
        except _MALFORMED:
            self._attempts.interrupted()
            self._warn('Some of its events cannot be read. Watchbill needs event_serializer = "json"')
        return [] if recorded_by else ends

    def _confirm_running(self) -> None:
        """An own worker holds or skips a job by raising Ignore, for which Celery sends no event."""
        workers = {each.worker for each in self._attempts.running() if each.recorded}
        if workers and time.monotonic() - self._confirmed_at > _CONFIRM_EVERY:
            for reply in self._command("active", arguments={"safe": True}, destination=sorted(workers), reply=True):
                with suppress(*_MALFORMED):
                    for worker, jobs in reply.items():
                        self._attempts.keep_running(worker, {clean_name(job["id"]) for job in jobs})
            self._confirmed_at = time.monotonic()

    def _enable(self) -> None:
        self._enabled_at = time.monotonic()
        self._command("enable_events", pattern=f"(?!{_SUPERVISED})", matcher="pcre")

    def _ask_queues(self, workers: set[str]) -> None:
        now = time.monotonic()
        self._served = {name: known for name, known in self._served.items() if now - known[0] < 2 * _QUEUES_LAST}
        new = workers - self._served.keys()
        stale = {
            name for name in workers - new if now - self._served[name][0] > _QUEUES_LAST or not self._served[name][1]
        }
        if new or (stale and now - self._asked_at > _ASK_EVERY):
            self._asked_at = now
            self._served |= {name: (now, self._served.get(name, (0, set()))[1]) for name in new | stale}
            for reply in self._command("active_queues", destination=sorted(new | stale), reply=True):
                with suppress(*_MALFORMED):
                    self._served |= {name: (now, {each["name"] for each in found}) for name, found in reply.items()}

    def _command(self, name: str, **options: Any) -> list[Any]:
        """Send one of Celery's remote control commands. Returns the replies."""
        try:
            from kombu.pidbox import Mailbox

            settings = self._settings
            with cast("RedisEvents | AmqpEvents", self._events).connect() as connection:
                mailbox = Mailbox(settings.control_exchange, "fanout", connection, serializer=settings.serializer)
                return list(mailbox._broadcast(name, **options) or ())
        except Exception as error:
            self._warn(f"Cannot send {name} to its workers", error)
            return []

    def _sighting(self, end: End) -> Sighting:
        attempt, info = end.attempt, end.attempt.info
        served = self._served.get(attempt.worker, (0, None))[1] or self._queues
        queue = attempt.queue or self._settings.queue_of(info.name, served) or UNKNOWN_QUEUE
        known = attempt.started_at and info.enqueued_at and info.waits_since
        run = JobRun.of(
            *(self._connection, queue, info, end.outcome),
            runtime_s=end.runtime_s,
            wait_s=max(0, attempt.started_at - known) if attempt.started_at and known else None,
            host=attempt.worker,
            sent_at=info.enqueued_at,
            started_at=attempt.started_at,
            reason=end.reason,
            error=end.error,
            second_hand=True,
        )
        return Sighting(run, attempt.payload)

    def _warn(self, what: str, error: Exception | None = None, *, quietly: bool = False) -> None:
        if what not in self._warned and (self._enables or not quietly):
            self._warned.add(what)
            log.warning("%s: %s%s.", self._connection, what, f" ({redact(repr(error))})" if error else "")
