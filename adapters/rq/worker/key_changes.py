"""Hearing which of many keys have changed, by Redis's client tracking, so that none has to be polled."""

from collections.abc import Iterable
from typing import Any

from redis import Redis, RedisError, ResponseError

from watchbill.core.redis.outage import will_pass


class KeyChanges:
    def __init__(self, redis: Redis, keys: Iterable[str]) -> None:
        self._keys = set(keys)
        self._listener, self._reader = (redis.connection_pool.make_connection() for _ in range(2))
        self._connected = self._refused = False

    def take(self, also: Iterable[str]) -> set[str]:
        """`also`, and the keys that may have changed since the last call. All of them where Redis will not say."""
        if self._refused:
            return self._keys
        try:
            changed = {*also, *self._heard()} if self._connected else self._connect()
            _ask(self._reader, "EXISTS", *changed)  # Redis tells of one change to a key after each read
        except RedisError as error:
            self.reset()
            self._refused = isinstance(error, ResponseError) and not will_pass(error)
            return self._keys
        return changed

    def reset(self) -> None:
        self._connected = False
        self._listener.disconnect()
        self._reader.disconnect()

    def _heard(self) -> set[str]:
        changed: set[str] = set()
        while self._listener.can_read(0):
            keys = self._listener.read_response()[2]  # None after a flush
            changed |= self._keys if keys is None else {key.decode() for key in keys}
        return changed

    def _connect(self) -> set[str]:
        # Left to connect by itself, a Sentinel's connection skips asking for the master.
        self._listener.connect()
        self._reader.connect()
        listener = _ask(self._listener, "CLIENT", "ID")
        _ask(self._listener, "SUBSCRIBE", "__redis__:invalidate")
        _ask(self._reader, "CLIENT", "TRACKING", "ON", "REDIRECT", listener)
        self._connected = True
        return self._keys


def _ask(connection: Any, *command: Any) -> Any:
    connection.send_command(*command, check_health=False)
    return connection.read_response()
