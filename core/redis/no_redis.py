"""What stands for the store where there is none: a broker outside Redis can be watched without one."""

from typing import Any, NoReturn

from redis import Connection, ConnectionPool, Redis
from redis import ConnectionError as RedisConnectionError

from watchbill.core.errors import ConfigError
from watchbill.core.redis.endpoint import Endpoint

NEEDS_A_STORE = (
    "This needs a Redis to record jobs in, and neither the broker nor the result backend is one. "
    'Set [store] url = "redis://HOST:PORT/DB".'
)


class NoRedisError(RedisConnectionError):  # type: ignore[misc]
    """No Redis is configured."""


class NoRedis(Endpoint):
    """Its client fails every command at once, and opens no socket. The option `reason` may give the error's text."""

    @property
    def _address(self) -> str:
        return "no Redis"

    def __str__(self) -> str:
        return self._address

    def connect(self, timeout: float | None = 5) -> Any:
        reason = self.explain(None)

        class Refusing(Connection):  # type: ignore[misc]
            def _connect(self) -> NoReturn:
                raise NoRedisError(reason)

        return Redis(connection_pool=ConnectionPool(connection_class=Refusing))

    def check(self) -> None:
        raise ConfigError(NEEDS_A_STORE)

    def explain(self, error: Exception | None) -> str:
        return str(self.options.get("reason", NEEDS_A_STORE))


NO_REDIS = NoRedis({})
