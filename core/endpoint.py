"""Where a Redis server is, and how to open a client on it."""

from dataclasses import dataclass, field
from typing import Any

from redis import ConnectionPool, Redis, RedisError
from redis.connection import parse_url
from redis.sentinel import Sentinel

from watchbill.core.errors import UnreachableError


@dataclass(frozen=True)
class Endpoint:
    """Plain data, so that one process can work it out from the application and hand it to another."""

    options: dict[str, Any] = field(repr=False)  # redis-py's connection arguments
    sentinels: tuple[tuple[str, int], ...] = ()
    master: str | None = None
    sentinel_options: dict[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def from_url(cls, url: str) -> "Endpoint":
        return cls(dict(parse_url(url)))

    @property
    def server(self) -> str:
        """The server alone, without credentials or database."""
        if self.sentinels:
            return f"sentinel master {self.master}"
        return str(self.options.get("path") or f"{self.options.get('host')}:{self.options.get('port', 6379)}")

    @property
    def db(self) -> int:
        return int(self.options.get("db") or 0)

    def __str__(self) -> str:
        return f"{self.server}/{self.db}"

    def connect(self, timeout: float | None = 5) -> Redis:
        """A client that speaks RESP2, returns bytes and never repeats a command by itself. Opens no socket yet."""
        options = {**self.options, "protocol": 2, "socket_timeout": timeout, "socket_connect_timeout": timeout or 5}
        if self.sentinels:
            sentinel_options = {"socket_timeout": 1, **self.sentinel_options}
            return Sentinel(self.sentinels, sentinel_kwargs=sentinel_options, **options).master_for(self.master)
        return Redis(connection_pool=ConnectionPool(**options))

    def check(self) -> None:
        """Raise a WatchbillError unless this is a Redis that Watchbill can use."""
        try:
            with self.connect() as client:
                client.ping()
        except RedisError as error:
            raise UnreachableError(f"Cannot reach Redis at {self}: {error}") from None
