"""Sending each due run once, from any number of hosts.

An entry's cursor says when it last ran, and is kept in the Redis that takes the job. One script moves it and queues the
job, so no kill, freeze or lost reply can part the two, and nothing rests on a lock. Every host stands by to send what
the leader has not. Only the leader adds, changes and removes entries, so hosts on different code do not fight.
"""

import json
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from redis import RedisError

from watchbill.core.ledger import Ledger
from watchbill.core.redis.full_redis import Command
from watchbill.core.redis.outage import Failover, will_pass
from watchbill.core.schedules.entry import Entry, Listing

log = logging.getLogger("watchbill.schedules")

LEADERS_TURN = 0.25  # seconds for which the other hosts leave a due run to the leader
LEADERS_CATCH_UP = 30  # and one that is this late, since only the leader knows whether something else has sent it
RETRY = 5
_DECISION_HOLDS = 2  # a host that was frozen for longer decides again, or it would catch up twice
_PREPARED_KEPT = 60
_REMOVED_KEPT = 7 * 86400


class _NotBuiltError(Exception):
    """Even an outage, as of the result backend, is then this entry's alone."""


class Cursor(NamedTuple):
    last: float
    when: str
    what: str
    sent: bool = False  # under this definition
    removed_at: float | None = None

    @classmethod
    def stored(cls, text: bytes | None) -> "Cursor | None":
        return cls(*json.loads(text)[: len(cls._fields)]) if text else None


def what_of(entry: Entry) -> str:
    return f"{entry.job} {entry.call} {entry.queue} {entry.host_zone}"


def adopted(cursor: Cursor | None, entry: Entry, now: float, others_sent_at: float | None) -> Cursor:
    """The cursor for the entry as it is now. One that is new, changed or enabled again has nothing to catch up."""
    known = [at for at in (cursor and cursor.last, entry.last_sent, others_sent_at) if at is not None]
    if cursor is None:
        known = known or [now if entry.first is None else entry.first]
    elif cursor.removed_at is None and cursor.when == entry.when:
        return Cursor(max(known), entry.when, what_of(entry), cursor.sent)
    else:
        known.append(entry.first or 0 if entry.interval or entry.once else now)
    return Cursor(max(known), entry.when, what_of(entry))


def moved(cursor: Cursor, entry: Entry, due: float | None, now: float) -> Cursor:
    """An interval keeps its rhythm. After a delay it counts from now, so that it catches up only once."""
    on_time = entry.interval and due is not None and 0 <= now - due < min((due - cursor.last) / 2, RETRY)
    return cursor._replace(last=due if due is not None and on_time else now, sent=True)


