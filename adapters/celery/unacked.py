"""Messages that stock workers have taken and not acknowledged: prefetched jobs, countdowns, and late-acked ones."""

import json
import re
from bisect import bisect_right
from itertools import islice
from typing import Any, NamedTuple

from redis import Redis

from watchbill.adapters.celery.broker import CeleryBroker
from watchbill.adapters.celery.discovery import bindings
from watchbill.core.job import JobInfo

_PAGE = 500
_THOROUGH_PAGES = 20
_MAX_REMEMBERED = 20_000


class Taken(NamedTuple):
    tag: str
    at: float  # by the worker's clock
    queue: str
    list_index: int
    info: JobInfo


class Unacked:
    """Each message is read once. Of very many, a sample reads both ends and the next page between them."""

    def __init__(self, broker: CeleryBroker, redis: Redis) -> None:
        self._broker, self._redis = broker, redis
        self._messages = broker.key_prefix + broker.unacked_key
        self._index = broker.key_prefix + broker.unacked_index_key
        self._known: dict[bytes, Taken] = {}
        self._routes: dict[tuple[str, str], str] = {}
        self._offset = _PAGE
        self.whole = True  # whether the last call read every entry

    def read(self, now: float, thorough: bool) -> list[Taken]:
        """In the order in which they were taken."""
        present = dict(self._page(0))
        self.whole = len(present) < _PAGE
        if not self.whole:
            present |= self._further(present, now, thorough)
        known = {tag: self._known[tag] for tag in present if tag in self._known}
        new = iter([tag for tag in present if tag not in known])
        while tags := list(islice(new, 100)):
            for tag, text in zip(tags, self._redis.hmget(self._messages, tags), strict=True):
                if text and (taken := self._parse(tag, present[tag], text)):
                    known[tag] = taken
        self._known = dict(islice(known.items(), _MAX_REMEMBERED))
        self._routes.clear()
        return sorted(known.values(), key=lambda taken: taken.at)

    def messages(self, taken: list[Taken]) -> list[bytes]:
        texts = self._redis.hmget(self._messages, [one.tag for one in taken]) if taken else []
        return [json.dumps(json.loads(text)[0]).encode() for text in texts if text]

    def _page(self, offset: int) -> list[tuple[bytes, float]]:
        return list(self._redis.zrange(self._index, offset, offset + _PAGE - 1, withscores=True))

    def _further(self, first: dict[bytes, float], now: float, thorough: bool) -> dict[bytes, float]:
        size = self._redis.zcard(self._index)
        found = dict(self._page(max(0, size - _PAGE)))
        for _ in range(min(_THOROUGH_PAGES if thorough else 1, (size - 1) // _PAGE)):
            found.update(self._page(self._offset))
            self._offset = self._offset + _PAGE if self._offset + _PAGE < size else _PAGE
        rest = {tag: taken for tag, taken in self._known.items() if tag not in found and tag not in first}
        # A countdown stays where it is until it is due. Any other may have gone, and must not raise an alarm.
        due = [tag for tag, taken in rest.items() if (taken.info.due or 0) <= now][: 2 * _PAGE]
        scores = self._redis.zmscore(self._index, due) if due else []
        found.update((tag, score) for tag, score in zip(due, scores, strict=True) if score is not None)
        later = ((tag, taken.at) for tag, taken in rest.items() if (taken.info.due or 0) > now)
        found.update(islice(later, max(0, size - len(first | found))))
        return found

    def _parse(self, tag: bytes, at: float, text: bytes) -> Taken | None:
        try:
            message, exchange, routing_key = json.loads(text)
            queue = self._queue_of(exchange, routing_key)
            index = self._list_index(message)
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError, re.error):
            return None
        info = self._broker.describe(json.dumps(message).encode(), {})
        return Taken(tag.decode(errors="replace"), at, queue, index, info)

    def _list_index(self, message: dict[str, Any]) -> int:
        return max(0, bisect_right(self._broker.priority_steps, int(message["properties"].get("priority") or 0)) - 1)

    def _queue_of(self, exchange: str, routing_key: str) -> str:
        route = exchange, str(routing_key)
        if route not in self._routes:
            table = bindings(self._broker, self._redis, self._broker.bindings_key(exchange)) if exchange else []
            bound = [
                queue for key, pattern, queue in table if key == route[1] or (pattern and re.match(pattern, route[1]))
            ]
            self._routes[route] = min(bound, default=route[1])
        return self._routes[route]
