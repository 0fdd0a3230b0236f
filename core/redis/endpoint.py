"""Where a Redis server is, and how to open a client on it."""

import contextlib
import pkgutil
import socket
import ssl
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import redis
from redis import AuthenticationError, Redis, RedisError, ResponseError
from redis.sentinel import Sentinel

from watchbill.core.errors import ConfigError, UnreachableError
from watchbill.core.masking.redaction import redact
from watchbill.core.redis import redis_url
from watchbill.core.redis.demotion import RoleCheckingPool, following

OLDEST_REDIS = (6, 2)  # the first with LMOVE

# Only where the server is and how to get in. Timeouts, retries and decoding are ours to choose.
_KEPT = {"host", "port", "path", "db", "username", "password", "credential_provider", "ssl"}
_CERT_REQS = {"none": ssl.CERT_NONE, "optional": ssl.CERT_OPTIONAL, "required": ssl.CERT_REQUIRED}
# CLIENT SETINFO costs two commands for each connection, and redis-py a search of the installed packages.
_NO_CLIENT_INFO = dict.fromkeys(["driver_info"] if hasattr(redis, "DriverInfo") else ["lib_name", "lib_version"])
_PLAIN_HANDSHAKE = {**_NO_CLIENT_INFO, "protocol": 2} if redis.VERSION >= (5,) else {}
# A peer that vanished during a blocking read is noticed in a minute, where the kernel's default is two hours.
_KEEPALIVE = {
    getattr(socket, name): value
    for name, value in [("TCP_KEEPIDLE", 30), ("TCP_KEEPINTVL", 10), ("TCP_KEEPCNT", 3)]
    if hasattr(socket, name)
}


@dataclass(frozen=True)
class Endpoint:
    """Plain data, so that one process can work it out from the application and hand it to another."""

    options: dict[str, Any] = field(repr=False)  # redis-py's connection arguments
    sentinels: tuple[tuple[str, int], ...] = ()
    master: str | None = None
    sentinel_options: dict[str, Any] = field(default_factory=dict, repr=False)
    min_other_sentinels: int = 0

    @classmethod
    def from_url(cls, url: str) -> "Endpoint":
        options = redis_url.parse(url)
        own = {key.removeprefix("sentinel_"): value for key, value in options.items() if key.startswith("sentinel_")}
        if "sentinels" in options:
            return cls.from_sentinels(options["sentinels"], options.get("master_name"), options, own)
        return cls.from_options(options)

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> "Endpoint":
        """From the arguments that an application gives to redis-py."""
        return cls(_essentials(options))

    @classmethod
    def from_sentinels(
        cls, hosts: Iterable[Any], master: str | None, options: Mapping[str, Any], sentinel_options: Mapping[str, Any]
    ) -> "Endpoint":
        if not master:
            raise ConfigError("Sentinel needs master_name: in the URL's query, or Celery's broker_transport_options.")
        return cls(
            _essentials({**options, "host": None, "port": None}),
            tuple((str(host), int(port)) for host, port in hosts),
            master,
            _essentials(sentinel_options),
            int(options.get("min_other_sentinels") or 0),
        )

    @property
    def server(self) -> str:
        """The server alone, without credentials or database, for telling servers apart."""
        address = self._address
        return address.replace("localhost", "127.0.0.1") if address.startswith("localhost:") else address

    @property
    def db(self) -> int:
        return int(self.options.get("db") or 0)

    @property
    def _address(self) -> str:
        if self.sentinels:
            return f"sentinel master {self.master}"
        return str(self.options.get("path") or f"{self.options.get('host')}:{self.options.get('port', 6379)}")

    def __str__(self) -> str:
        return f"{self._address}/{self.db}"

    def connect(self, timeout: float | None = 5) -> Redis:
        """A client that speaks RESP2, returns bytes and never repeats a command by itself. Opens no socket yet.

        redis-py's pools replace a connection that the server has closed, and add no retries unless asked to.
        """
        # redis-py 8 would refuse the 101st thread a connection.
        options = {**_client_options(self.options, timeout), "max_connections": 2**31}
        if self.sentinels:
            asking = _client_options(self.sentinel_options, 1)
            sentinel = Sentinel([], self.min_other_sentinels, **options)
            sentinel.sentinels = [_client({**asking, "host": host, "port": port}) for host, port in self.sentinels]
            return sentinel.master_for(self.master)
        return _client(options)

    def check(self) -> None:
        """Raise a WatchbillError unless this is a Redis that Watchbill can use."""
        try:
            with self.connect() as client:
                facts = _introduction(client)
        except (RedisError, OSError, ValueError) as error:
            if "cluster mode" not in str(error):
                raise UnreachableError(self.explain(error)) from None
            facts = {"mode": "cluster"}  # it refused SELECT
        mode = facts.get("redis_mode") or facts.get("server_mode") or facts.get("mode")
        version = str(facts.get("redis_version") or facts.get("version") or "")
        if mode == "cluster":
            raise ConfigError(f"The server at {self} is a Redis Cluster, which is not supported.")
        if mode == "sentinel":
            raise ConfigError(f"The server at {self} is a Sentinel. Write sentinel://HOST:PORT/DB?master_name=NAME.")
        if version and tuple(int(part) for part in version.split(".")[:2] if part.isdigit()) < OLDEST_REDIS:
            raise ConfigError(f"The server at {self} is Redis {version}. Watchbill needs 6.2 or later.")
        if facts.get("slave_read_only"):
            raise UnreachableError(f"Redis at {self} is a read-only replica. Name its primary.")

    def explain(self, error: Exception) -> str:
        """Why this server could not be used, without its passwords."""
        if isinstance(error, AuthenticationError):
            return f"Cannot reach Redis at {self}: authentication failed. Check the user name and the password."
        if isinstance(error, redis.sentinel.MasterNotFoundError):
            asked = ", ".join(f"{host}:{port}" for host, port in self.sentinels)
            return f"Cannot reach Redis at {self}: no Sentinel among {asked} answered with that master's address."
        passwords = [str(options.get("password") or "") for options in (self.options, self.sentinel_options)]
        return f"Cannot reach Redis at {self}: {redact(str(error), passwords)}"


