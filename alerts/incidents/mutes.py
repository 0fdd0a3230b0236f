"""Mutes: alerts that nobody is told about for a while, fleet-wide."""

import hashlib
import json

from pydantic import BaseModel

from watchbill.alerts.alert import Alert
from watchbill.core.config.globs import matches
from watchbill.core.errors import WatchbillError
from watchbill.core.figures import one_line
from watchbill.core.redis.store import Store

MAX_SECONDS = 90 * 86400
MAX_MUTES = 1000
MAX_TEXT = 500


class Mute(BaseModel):
    """None matches everything. The queue may be a glob."""

    id: str
    connection: str | None = None
    queue: str | None = None
    kind: str | None = None
    name: str | None = None  # of a rule or a supervisor
    job: str | None = None
    host: str | None = None
    until: float
    reason: str = ""

    def covers(self, other: "Alert | Mute") -> bool:
        exact = (getattr(self, field) in (None, getattr(other, field)) for field in ("kind", "name", "job", "host"))
        # A rule and a supervisor may have the same name.
        mistaken = self.name is not None and self.kind is None and other.kind == "rule"
        return self.reaches(other.connection, other.queue) and all(exact) and not mistaken

    def reaches(self, connection: str | None, queue: str | None) -> bool:
        """Whether it covers any alert there."""
        on_queue = self.queue is None or (queue is not None and bool(matches([self.queue], queue)))
        return on_queue and self.connection in (None, connection)

    @property
    def scope(self) -> str:
        """What it applies to, in words."""
        words = [f"{self.kind or 'all'} alerts"]
        if self.name and self.kind not in ("data_lost", "redis_unreachable"):
            words.append(f"of {'rule' if self.kind == 'rule' else 'supervisor'} {self.name}")
        if self.job:
            words.append(f"for job {self.job}")
        if self.host:
            words.append(f"on host {self.host}")
        if place := "/".join(filter(None, [self.connection, self.queue])):
            words.append(f"on {'queue' if self.queue else 'connection'} {place}")
        return one_line(" ".join(words))


class Mutes:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._key = store.key("alerts", "mutes")

    def add(
        self,
        seconds: float,
        *,
        connection: str | None = None,
        queue: str | None = None,
        kind: str | None = None,
        name: str | None = None,
        job: str | None = None,
        host: str | None = None,
        reason: str = "",
    ) -> Mute:
        """Muting the same thing again replaces the earlier mute."""
        if not 0 < seconds <= MAX_SECONDS:
            raise WatchbillError("A mute must last more than 0 seconds and at most 90 days.")
        if any(len(text or "") > MAX_TEXT for text in (connection, queue, kind, name, job, host, reason)):
            raise WatchbillError(f"A mute's names and reason may each have at most {MAX_TEXT} characters.")
        scope = {"connection": connection, "queue": queue, "kind": kind}
        scope |= {"name": name, "job": job, "host": host} if name or job or host else {}
        id = hashlib.sha256(json.dumps([*scope.values()]).encode()).hexdigest()[:8]
        now, stored = self.store.now(), self._stored()
        lapsed = [mute.id for mute in stored if mute.until <= now]
        if sum(mute.until > now and mute.id != id for mute in stored) >= MAX_MUTES:
            raise WatchbillError(f"There are already {MAX_MUTES} mutes. Remove some, or use a glob.")
        mute = Mute(id=id, until=now + seconds, reason=reason, **scope)
        stale = (("HDEL", self._key, each) for each in lapsed)
        self.store.write(*stale, ("HSET", self._key, id, mute.model_dump_json()), ("EXPIRE", self._key, MAX_SECONDS))
        return mute

    def remove(self, id: str) -> bool:
        return bool(self.store.redis.hdel(self._key, id))

    def _stored(self) -> list[Mute]:
        return [Mute.model_validate_json(text) for text in self.store.redis.hvals(self._key)]

    def list(self) -> list[Mute]:
        """The mutes in force, the first to end first."""
        if not (stored := self._stored()):
            return []
        now = self.store.now()
        return sorted((mute for mute in stored if mute.until > now), key=lambda mute: mute.until)
