"""Which Redis records the jobs of an application whose broker is not one."""

from typing import Any

from redis import SSLConnection

from watchbill.adapters.celery.transports.redis.address import behind_sentinels
from watchbill.core.config import Config
from watchbill.core.redis.endpoint import Endpoint
from watchbill.core.redis.no_redis import NO_REDIS


def store_of(config: Config | None, app: Any = None) -> Endpoint:
    """[store] url, else the result backend if that is Redis."""
    if config and config.store.url:
        return Endpoint.from_url(config.store.url)
    return _result_backend(app) if app else NO_REDIS


def _result_backend(app: Any) -> Endpoint:
    from celery.app.backends import by_url
    from celery.backends.redis import RedisBackend
    from celery.exceptions import ImproperlyConfigured

    try:
        kind, url = by_url(app.backend_cls or app.conf.result_backend, app.loader)
    except (ImproperlyConfigured, ImportError):  # a watcher need not have another backend's library
        return NO_REDIS
    if not (isinstance(kind, type) and issubclass(kind, RedisBackend)):
        return NO_REDIS
    options = dict(kind(app=app, url=url).connparams)
    options["ssl"] = issubclass(options.get("connection_class", object), SSLConnection)
    if "hosts" not in options:
        return Endpoint.from_options(options)
    hosts = [(each["host"], each["port"]) for each in options["hosts"]]
    return behind_sentinels(hosts, options, app.conf.result_backend_transport_options or {})