def _essentials(options: Mapping[str, Any]) -> dict[str, Any]:
    tls = bool(options.get("ssl"))
    kept = {key: value for key, value in options.items() if key in _KEPT or (tls and key.startswith("ssl_"))}
    if "ssl_cert_reqs" in kept:
        kept["ssl_cert_reqs"] = _verify_mode(kept["ssl_cert_reqs"])
    if kept.get("credential_provider"):
        kept |= {"username": None, "password": None}
    return {key: value for key, value in kept.items() if value is not None and (key != "ssl" or tls)}


def _verify_mode(written: object) -> ssl.VerifyMode:
    """From redis-py's "required", Celery's "CERT_REQUIRED", the ssl module's constant, or None."""
    if isinstance(written, int):
        return ssl.VerifyMode(written)
    if (word := str(written).lower().removeprefix("ssl.").removeprefix("cert_")) not in _CERT_REQS:
        raise ConfigError("ssl_cert_reqs must be required, optional or none.")
    return _CERT_REQS[word]


def _client_options(options: Mapping[str, Any], timeout: float | None) -> dict[str, Any]:
    made = {**options, **_PLAIN_HANDSHAKE, "socket_timeout": timeout}
    made["socket_connect_timeout"] = min(timeout or 5, 5)
    if "path" not in options:
        made |= {"socket_keepalive": True, "socket_keepalive_options": _KEEPALIVE}
    if isinstance(name := options.get("credential_provider"), str):
        try:
            made["credential_provider"] = pkgutil.resolve_name(name)()
        except Exception as error:
            raise ConfigError(f"Cannot load the credential provider {name}: {redact(repr(error))}") from None
    return made


def _client(options: dict[str, Any]) -> Redis:
    if "path" in options:
        kind = redis.UnixDomainSocketConnection
    else:
        kind = redis.SSLConnection if options.pop("ssl", False) else redis.Connection
    client = Redis(connection_pool=RoleCheckingPool(connection_class=following(kind), **options))
    client.auto_close_connection_pool = True
    return client


def _introduction(client: Redis) -> dict[str, Any]:
    """What the server says of itself. ACLs often forbid INFO, and proxies HELLO, so either will do."""
    client.ping()
    with contextlib.suppress(ResponseError):
        return dict(client.info())
    with contextlib.suppress(ResponseError):
        words = [word.decode() if isinstance(word, bytes) else word for word in client.execute_command("HELLO", 2)]
        return dict(zip(words[::2], words[1::2], strict=True))
    return {}
