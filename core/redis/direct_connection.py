"""One connection for the two or three calls that every job costs.

Borrowing a connection from redis-py's pool takes twice the CPU of the call itself.
"""

import os
import threading
from typing import Any

from redis import Redis, SSLConnection
from redis.exceptions import NoScriptError

from watchbill.core.redis.scripts import Script


class DirectConnection:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._connection: Any = None
        self._user: tuple[int, int] | None = None
        # Sentinel's pool is what moves connections to a new master.
        self._direct = not hasattr(redis.connection_pool, "sentinel_manager")

    def run(self, script: Script, *args: Any) -> Any:
        if not self._is_mine():
            return script(self._redis, *args)
        encode = self._connection.encoder.encode
        words = [
            word if type(word) is bytes else str(word).encode() if type(word) in (str, int) else encode(word)
            for word in ("EVALSHA", script.sha, "0", *args)
        ]
        command = b"".join([b"*%d\r\n" % len(words), *[b"$%d\r\n%b\r\n" % (len(word), word) for word in words]])
        try:
            self._connection.send_packed_command([command], False)
            return self._connection.read_response()
        except NoScriptError:
            return script(self._redis, *args)
        except BaseException:
            self._connection.disconnect()
            raise

    def prepare_to_lend(self) -> None:
        """Before forking a child that we will wait for: have a live connection, so that the child needs none."""
        if self._is_mine() and not isinstance(self._connection, SSLConnection):
            try:
                if self._connection.can_read(0):
                    self._connection.disconnect()
            except Exception:
                self._connection.disconnect()  # the child will connect by itself, and wait for Redis if it must

    def borrow(self) -> None:
        """In that child. TLS keeps its state in the process, so such a connection cannot be shared."""
        if self._connection and not isinstance(self._connection, SSLConnection):
            # With our pid, an error shuts the socket down for the parent too, which so never reads a stale reply.
            self._connection.pid, self._user = os.getpid(), (os.getpid(), threading.get_ident())

    def _is_mine(self) -> bool:
        """The first thread of a process to use the connection keeps it; others go through the pool."""
        user = os.getpid(), threading.get_ident()
        if self._direct and (self._user is None or self._user[0] != user[0]):
            self._connection, self._user = self._redis.connection_pool.make_connection(), user
        return user == self._user
