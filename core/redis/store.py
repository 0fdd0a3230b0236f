"""The Redis that holds fleet-wide state: metrics, alerts, keys, budgets and controls."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

from redis import Redis

from watchbill.core.errors import ConfigError
from watchbill.core.redis.endpoint import Endpoint
from watchbill.core.redis.scripts import Script, lua

# Raise it only together with a tested migration: stored state must open in every later release.
FORMAT = 1

_WRITE = Script(lua(__package__, "write"))


def check_format(redis: Redis, namespace: str) -> None:
    """Refuse state that a later release wrote in a format that this one does not know."""
    found = int(redis.get(f"{namespace}:format") or FORMAT)
    if found > FORMAT:
        raise ConfigError(f"Redis holds Watchbill state in format {found}; this release reads {FORMAT}. Upgrade it.")


def for_each(redis: Redis, command: str, keys: Iterable[bytes | str], *arguments: Any) -> list[Any]:
    """The replies to one command for each of the keys, in one round trip."""
    with redis.pipeline(transaction=False) as pipe:
        for key in keys:
            getattr(pipe, command)(key, *arguments)
        return list(pipe.execute())


class Store:
    def __init__(self, endpoint: Endpoint, namespace: str = "watchbill", timeout: float = 5) -> None:
        self.endpoint = endpoint
        self.namespace = namespace
        self.redis = endpoint.connect(timeout)

    def key(self, *parts: str | int) -> str:
        """A key under our namespace. Parts are quoted, so no name can reach into another's key."""
        return ":".join([self.namespace, *(quote(str(part), safe="", errors="surrogatepass") for part in parts)])

    def now(self) -> float:
        """The Redis clock, which every host shares."""
        seconds, micros = self.redis.time()
        return float(seconds + micros / 1e6)

    def write(self, *commands: tuple[str | float, ...]) -> None:
        """Run commands as one step, even on a full Redis. Only for small records that have a bound."""
        _WRITE(self.redis, self.key(""), *(word for words in commands for word in (len(words), *words)))

    def mark(self) -> None:
        """Record that the fleet's state lives in this database, and in which format."""
        self.write(("SET", self.key("format"), FORMAT, "NX"), ("SET", self.key("store"), 1, "NX"))
