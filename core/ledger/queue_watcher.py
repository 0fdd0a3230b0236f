"""Knowing which queues have a job, without taking it and without asking each of them.

A blocking pop takes the job before anyone owns it, and BLMOVE waits on one key only. Redis's client tracking
tells one connection about the next change to any key that another has read.
"""

import logging
import math
import time
from collections.abc import Iterable, Sequence
from typing import Any

from redis import RedisError, ResponseError

from watchbill.core.ledger.ledger import Ledger
from watchbill.core.process.loop import next_second
from watchbill.core.redis.outage import will_pass

log = logging.getLogger("watchbill.pool")

_GROUP = 32  # queues that one command checks
_REREAD = 20  # queues with jobs or holds that one check reads again
_CHECK_EVERY_UNTRACKED = 0.05


class QueueWatcher:
    def __init__(self, ledger: Ledger, queues: Sequence[str]) -> None:
        self._ledger = ledger
        self._listener = ledger.redis.connection_pool.make_connection()
        self._reader = ledger.redis.connection_pool.make_connection()
        self._keys = {queue: self._keys_of(queue) for queue in queues}
        self._due = {queue: f"{ledger.prefix}due:{queue}".encode() for queue in queues}
        self._queue_of = {key: queue for queue in queues for key in (*self._keys[queue], self._due[queue])}
        self._ready_at: dict[str, float] = {}  # by the monotonic clock; no entry for a queue with nothing in it
        self._unread: set[str] = set()  # Redis will not tell us of their next change
        self._changed: set[str] = set()
        self._tracking = True
        self.fileno: int | None = None
        self.check_at = 0.0
        self.expect(queues)

    def ready(self, now: float) -> set[str]:
        """The queues that may have a job to start."""
        return {queue for queue, at in self._ready_at.items() if at <= now}

    def next_due(self, now: float) -> float:
        return min((at for at in self._ready_at.values() if at > now), default=math.inf)

    def take_changed(self) -> set[str]:
        """The queues that may have changed since the last call."""
        changed, self._changed = self._changed, set()
        return changed

    def expect(self, queues: Iterable[str]) -> None:
        """Take it that these queues have changed."""
        for queue in queues:
            self._ready_at[queue] = 0
            self._unread.add(queue)
            self._changed.add(queue)

    def read(self, ignored: set[str]) -> bool:
        """Find out about the queues that have changed. Returns whether one of them has a job to start."""
        queues = list(self._unread - ignored)
        if not queues:
            return False
        asked = [
            command
            for queue in queues
            for command in [("EXISTS", *self._keys[queue]), ("ZRANGE", self._due[queue], 0, 0, "WITHSCORES")]
        ]
        *answers, (seconds, micros) = self._ask([*asked, ("TIME",)])
        now = time.monotonic()
        for queue, listed, first in zip(queues, answers[::2], answers[1::2], strict=True):
            del self._ready_at[queue]
            if listed or first:
                self._ready_at[queue] = 0 if listed else now + float(first[1]) - int(seconds) - int(micros) / 1e6
        self._unread -= set(queues)
        return any(self._ready_at.get(queue, math.inf) <= now for queue in queues)

    def check(self, now: float) -> None:
        """Client tracking can be refused, or stop without an error, so look for jobs that we have not heard of."""
        quiet = [queue for queue in self._keys if self._ready_at.get(queue, math.inf) > now]
        groups = [quiet[start : start + _GROUP] for start in range(0, len(quiet), _GROUP)]
        asked = [("EXISTS", *(key for queue in group for key in self._absent_keys(queue))) for group in groups]
        for group, found in zip(groups, self._ask(asked), strict=True):
            if found:
                self.expect(group)
        # Reading moves a queue to the end, so they take turns.
        self._unread.update([queue for queue in self._ready_at if queue not in self._unread][:_REREAD])
        if not self._tracking and len(self._keys) <= _GROUP:
            self._changed.update(self._keys)  # other hosts may have taken jobs between two checks
        self.check_at = next_second(now) if self._tracking else now + _CHECK_EVERY_UNTRACKED * max(1, len(groups))

    def hear(self) -> None:
        """Call it when `fileno` can be read."""
        try:
            while self._listener.can_read(0):
                keys = self._listener.read_response()[2]  # None after a flush
                self.expect(self._keys if keys is None else [self._queue_of[key] for key in keys])
        except RedisError:
            self.reset()

    def reset(self) -> None:
        self.fileno, self.check_at = None, 0
        self.expect(self._keys)
        self._listener.disconnect()
        self._reader.disconnect()

    def _keys_of(self, queue: str) -> list[bytes]:
        lists = self._ledger.transport.lists(queue)
        lines = (f"{self._ledger.prefix}{line}:{key}" for line in ("lane", "turns") for key in lists)
        return [key.encode() for key in (*lists, *lines)]

    def _absent_keys(self, queue: str) -> list[bytes]:
        return self._keys[queue] if queue in self._ready_at else [*self._keys[queue], self._due[queue]]

    def _ask(self, commands: list[tuple[Any, ...]]) -> list[Any]:
        try:
            # Left to connect by itself, a Sentinel's connection skips asking for the master and goes to localhost.
            self._reader.connect()
            if self.fileno is None and self._tracking:
                self._track()
            return _exchange(self._reader, commands)
        except RedisError:
            self.reset()
            raise

    def _track(self) -> None:
        self._listener.connect()
        try:
            [listener] = _exchange(self._listener, [("CLIENT", "ID")])
            _exchange(self._listener, [("SUBSCRIBE", "__redis__:invalidate")])
            _exchange(self._reader, [("CLIENT", "TRACKING", "ON", "REDIRECT", listener)])
        except ResponseError as error:
            if will_pass(error):
                raise
            log.warning("This Redis refuses client tracking (%s), so idle queues are polled", error)
            self._tracking = False
            self._listener.disconnect()
        else:
            self.fileno = self._listener._sock.fileno()  # redis-py has no public way to the socket


def _exchange(connection: Any, commands: list[tuple[Any, ...]]) -> list[Any]:
    if commands:
        connection.send_packed_command(connection.pack_commands(commands), check_health=False)
    return [connection.read_response() for _ in commands]
