"""Reading django-rq's RQ_QUEUES. Only the settings are imported: no model, no job and not RQ."""

import os
from dataclasses import dataclass, replace
from typing import Any

from watchbill.adapters.loading.django_project import VARIABLE
from watchbill.adapters.loading.importing import users_code
from watchbill.core.errors import ConfigError
from watchbill.core.redis import redis_url
from watchbill.core.redis.endpoint import Endpoint


@dataclass(frozen=True)
class SettingsCredentials:
    """Stands for a provider object in the settings, which may hold locks or sockets and so cannot be pickled."""

    module: str
    queue: str

    def get_credentials(self) -> Any:
        os.environ.setdefault(VARIABLE, self.module)
        return _endpoint(configured_queues()[self.queue]).options["credential_provider"].get_credentials()


def configured_queues() -> dict[str, dict[str, Any]]:
    with users_code(f"the Django settings {os.environ.get(VARIABLE, '')}"):
        from django.conf import settings

        return dict(getattr(settings, "RQ_QUEUES", None) or {})


def configured_classes() -> list[Any]:
    """The job, queue and worker classes that the settings name."""
    entries = configured_queues().values()
    from django.conf import settings

    tables = [getattr(settings, "RQ", None) or {}, *entries]
    return [table[key] for table in tables for key in ("JOB_CLASS", "QUEUE_CLASS", "WORKER_CLASS") if table.get(key)]


def queues_by_database() -> list[tuple[Endpoint, list[str]]]:
    """The queues of RQ_QUEUES, grouped by the Redis database that they are on."""
    groups: dict[tuple[str, int], tuple[Endpoint, list[str]]] = {}
    for queue in configured_queues():
        endpoint = endpoint_of(queue)
        groups.setdefault((endpoint.server, endpoint.db), (endpoint, []))[1].append(queue)
    return list(groups.values())


def endpoint_of(queue: str) -> Endpoint:
    entry, name = configured_queues()[queue], f'RQ_QUEUES["{queue}"]'
    with users_code(name):
        try:
            endpoint = _endpoint(entry)
        except ConfigError as error:
            raise ConfigError(f"{name}: {error}") from None
    if isinstance(endpoint.options.get("credential_provider"), str | None):
        return endpoint
    provider = SettingsCredentials(os.environ.get(VARIABLE, ""), queue)
    return replace(endpoint, options={**endpoint.options, "credential_provider": provider})


def _endpoint(entry: dict[str, Any]) -> Endpoint:
    """The five spellings, in the order in which django-rq tries them."""
    login = {"db": entry.get("DB"), "username": entry.get("USERNAME"), "password": entry.get("PASSWORD")}
    verify = {"ssl_cert_reqs": entry.get("SSL_CERT_REQS", "required")}
    if "URL" in entry:
        return Endpoint.from_options({"db": entry.get("DB"), **verify, **redis_url.parse(entry["URL"] or "")})
    if "USE_REDIS_CACHE" in entry:
        return _cache_endpoint(entry["USE_REDIS_CACHE"])
    if "UNIX_SOCKET_PATH" in entry:
        return Endpoint.from_options({"path": str(entry["UNIX_SOCKET_PATH"]), "db": entry.get("DB")})
    if "SENTINELS" in entry:
        options = {**login, **entry.get("CONNECTION_KWARGS", {})}
        return Endpoint.from_sentinels(
            entry["SENTINELS"], entry["MASTER_NAME"], options, entry.get("SENTINEL_KWARGS") or {}
        )
    address = {"host": entry["HOST"], "port": int(entry["PORT"]), "ssl": entry.get("SSL")}
    return Endpoint.from_options({**address, **login, **verify, **entry.get("REDIS_CLIENT_KWARGS", {})})


def _cache_endpoint(name: str) -> Endpoint:
    """A cache in django-redis's spelling. Its first location is the one that takes writes."""
    from django.conf import settings

    cache = settings.CACHES[name]
    locations, extra = cache["LOCATION"], cache.get("OPTIONS", {})
    url = locations.split(",")[0] if isinstance(locations, str) else locations[0]
    login = {"username": extra.get("USERNAME"), "password": extra.get("PASSWORD")}
    options = {**login, **extra.get("CONNECTION_POOL_KWARGS", {}), **redis_url.parse(url)}
    if "SENTINELS" in extra:
        return Endpoint.from_sentinels(extra["SENTINELS"], options["host"], options, extra.get("SENTINEL_KWARGS") or {})
    return Endpoint.from_options(options)
