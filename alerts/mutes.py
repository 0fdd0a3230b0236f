"""Mutes: alerts that nobody is told about for a while, fleet-wide."""

import hashlib
import json

from pydantic import BaseModel

from watchbill.alerts.alert import Alert
from watchbill.core.errors import WatchbillError
from watchbill.core.globs import matches
from watchbill.core.store import Store

MAX_SECONDS = 90 * 86400
MAX_MUTES = 1000
MAX_TEXT = 500


class Mute(BaseModel):
    """None matches everything. The queue may be a glob."""

    id: str
    connection: str | None = None
    queue: str | None = None
    kind: str | None = None
    until: float
    reason: str = ""

    def covers(self, alert: Alert) -> bool:
        return (
            self.connection in (None, alert.connection)
            and self.kind in (None, alert.kind)
            and (self.queue is None or (alert.queue is not None and bool(matches([self.queue], alert.queue))))
        )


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
        reason: str = "",
    ) -> Mute:
        """Muting the same thing again replaces the earlier mute."""
        if not 0 < seconds <= MAX_SECONDS:
            raise WatchbillError("A mute must last more than 0 seconds and at most 90 days.")
        if any(len(text or "") > MAX_TEXT for text in (connection, queue, kind, reason)):
            raise WatchbillError(f"A mute's names and reason may each have at most {MAX_TEXT} characters.")
        id = hashlib.sha256(json.dumps([connection, queue, kind]).encode()).hexdigest()[:8]
        now, stored = self.store.now(), self._stored()
        lapsed = [mute.id for mute in stored if mute.until <= now]
        if sum(mute.until > now and mute.id != id for mute in stored) >= MAX_MUTES:
            raise WatchbillError(f"There are already {MAX_MUTES} mutes. Remove some, or use a glob.")
        mute = Mute(id=id, connection=connection, queue=queue, kind=kind, until=now + seconds, reason=reason)
        with self.store.redis.pipeline() as pipe:
            if lapsed:
                pipe.hdel(self._key, *lapsed)
            pipe.hset(self._key, id, mute.model_dump_json()).expire(self._key, MAX_SECONDS).execute()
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
