"""The fleet's incidents and outboxes, in the store. A change and its notifications are written together."""

import hashlib
import uuid
from collections.abc import Callable
from typing import Protocol

from pydantic import BaseModel, ValidationError

from watchbill.alerts.incidents import chart_marks
from watchbill.alerts.incidents.state import Notification, Outcome, State, Thread
from watchbill.core.redis.scripts import Script, lua
from watchbill.core.redis.store import Store

RETENTION = 7 * 86400
MAX_NOTIFICATIONS = 2000  # for each destination; past it the oldest go
MAX_BYTES = 4_000_000  # for the incidents, for each outbox, and for all threads together

_CLAIM = Script(lua(__package__, "claim"))
_SETTLE = Script(lua(__package__, "settle"))
_UPDATE = Script(lua(__package__, "update"))


class Outbox(Protocol):
    """Notifications in order, for each destination. One sender at a time has the first of them."""

    def update(self, change: Callable[[State], Outcome]) -> Outcome: ...

    def claim(self, destination: str, seconds: float) -> Notification | float | None:
        """The next notification, ours for `seconds`; or how long until it may be tried; or None if there is none."""

    def settle(self, notification: Notification, pause: float, error: str | None = None) -> None:
        """End the claim, and let nobody send for `pause` seconds. With an `error` the notification stays first."""

    def thread(self, notification_id: str) -> Thread | None: ...

    def keep_thread(self, thread: Thread) -> None: ...


class Backlog(BaseModel):
    """A destination that is not taking its messages."""

    destination: str
    waiting: int
    error: str


class IncidentStore:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._state, self._errors = store.key("alerts", "incidents"), store.key("alerts", "errors")
        self._sender = uuid.uuid4().hex
        self._remembered = State().model_dump_json()

    def state(self) -> State:
        return self._parse(self.store.redis.get(self._state))

    def update(self, change: Callable[[State], Outcome]) -> Outcome:
        """Apply `change` atomically. It is called again if another checker got in first."""
        while True:
            stored = self.store.redis.get(self._state) or b""
            state = self._parse(stored)
            outcome = change(state)
            text = _within_bounds(state)
            commands: list[tuple[str | float, ...]] = [("SET", self._state, text, "EX", RETENTION)]
            for notification in outcome.notifications:
                outbox = self._outbox(notification.destination)
                commands += [("RPUSH", outbox, notification.model_dump_json()), ("EXPIRE", outbox, RETENTION)]
            commands += chart_marks.writes(self.store, outcome.marks)
            words = (word for command in commands for word in (len(command), *command))
            digest = hashlib.sha1(stored, usedforsecurity=False).hexdigest()
            if _UPDATE(self.store.redis, self._state, digest, MAX_NOTIFICATIONS, MAX_BYTES, *words):
                self._remembered = text
                return outcome

    def claim(self, destination: str, seconds: float) -> Notification | float | None:
        found = _CLAIM(self.store.redis, self._outbox(destination), self._sender, round(seconds * 1000))
        if isinstance(found, int):
            return found / 1000
        return (
            Notification.model_validate_json(found).model_copy(update={"tried_at": self.store.now()}) if found else None
        )

    def settle(self, notification: Notification, pause: float, error: str | None = None) -> None:
        name, text = notification.destination, notification.model_dump_json()
        ending = round(pause * 1000) + 1, self._errors, name, error or "", RETENTION
        _SETTLE(self.store.redis, self._outbox(name), self._sender, text, *ending)

    def thread(self, notification_id: str) -> Thread | None:
        text = self.store.redis.getex(self.store.key("alerts", "thread", notification_id), ex=RETENTION)
        return Thread.model_validate_json(text) if text else None

    def keep_thread(self, thread: Thread) -> None:
        """The oldest make room. What follows one of those goes to the channel."""
        redis, index, id = self.store.redis, self.store.key("alerts", "threads"), thread.notification.id
        text = thread.model_dump_json(by_alias=True)
        self.store.write(
            ("SET", self.store.key("alerts", "thread", id), text, "EX", RETENTION),
            ("LPUSH", index, f"{len(text.encode())} {id}"),
            ("EXPIRE", index, RETENTION),
        )
        room = MAX_BYTES
        for entry in redis.lrange(index, 0, -1):
            size, id = entry.decode().split()
            if (room := room - int(size)) < 0:
                self.store.write(("DEL", self.store.key("alerts", "thread", id)), ("LREM", index, -1, entry.decode()))

    def backlogs(self) -> list[Backlog]:
        return [
            Backlog(destination=name.decode(), waiting=waiting, error=error.decode())
            for name, error in sorted(self.store.redis.hgetall(self._errors).items())
            if (waiting := self.store.redis.llen(self._outbox(name.decode())))
        ]

    def _outbox(self, destination: str) -> str:
        return self.store.key("alerts", "outbox", destination)

    def _parse(self, text: bytes | None) -> State:
        # A Redis that restarts empty must not make us announce an open incident twice.
        try:
            return State.model_validate_json(text or self._remembered)
        except ValidationError:  # Nor may a damaged record stop every check from now on.
            return State.model_validate_json(self._remembered)


def _within_bounds(state: State) -> str:
    """Closed incidents go first, then those that have not been seen for longest."""
    while len((text := state.model_dump_json()).encode()) > MAX_BYTES and state.incidents:
        ranked = sorted(state.incidents.items(), key=lambda each: (each[1].closed_at is None, each[1].last_seen))
        state.incidents = dict(ranked[len(ranked) // 10 + 1 :])
    return text
