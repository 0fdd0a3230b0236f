"""Following a failover by name, in which the old primary becomes a replica and keeps its clients.

Only a new connection reaches the new primary. So the first connection to learn that its server was demoted shuts
down all that this process has to that address, including those that only listen and would never get an error.
"""

import contextlib
import os
import re
import socket
import time
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

from redis import ConnectionError as RedisConnectionError
from redis import ConnectionPool, ResponseError
from redis.exceptions import ReadOnlyError

ROLE_CHECK_EVERY = 4

# Redis 6 quotes a script's error inside its own. NOREPLICAS is what a primary says once it has been cut off.
_DEMOTED = re.compile(r"(?:^|-)(?:READONLY|MASTERDOWN|NOREPLICAS|REDIRECT|UNBLOCKED) |^Link with \w+ is down")
_connections: "WeakValueDictionary[int, Any]" = WeakValueDictionary()


class DemotedError(RedisConnectionError):  # type: ignore[misc]
    """The server answers, but is no longer the primary."""


class _Following:
    """Goes before one of redis-py's connection classes."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.role_checked_at = time.monotonic()
        _connections[id(self)] = self

    def read_response(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().read_response(*args, **kwargs)  # type: ignore[misc]
        except ResponseError as error:
            if not (isinstance(error, ReadOnlyError) or _DEMOTED.search(str(error))):
                raise
            _drop_all_like(self)
            raise DemotedError(f"The server takes no writes: {str(error).partition(' script: ')[0]}") from error


@lru_cache(32)  # kombu makes a class for each of its channels
def following(kind: type) -> Any:
    """This connection class, but following failovers by name. Sentinel's classes follow by themselves."""
    if issubclass(kind, _Following) or hasattr(kind, "connect_to"):
        return kind
    return type(kind.__name__, (_Following, kind), {})


class RoleCheckingPool(ConnectionPool):  # type: ignore[misc]
    """A replica answers reads without complaint, so a process that only reads has to ask."""

    def get_connection(self, *args: Any, **kwargs: Any) -> Any:
        connection: Any = super().get_connection(*args, **kwargs)
        if (now := time.monotonic()) - connection.role_checked_at > ROLE_CHECK_EVERY:
            connection.role_checked_at = now
            try:
                if _is_replica(connection):
                    _drop_all_like(connection)
                    connection.connect()
            except BaseException:
                self.release(connection)
                raise
        return connection


def _is_replica(connection: Any) -> bool:
    """By HELLO, since ACLs often forbid ROLE and INFO. A proxy that refuses it follows failovers by itself."""
    with contextlib.suppress(ResponseError):
        connection.send_command("HELLO", 2)
        words = connection.read_response()
        return isinstance(words, list) and (b"role", b"replica") in zip(words[::2], words[1::2], strict=False)
    return False


def _address(connection: Any) -> object:
    return getattr(connection, "path", None) or (connection.host, int(connection.port))


def _drop_all_like(demoted: Any) -> None:
    for reference in _connections.valuerefs():
        other = reference()
        if other and other.pid == os.getpid() and _address(other) == _address(demoted) and (sock := other._sock):
            # Unlike closing, this is safe beside a thread that uses the socket, and it ends a blocking read.
            with contextlib.suppress(OSError):
                socket.socket.shutdown(sock, socket.SHUT_RDWR)
    demoted.disconnect()