class Sender:
    def __init__(self, ledger: Ledger, reread: Callable[[], Listing]) -> None:
        self._ledger, self._reread = ledger, reread
        self._failover = Failover(ledger.redis)
        self._listing: Listing | None = None
        self._leads = False
        self._look_at: dict[str, float] = {}  # by the monotonic clock
        self._prepared: dict[str, tuple[bytes, float, list[Command]]] = {}
        self._failing_since: dict[str, float] = {}
        self.unsent: dict[str, str] = {}  # by key: why

    def step(self, listing: Listing, others_sent_at: Mapping[str, float], *, leads: bool) -> float:
        """Returns the seconds until the next."""
        self._failover.check()
        if listing is not self._listing or leads != self._leads:
            if leads:
                self._mark_removed(listing)
            self._listing, self._leads = listing, leads
            self._look_at = {key: 0 for key, entry in listing.entries.items() if entry.prepare}
        began = time.monotonic()
        for key in sorted((key for key, at in self._look_at.items() if at <= began), key=self._look_at.__getitem__):
            if time.monotonic() - began > 1:
                break  # the election is due
            # Redis's clock can jump, so no pause is long.
            self._look_at[key] = min(self._try(listing.entries[key], others_sent_at.get(key)), 60) + time.monotonic()
        return max(0, min(self._look_at.values(), default=began + 60) - time.monotonic())

    def _try(self, entry: Entry, others_sent_at: float | None) -> float:
        try:
            pause = self._attend(entry, others_sent_at)
        except Exception as error:
            if isinstance(error, RedisError) and will_pass(error):
                raise
            # Only its type, since the application's errors can quote the job's arguments.
            kind = type(error.__cause__ if isinstance(error, _NotBuiltError) else error).__name__
            if entry.key not in self.unsent:
                log.warning("Cannot send %s (%s); trying again", entry.name, kind)
                self._failing_since[entry.key] = time.monotonic()
            self.unsent[entry.key] = f"It could not be sent ({kind})."
            return min(0.1 + (time.monotonic() - self._failing_since[entry.key]) / 2, RETRY)
        self.unsent.pop(entry.key, None)
        return pause

    def _attend(self, entry: Entry, others_sent_at: float | None) -> float:
        """Returns the seconds until it needs attention again."""
        text, now = self._ledger.periodic_cursor(entry.key), self._ledger.now()
        cursor = Cursor.stored(text)
        if self._leads and (wanted := adopted(cursor, entry, now, others_sent_at)) != cursor:
            self._replace(entry.key, text, wanted, now)
            return 0
        if cursor is None or cursor.removed_at or (cursor.when, cursor.what) != (entry.when, what_of(entry)):
            return 1
        if entry.once and cursor.sent:  # the host that sent it may have died before it could say so
            self._tell(entry, cursor.last)
            return 60
        due = entry.next_after(cursor.last)
        if not self._leads and (due is None or now - due > LEADERS_CATCH_UP):
            return RETRY
        if due is not None and (left := due + (0 if self._leads else LEADERS_TURN) - now) > 0:
            return left
        if left := entry.wait(cursor.last, now) if entry.wait else 60 * (due is None):
            return left
        if self._leads or self._reread() is self._listing:  # it may have been disabled a moment ago
            self._send(entry, text, cursor, due)
        return 0

    def _send(self, entry: Entry, text: bytes, cursor: Cursor, due: float | None) -> None:
        assert entry.prepare
        # Built once, since a task's `apply_async` may take a lock, and then decline to send the job again.
        for_cursor, built_at, commands = self._prepared.pop(entry.key, (b"", 0, []))
        if for_cursor != text or time.monotonic() - built_at > _PREPARED_KEPT:
            try:
                built_at, commands = time.monotonic(), entry.prepare()
            except Exception as error:
                raise _NotBuiltError from error
        self._prepared[entry.key] = text, built_at, commands
        now = self._ledger.now()
        following = moved(cursor, entry, due, now)
        if self._replace(entry.key, text, following, now, commands):
            del self._prepared[entry.key]
            log.info("Sent the periodic job %s (%s)", entry.name, entry.job)
            self._tell(entry, following.last)

    def _tell(self, entry: Entry, at: float) -> None:
        try:
            if entry.sent:
                entry.sent(at)
        except Exception as error:
            log.warning("Cannot note the run of %s in its scheduler's records (%s)", entry.name, type(error).__name__)

    def _mark_removed(self, listing: Listing) -> None:
        """Their cursors stay for a while: during a deploy an entry can go and come back."""
        now = self._ledger.now()
        for field, text in self._ledger.periodic_cursors():
            key, cursor = field.decode(), Cursor.stored(text)
            if cursor and key not in listing.entries and key not in listing.broken:
                self._prepared.pop(key, None)
                self.unsent.pop(key, None)
                if cursor.removed_at is None:
                    self._replace(key, text, cursor._replace(removed_at=now), now + RETRY)
                elif now - cursor.removed_at > _REMOVED_KEPT:
                    self._replace(key, text, None, now + RETRY)

    def _replace(self, key: str, old: bytes, new: Cursor | None, now: float, commands: Sequence[Command] = ()) -> bool:
        words = (word for command in commands for word in (len(command), *command))
        text = json.dumps(new) if new else ""
        return bool(self._ledger.run("send_periodic", key, old, text, now + _DECISION_HOLDS, *words))
