"""Where a Celery application's broker is, read as kombu reads it."""

from typing import Any
from urllib.parse import quote

from watchbill.core.errors import ConfigError
from watchbill.core.redis import redis_url
from watchbill.core.redis.endpoint import Endpoint

NO_FAILOVER_LIST = (
    "cannot follow a broker_url that is a failover list: a job's claim, its countdown and its idempotency key are on "
    "one server. Use Sentinel or one name that follows the primary. Or give each server a connection with the app, "
    "its own url and a supervisor, and set [store] url."
)


def broker_urls(app: Any) -> list[str]:
    """Those that workers read from: one, the Sentinels, or a list to fail over through."""
    urls = app.conf.broker_read_url or []
    return [url for url in (urls.split(";") if isinstance(urls, str) else urls) if url]


def later_servers(app: Any) -> tuple[Endpoint, ...]:
    """Those after the first, if broker_url is a failover list."""
    urls = list(dict.fromkeys(broker_urls(app)))[1:]
    return tuple(endpoint_of(app, url) for url in urls) if urls and not endpoint_of(app).sentinels else ()


def endpoint_of(app: Any, url: str | None = None) -> Endpoint:
    """Of the first server, or of the one at `url`."""
    urls, transport = [url] if url else broker_urls(app), app.conf.broker_transport
    # Before kombu sees it, since kombu would import the other broker's client library.
    if urls and "://" in urls[0]:
        redis_url.refuse_other_brokers(redis_url.scheme_of(urls[0]))
    elif isinstance(transport, str | None):
        redis_url.refuse_other_brokers(transport or "amqp")
    try:
        return endpoint_of_connection(app.connection_for_read(url), urls)
    except ValueError:
        # kombu's own message quotes the part that it could not read, which is usually the password.
        raise ConfigError(
            "Celery cannot read its broker_url. Write redis://:PASSWORD@HOST:PORT/DB, where DB is a number, "
            "and percent-encode any / ? # ; or [ in the password."
        ) from None


def endpoint_of_connection(connection: Any, urls: list[str]) -> Endpoint:
    """From a kombu Connection, which has opened no socket."""
    if "://" in (connection.hostname or ""):
        return Endpoint.from_url(connection.hostname)  # kombu keeps a socket's URL whole
    options = {
        "host": connection.hostname or "127.0.0.1",
        "port": int(connection.port or 6379),
        "db": int(str(connection.virtual_host or "").strip("/") or 0),
        "username": connection.userid,
        "password": connection.password,
        "credential_provider": getattr(connection, "credential_provider", None),
    }
    if connection.ssl and isinstance(connection.ssl, dict):
        options |= {**connection.ssl, "ssl": True}
    elif connection.transport_cls == "rediss":
        options["ssl"] = True
    if connection.transport_cls != "sentinel":
        return Endpoint.from_options(options)
    hosts = [host for url in urls for host in redis_url.parse(url).get("sentinels", ())]
    return behind_sentinels(hosts, options, connection.transport_options)


def behind_sentinels(hosts: list[tuple[str, int]], options: dict[str, Any], extra: dict[str, Any]) -> Endpoint:
    """`extra` are the transport options of a broker or a result backend."""
    options = {**options, "min_other_sentinels": extra.get("min_other_sentinels")}
    return Endpoint.from_sentinels(hosts, extra.get("master_name"), options, extra.get("sentinel_kwargs") or {})


def point_at(app: Any, endpoint: Endpoint) -> None:
    """Make `endpoint` the application's broker, as `celery --broker` would."""
    options = endpoint.options
    user, password = (quote(options.get(key, ""), safe="") for key in ("username", "password"))
    auth = f"{user}:{password}@" if user or password else ""
    query = f"credential_provider={options['credential_provider']}" if "credential_provider" in options else ""
    if "path" in options:
        url = f"redis+socket://{auth}{options['path']}?virtual_host={endpoint.db}&{query}"
    else:
        scheme = "sentinel" if endpoint.sentinels else "redis"
        hosts = endpoint.sentinels or [(options["host"], options["port"])]
        addresses = (f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in hosts)
        url = ";".join(f"{scheme}://{auth}{address}/{endpoint.db}?{query}".rstrip("?") for address in addresses)
    tls = {"ssl_cert_reqs": "required"} | {key: value for key, value in options.items() if key.startswith("ssl_")}
    app.conf.update(broker_read_url=url, broker_write_url=url, broker_use_ssl=tls if options.get("ssl") else False)
    if endpoint.sentinels:
        sentinel = {"master_name": endpoint.master, "sentinel_kwargs": endpoint.sentinel_options}
        app.conf.broker_transport_options = {**app.conf.broker_transport_options, **sentinel}
