"""Reading a Redis URL, in redis-py's spelling or Celery's. No message here quotes the URL: it holds the password."""

import re
from typing import Any
from urllib.parse import parse_qsl, unquote

from redis.connection import URL_QUERY_ARGUMENT_PARSERS, to_bool

from watchbill.core.errors import ConfigError

MAX_LENGTH = 8192
SCHEMES = ("redis", "rediss", "valkey", "valkeys", "sentinel", "unix", "redis+socket", "socket")
_OTHER_BROKERS = {
    "sqs": "Amazon SQS",
    "cluster": "Redis Cluster",
    "kafka": "Kafka",
    "gcpubsub": "Google Pub/Sub",
}

_HOST = r"(?:\[[0-9A-Fa-f:.]+\]|[\w.-]*)(?::\d{1,5})?"
_QUERY = r"(?:\?(?P<query>\w+=.*)?)?"
# Credentials end at the first @ that leaves a well-formed address, so a password needs no escaping but for %.
_NETWORK = re.compile(rf"(?:(?P<auth>.*?)@)??(?P<hosts>{_HOST}(?:,{_HOST})*)(?:/+(?P<db>\d{{0,9}})/?)?{_QUERY}")
_SOCKET = re.compile(rf"(?:(?P<auth>.*?)@)??(?P<path>/[^?]+){_QUERY}")
_TEXT_OPTIONS = {
    *("username", "password", "credential_provider", "client_name", "master_name", "encoding", "decode_responses"),
    *("ssl_cert_reqs", "ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile", "ssl_password", "ssl_ciphers"),
}
_PARSERS = {
    **URL_QUERY_ARGUMENT_PARSERS,
    "ssl": to_bool,
    "min_other_sentinels": int,
    "protocol": int,
    **dict.fromkeys(_TEXT_OPTIONS, str),
}


def refuse_other_brokers(transport: str) -> None:
    """Raise unless this URL scheme, or Celery transport, is a Redis that Watchbill can use."""
    transport = transport.lower()
    if transport not in SCHEMES:
        if transport in ("amqp", "amqps", "pyamqp"):
            raise ConfigError("This must be a Redis. RabbitMQ (AMQP) can only be the broker of a Celery connection.")
        name = next((name for word, name in _OTHER_BROKERS.items() if word in transport), f"{transport}://")
        raise ConfigError(f"{name} is not supported. Use Redis or Valkey, or RabbitMQ as Celery's broker.")


def scheme_of(url: str) -> str:
    if not (match := re.match(r"([A-Za-z][\w+-]{0,30})://", url.strip())):
        raise ConfigError("This is not a Redis URL. Write redis://HOST:PORT/DB, rediss://, unix:// or sentinel://.")
    return match[1].lower()


def parse(url: str) -> dict[str, Any]:
    """The URL as redis-py's connection arguments; Sentinel adds `sentinels`, `master_name` and `sentinel_*`."""
    if len(url) > MAX_LENGTH:
        raise ConfigError(f"The Redis URL is longer than {MAX_LENGTH} characters.")
    first, *others = (_parse_one(part) for part in re.split(r";(?=\w+://)", url.strip()))
    if "sentinels" not in first:
        return first
    for other in others:
        first = {**other, **first, "sentinels": first["sentinels"] + other.get("sentinels", [])}
    return first


def _parse_one(url: str) -> dict[str, Any]:
    scheme = scheme_of(url)
    refuse_other_brokers(scheme)
    local = scheme == "unix" or scheme.endswith("socket")
    match = (_SOCKET if local else _NETWORK).fullmatch(url.partition("://")[2])
    if not match:
        form = "/PATH?db=DB" if local else "HOST:PORT/DB"
        raise ConfigError(f"The Redis URL is malformed. Write {scheme}://[USER:PASSWORD@]{form}, where DB is a number.")
    options: dict[str, Any] = {"path": unquote(match["path"])} if local else _address(scheme, match)
    username, _, password = (match["auth"] or "").partition(":")
    options |= {key: unquote(value) for key, value in [("username", username), ("password", password)] if value}
    return options | _options(match["query"] or "")


def _address(scheme: str, match: re.Match[str]) -> dict[str, Any]:
    hosts = [_host(text, 26379 if scheme == "sentinel" else 6379) for text in match["hosts"].split(",")]
    db = {"db": int(match["db"])} if match["db"] else {}
    if scheme == "sentinel":
        return {"sentinels": hosts, **db}
    if len(hosts) > 1:
        raise ConfigError("The Redis URL names several hosts. Redis Cluster is not supported; Sentinel is sentinel://.")
    return {"host": hosts[0][0], "port": hosts[0][1], "ssl": scheme in ("rediss", "valkeys"), **db}


def _host(text: str, default_port: int) -> tuple[str, int]:
    host, colon, port = text.rpartition(":")
    if not colon or text.endswith("]"):
        host, port = text, str(default_port)
    if not 0 < int(port) < 65536:
        raise ConfigError("The Redis URL's port is not between 1 and 65535.")
    return host.strip("[]") or "localhost", int(port)


def _options(query: str) -> dict[str, Any]:
    options = {}
    for written, value in parse_qsl(query):
        name = "db" if written == "virtual_host" else written
        if not (parser := _PARSERS.get(name.removeprefix("sentinel_"))):
            raise ConfigError(f"The Redis URL has an unknown option, {written}.")
        try:
            options[name] = parser(value)
        except ValueError:
            raise ConfigError(f"The Redis URL's option {written} has a value of the wrong kind.") from None
    return options
