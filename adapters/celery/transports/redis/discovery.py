"""Finding Celery queues that nobody declared. Redis keeps no list of them, so the keys are scanned in small steps."""

import re
from collections.abc import Iterable

from redis import Redis

from watchbill.adapters.celery.transports.redis.excerpts import ends
from watchbill.adapters.celery.transports.redis.transport import CeleryTransport
from watchbill.core.waits.reader import ConnectionMemory
from watchbill.core.waits.scan import ListSearch, pages

_THOROUGH_STEPS = 50  # in the search for bindings
_MAX_REFUSED = 50_000
_BINDING = "_kombu.binding."
_CONTROL = re.compile(r"\.pidbox$|^celeryev(\.|$)|^celeryresults$")
# The rpc:// result backend names its queues by a version 3 UUID.
_REPLIES = re.compile(r"^[0-9a-f]{8}-[0-9a-f]{4}-3[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}$")
_ROUTING_KEY = re.compile(rb'"routing_key": ?"([^"\\]+)"')


def bindings(transport: CeleryTransport, redis: Redis, key: str | bytes) -> list[tuple[str, str, str]]:
    """One exchange's (routing key, pattern, queue)."""
    members = (member.decode(errors="replace") for member in redis.srandmember(key, 5000))
    parts = (member.split(transport.sep, 2) for member in members)
    return [(part[0], part[1], part[2]) for part in parts if len(part) == 3]


def _is_work(name: str) -> bool:
    return bool(name) and not _CONTROL.search(name) and not _REPLIES.match(name)


class Discovery:
    def __init__(self, transport: CeleryTransport, redis: Redis, namespace: str) -> None:
        self._transport, self._redis, self._ours = transport, redis, f"{namespace}:".encode()
        self._calls = 0
        self._lists = ListSearch(redis, transport.key_prefix)
        self._refused: set[bytes] = set()  # lists that are somebody else's
        self._bound: dict[bytes, set[str]] = {}  # by the exchange's key

    def step(self, memory: ConnectionMemory, known: set[str], thorough: bool) -> set[str]:
        if thorough or len(self._refused) > _MAX_REFUSED:
            self._refused.clear()
            self._bound.clear()
        lists = self._keys(self._lists.step(memory, thorough))
        found = self._queues([key for key in lists if self._name(key) not in known])
        # Bindings only add queues that are empty, so they can take their time.
        self._calls += 1
        steps = _THOROUGH_STEPS if thorough else int(self._calls % 30 == 0)
        if thorough:
            memory.cursors["set"] = 0
        for key in self._keys(pages(self._redis, memory, "set", self._transport.bindings_key(""), steps)):
            exchange = key.decode(errors="replace").removeprefix(self._transport.bindings_key(""))
            # A queue that is made on demand has an exchange of its own name, which says nothing new.
            shared = exchange not in known or exchange in ("celery", *self._transport.queues)
            if shared and _is_work(exchange):
                self._bound[key] = {
                    queue for _, _, queue in bindings(self._transport, self._redis, key) if _is_work(queue)
                }
        return found.union(*self._bound.values())

    def _keys(self, found: Iterable[list[bytes]]) -> list[bytes]:
        keys = (key for page in found for key in page)
        return [key for key in dict.fromkeys(keys) if not key.startswith(self._ours) and key not in self._refused]

    def _name(self, key: bytes) -> str:
        name = key.decode(errors="replace").removeprefix(self._transport.key_prefix)
        base, sep, step = name.rpartition(self._transport.sep)
        is_step = sep and step != "0" and step in map(str, self._transport.priority_steps)
        return base if is_step else name

    def _queues(self, keys: list[bytes]) -> set[str]:
        keys = [key for key in keys if _is_work(self._name(key))]
        found = set()
        for key, items in zip(keys, ends(self._redis, keys), strict=True):
            if any(self._is_task(self._name(key), item) for item in items):
                found.add(self._name(key))
            elif any(items):
                self._refused.add(key)
        return found

    def _is_task(self, name: str, item: bytes) -> bool:
        if not (item.startswith(b"{") and b'"properties"' in item and b'"body"' in item):
            return False
        # Another application on this database may have a longer key prefix than ours.
        routed = _ROUTING_KEY.search(item)
        key = routed[1].decode(errors="replace") if routed else name
        other, found, _ = name.rpartition(key)
        if not (found and other):
            return True
        return not self._redis.exists(*(f"{self._transport.key_prefix}{other}{_BINDING}{ex}" for ex in (key, "celery")))
