"""Where a Celery application's RabbitMQ is, read as kombu reads it. No message here quotes a URL or a password."""

import contextlib
import socket
import ssl
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from watchbill.adapters.celery.transports.redis.address import broker_urls
from watchbill.core.config.connections import AMQP_SCHEMES, is_amqp_url
from watchbill.core.errors import ConfigError, UnreachableError
from watchbill.core.masking.redaction import redact

_MALFORMED = (
    "The RabbitMQ URL is malformed. Write amqp://USER:PASSWORD@HOST:PORT/VHOST, "
    "and percent-encode any / ? # ; or [ in the password."
)
_TLS_OPTIONS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_cert_reqs")
_ACCESS_REFUSED, _NOT_ALLOWED = 403, 530


class RefusedError(UnreachableError):
    """RabbitMQ answers, and refuses the user, the password or the vhost."""


@dataclass(frozen=True)
class Server:
    host: str
    port: int
    vhost: str
    user: str
    password: Any = field(repr=False)  # text, or the application's function that gives it
    tls: Any = field(default=False, repr=False)  # as in broker_use_ssl
    login_method: str | None = None

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class AmqpAddress:
    """Plain data, so that one process can work it out from the application and hand it to another."""

    servers: tuple[Server, ...]  # more than one in a failover list, which names the nodes of one cluster
    transport_options: dict[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def from_url(cls, url: str) -> "AmqpAddress":
        try:
            from celery import Celery
        except ImportError:
            raise ConfigError("RabbitMQ is read with Celery's own client. Install the extra [celery].") from None
        return address_of(Celery(set_as_current=False, fixups=[]), url)

    @property
    def vhost(self) -> str:
        return self.servers[0].vhost

    @property
    def identity(self) -> str:
        """The broker and vhost. Users, TLS's usual port and the order of a failover list do not change it."""
        nodes = {(each.host.replace("localhost", "127.0.0.1"), each.port) for each in self.servers}
        host, port = min((host, 5672 if port == 5671 else port) for host, port in nodes)
        return f"{host}:{port}/{self.vhost}"

    def __str__(self) -> str:
        return f"{', '.join(map(str, self.servers))} (vhost {self.vhost})"

    def connect(self, timeout: float = 5, heartbeat: float = 0, **transport_options: Any) -> Any:
        """An open kombu Connection to the first server that answers. Raises UnreachableError, with the cause.

        Each server is tried once, for `timeout`. If the connection breaks, give it to `discard` and call this again.
        """
        from kombu import Connection

        options = {**self.transport_options, **transport_options, "max_retries": 0}
        failures: list[UnreachableError] = []
        for server in self.servers:
            connection = Connection(
                *(server.host, server.user, server.password, server.vhost, server.port),
                ssl=dict(server.tls) if isinstance(server.tls, dict) else server.tls,
                login_method=server.login_method,
                transport="pyamqp",
                connect_timeout=timeout,
                heartbeat=heartbeat,
                transport_options=options,
            )
            try:
                connection.ensure_connection(max_retries=0, reraise_as_library_errors=False)
            except Exception as error:  # py-amqp lets through whatever a wrong server or TLS option causes
                failures.append(_refusal(server, error))
            else:
                return connection
        refusal = next((each for each in failures if isinstance(each, RefusedError)), None)
        raise refusal or UnreachableError(" ".join(map(str, failures)))

    def check(self) -> None:
        """Raise a WatchbillError unless a server answers and lets us into the vhost."""
        discard(self.connect(), politely=True)

    def explain(self, error: Exception) -> str:
        """Why a connection that was open has failed."""
        return f"Cannot reach RabbitMQ at {self}: {_reason(self.servers[0], error)}"


def discard(connection: Any, *, politely: bool = False) -> None:
    """Close a kombu Connection in bounded time. `politely` tells the broker, which else logs a warning."""
    with contextlib.suppress(Exception):
        if politely and connection.connected:
            connection.connection.sock.settimeout(1)
            connection.release()
    with contextlib.suppress(Exception):
        connection.collect()


def uses_amqp(app: Any, url: str | None = None) -> bool:
    """Whether the broker is RabbitMQ, as it is when the application names none. `url` overrides the application's."""
    first, transport = url or next(iter(broker_urls(app)), ""), None if url else app.conf.broker_transport
    if transport:
        return transport in AMQP_SCHEMES
    return is_amqp_url(first) or "://" not in first


def address_of(app: Any, url: str | None = None) -> AmqpAddress:
    """Where the application's workers read from, or `url` with the application's other settings."""
    urls = url.strip().split(";") if url else broker_urls(app)
    servers = [_server(app, each.strip(), ours=bool(url)) for each in dict.fromkeys(urls) if each]
    return AmqpAddress(tuple(servers or [_server(app, "", ours=False)]), dict(app.conf.broker_transport_options or {}))


def point_at(app: Any, url: str) -> None:
    """Make `url` the application's broker, as `celery --broker` would."""
    tls, plain = address_of(app, url).servers[0].tls, ";".join(each.partition("?")[0] for each in url.split(";"))
    # Native delayed delivery is set up at broker_url.
    urls = dict.fromkeys(["broker_url", "broker_read_url", "broker_write_url"], plain)
    app.conf.update(urls, broker_use_ssl=tls, broker_transport=None)


def _server(app: Any, url: str, *, ours: bool) -> Server:
    """`ours` is a URL from our own config, where TLS is verified unless its query says otherwise."""
    try:
        parts = urlsplit(url)
        # Part of a password would otherwise be shown as the host or the vhost.
        if "@" in url and "@" not in parts.netloc:
            raise ValueError
        if "://" in url and not is_amqp_url(url):
            raise ConfigError("A failover list that starts with RabbitMQ can name only RabbitMQ nodes.")
        secure = parts.scheme.lower() == "amqps"
        found = app.connection_for_read(url.partition("?")[0] if ours else url or "amqp://", transport="pyamqp")
        tls = found.ssl or secure or app.conf.broker_transport == "amqps"
        port = int(found.port or (5671 if tls else 5672))
    except ValueError:
        raise ConfigError(_MALFORMED) from None
    host = found.hostname or "localhost"
    if ours and (secure or parts.query):
        tls = _tls(host, parts.query if secure else "plain=", tls)
    login = (found.userid or "guest", found.password or "guest")
    return Server(host, port, found.virtual_host or "/", *login, tls, found.login_method)


def _tls(host: str, query: str, of_app: Any) -> dict[str, Any]:
    given: dict[str, Any] = dict(parse_qsl(query, keep_blank_values=True))
    if given.keys() - set(_TLS_OPTIONS):
        raise ConfigError(f"Only an amqps:// URL takes options, and they are {', '.join(_TLS_OPTIONS)}.")
    if not given and isinstance(of_app, dict):
        return of_app
    modes = {"required": ssl.CERT_REQUIRED, "none": ssl.CERT_NONE}
    if (mode := modes.get(given.pop("ssl_cert_reqs", "required").lower().removeprefix("cert_"))) is None:
        raise ConfigError("ssl_cert_reqs must be required or none.")
    options = {name.removeprefix("ssl_"): value for name, value in given.items()}
    return options | {"cert_reqs": mode} | ({"server_hostname": host} if mode else {})


def _refusal(server: Server, error: Exception) -> UnreachableError:
    code, start = getattr(error, "reply_code", None), f"RabbitMQ at {server}"
    if code == _ACCESS_REFUSED:
        hint = " RabbitMQ lets guest in only from its own host." if server.user == "guest" else ""
        return RefusedError(f"{start} refused the login of {server.user}. Check the user name and the password.{hint}")
    if code == _NOT_ALLOWED and "not found" in str(error):
        return RefusedError(f"{start} has no vhost {server.vhost}. Check the URL's path; the vhost / is written %2F.")
    if code == _NOT_ALLOWED and "refused for user" in str(error):
        return RefusedError(
            f"{start} gives the user {server.user} no permissions in the vhost {server.vhost}. "
            "Grant them with `rabbitmqctl set_permissions`."
        )
    return UnreachableError(f"Cannot reach {start}: {_reason(server, error)}")


def _reason(server: Server, error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message}). Name the CA's file in the TLS options."
    if isinstance(error, socket.timeout):
        return "it did not answer in time."
    text = redact(str(error) or type(error).__name__, [server.password] if isinstance(server.password, str) else [])
    return f"{text.rstrip('.')}."
