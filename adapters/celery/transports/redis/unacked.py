"""Messages that stock workers have taken and not acknowledged: prefetched jobs, countdowns, and late-acked ones."""

import contextlib
import heapq
import json
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from redis import Redis, ResponseError

from watchbill.adapters.celery.messages import describe
from watchbill.adapters.celery.transports.redis.discovery import bindings
from watchbill.adapters.celery.transports.redis.excerpts import from_hash
from watchbill.adapters.celery.transports.redis.transport import CeleryTransport
from watchbill.core.job import JobInfo
from watchbill.core.waits.reader import Allowance, Stored

_PAGE = 1000
_COUNTDOWNS_IN_FULL = 2000  # beyond so many messages, only a countdown's time and queue are remembered
_MAX_IN_FULL, MAX_UNACKED = 20_000, 500_000
_MAX_TAG = 100


class Taken(NamedTuple):
    tag: str
    at: float  # by the worker's clock
    queue: str
    list_index: int
    info: JobInfo


class _Countdown(NamedTuple):
    due: float
    tag: bytes
    at: float
    queue: str


class Unacked:
    """Each message is read once, and a countdown once more when it is due."""

    def __init__(self, transport: CeleryTransport, redis: Redis) -> None:
        self._transport, self._redis = transport, redis
        self._messages = transport.key_prefix + transport.unacked_key
        self._index = transport.key_prefix + transport.unacked_index_key
        self._known: dict[bytes, Taken | None] = {}  # None for an entry that is no message
        self._later: dict[bytes, _Countdown] = {}
        self._soonest: list[_Countdown] = []  # a heap of those
        self._to_confirm: list[bytes] = []
        self._routes: dict[tuple[str, str], str] = {}
        self._offset = 0  # from the newest, where the search for unread entries goes on
        self.countdowns: Counter[str] = Counter()  # by queue, those that `read` leaves out
        self.error: str | None = None  # why no entry can be read
        self.whole = True  # whether every entry has been read
        self.followed = True  # whether an entry that is new to this read has been taken since the last

    def read(self, now: float, allowance: Allowance) -> list[Taken]:
        """In the order in which they were taken."""
        self._routes.clear()
        try:
            size, self.error = self._redis.zcard(self._index), None
        except ResponseError as error:
            if "WRONGTYPE" not in str(error):
                raise
            size, self.error = 0, f'the key "{self._index}" is not the sorted set that Celery keeps there'
        self.followed = self.whole and size <= _PAGE
        if size <= _PAGE:
            present = self._page(0) if size else {}
            self._known = {tag: self._known[tag] for tag in present if tag in self._known}
            self._later, self._soonest, self._to_confirm, self.countdowns = {}, [], [], Counter()
            self.whole = self._learn(present, now, allowance)
        else:
            self._forget_gone(size)
            self.whole = self._learn_due(now, allowance) and self._learn_new(now, allowance)
        return sorted(filter(None, self._known.values()), key=lambda taken: taken.at)

    def previews(self, taken: list[Taken]) -> list[Stored]:
        found = []
        for excerpt in from_hash(self._redis, self._messages, [one.tag for one in taken], "preview"):
            try:
                found.append(excerpt.stored(json.dumps(json.loads(excerpt.text)[0]).encode()))
            except ValueError:
                found += [excerpt.stored(excerpt.text)] if excerpt.size else []
        return found

    def pages(self, size: int) -> Iterator[list[tuple[Taken, bytes]]]:
        """Each entry with its message, newest first."""
        offset = 0
        while tags := self._redis.zrevrange(self._index, offset, offset + size - 1):
            texts = [excerpt.text for excerpt in from_hash(self._redis, self._messages, tags, "measurable")]
            parsed = ((self._parse(tag, 0, text), text) for tag, text in zip(tags, texts, strict=True))
            yield [(taken, json.dumps(json.loads(text)[0]).encode()) for taken, text in parsed if taken]
            offset += size

    def _page(self, offset: int) -> dict[bytes, float]:
        return dict(reversed(self._redis.zrevrange(self._index, offset, offset + _PAGE - 1, withscores=True)))

    def _forget_gone(self, size: int) -> None:
        """What has gone must not raise an alarm. Countdowns seldom go before their time, so they take turns."""
        self._to_confirm = self._to_confirm or list(self._later)
        count = _PAGE + min(20 * _PAGE, max(0, len(self._later) - size))
        tags = [*self._known, *self._to_confirm[-count:]]
        del self._to_confirm[-count:]
        for start in range(0, len(tags), _PAGE):
            asked = tags[start : start + _PAGE]
            for tag, score in zip(asked, self._redis.zmscore(self._index, asked), strict=True):
                if score is None:
                    self._forget(tag)

    def _forget(self, tag: bytes) -> None:
        self._known.pop(tag, None)
        if countdown := self._later.pop(tag, None):
            self.countdowns[countdown.queue] -= 1
            if len(self._soonest) > 2 * len(self._later) + _PAGE:
                self._soonest = sorted(self._later.values())

    def _learn_due(self, now: float, allowance: Allowance) -> bool:
        due: dict[bytes, float] = {}
        while self._soonest and self._soonest[0].due <= now and len(due) + len(self._known) < _MAX_IN_FULL:
            if (countdown := heapq.heappop(self._soonest)).tag in self._later:
                due[countdown.tag] = countdown.at
                self._forget(countdown.tag)
        return self._learn(due, now, allowance)

    def _learn_new(self, now: float, allowance: Allowance) -> bool:
        """Read the newest entries, and then go back through the others until the count adds up."""
        size = self._redis.zcard(self._index)
        if not self._learn(self._page(0), now, allowance):
            return False
        resumed, self._offset = self._offset > 0, self._offset or _PAGE
        while len(self._known) + len(self._later) < size and self._offset < size:
            if not self._learn(self._page(self._offset), now, allowance):
                return False
            self._offset += _PAGE
        self._offset = 0
        # Entries that came during a search of several samples may lie behind it.
        return not resumed or len(self._known) + len(self._later) >= size

    def _learn(self, entries: dict[bytes, float], now: float, allowance: Allowance) -> bool:
        """False if some are left unread."""
        new = [tag for tag in entries if tag not in self._known and tag not in self._later]
        excerpts = from_hash(self._redis, self._messages, new, "measurable")
        for tag in new:
            if allowance.spent or len(self._known) >= _MAX_IN_FULL or len(self._later) >= MAX_UNACKED:
                return False
            excerpt = next(excerpts)
            allowance.spend(1, excerpt.size)
            taken = self._parse(tag, entries[tag], excerpt.text)
            if taken and (due := taken.info.due or 0) > now and len(self._known) >= _COUNTDOWNS_IN_FULL:
                self._later[tag] = _Countdown(due, tag, taken.at, taken.queue)
                heapq.heappush(self._soonest, self._later[tag])
                self.countdowns[taken.queue] += 1
            else:
                self._known[tag] = taken
        return True

    def _parse(self, tag: bytes, at: float, text: bytes) -> Taken | None:
        try:
            message, exchange, routing_key = json.loads(text)
            queue = self._queue_of(exchange, routing_key)
            index = self._list_index(message)
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError, OverflowError, re.error):
            return None
        info = describe(json.dumps(message).encode())
        return Taken(tag[:_MAX_TAG].decode(errors="replace"), at, queue, index, info)

    def _list_index(self, message: dict[str, Any]) -> int:
        return max(0, bisect_right(self._transport.priority_steps, int(message["properties"].get("priority") or 0)) - 1)

    def _queue_of(self, exchange: str, routing_key: str) -> str:
        route = exchange, str(routing_key)
        if route not in self._routes:
            table = []
            with contextlib.suppress(ResponseError):
                table = (
                    bindings(self._transport, self._redis, self._transport.bindings_key(exchange)) if exchange else []
                )
            bound = [
                queue for key, pattern, queue in table if key == route[1] or (pattern and re.match(pattern, route[1]))
            ]
            self._routes[route] = min(bound, default=route[1])
        return self._routes[route]
