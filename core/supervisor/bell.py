"""Hearing at once that a queue has a job, without taking it and without polling.

A blocking pop takes the job before anyone owns it, and BLMOVE waits on one key only. Redis's client tracking
tells one connection about the next change to any key that another has read.
"""

import logging
from typing import Any

from redis import Redis, RedisError, ResponseError

from watchbill.core.outage import will_pass

log = logging.getLogger("watchbill.pool")

POLL_WITHOUT_TRACKING = 0.05


class Bell:
    def __init__(self, redis: Redis) -> None:
        self._listener = redis.connection_pool.make_connection()
        self._reader = redis.connection_pool.make_connection()
        self.fileno: int | None = None
        self.armed = False
        self.works = True

    def arm(self, keys: list[str]) -> bool:
        """Ring at the next change to one of the keys. Returns whether any of them exists now."""
        try:
            if self.fileno is None:
                self._connect()
            exists = bool(self._ask(self._reader, "EXISTS", *keys))
        except RedisError as error:
            self.reset()
            if not isinstance(error, ResponseError) or will_pass(error):
                raise
            log.warning("This Redis refuses client tracking (%s), so idle queues are polled", error)
            self.works = False
            return True
        self.armed = True
        return exists

    def hear(self) -> None:
        self.armed = False
        try:
            while self._listener.can_read(0):
                self._listener.read_response()
        except RedisError:
            self.reset()

    def reset(self) -> None:
        self.fileno, self.armed = None, False
        self._listener.disconnect()
        self._reader.disconnect()

    def _connect(self) -> None:
        # Left to connect by itself, a Sentinel's connection skips asking for the master and goes to localhost.
        self._listener.connect()
        self._reader.connect()
        listener = self._ask(self._listener, "CLIENT", "ID")
        self._ask(self._listener, "SUBSCRIBE", "__redis__:invalidate")
        self._ask(self._reader, "CLIENT", "TRACKING", "ON", "REDIRECT", listener)
        self.fileno = self._listener._sock.fileno()  # redis-py has no public way to the socket

    @staticmethod
    def _ask(connection: Any, *command: str) -> Any:
        connection.send_command(*command, check_health=False)
        return connection.read_response()
