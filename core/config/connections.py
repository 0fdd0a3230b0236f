"""The tables that say where jobs and state live: [connections.NAME] and [store]."""

import ipaddress
import re
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from watchbill.core.config.frameworks import FRAMEWORKS, Adapter, Framework
from watchbill.core.config.values import Count, Duration, Name, Table, Zone
from watchbill.core.errors import ConfigError
from watchbill.core.redis.endpoint import Endpoint

AMQP_SCHEMES = ("amqp", "amqps", "pyamqp", "librabbitmq")


def is_amqp_url(url: str) -> bool:
    scheme, separator, _ = url.strip().partition("://")
    return bool(separator) and scheme.lower() in AMQP_SCHEMES


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _usable(url: str) -> str:
    try:
        if url:
            Endpoint.from_url(url)
    except ConfigError as error:
        raise ValueError(str(error)) from None
    return url


def _http_url(url: str) -> str:
    """The error leaves the URL out, since it may hold a password."""
    try:
        parts = urlsplit(url := url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if url and (not usable or parts.query or parts.fragment or "@" in parts.path):
        raise ValueError("must be like http://USER:PASSWORD@HOST:15672, with any / ? # or [ in the password encoded")
    return url


RedisURL = Annotated[str, AfterValidator(_usable)]
# An AMQP URL is read by the adapter, with Celery's own parser.
BrokerURL = Annotated[str, AfterValidator(lambda url: url if is_amqp_url(url) else _usable(url))]


class ConnectionSettings(Table):
    adapter: Adapter
    app: str | None = None
    url: BrokerURL | None = Field(default=None, repr=False)
    management_url: Annotated[str, AfterValidator(_http_url)] | None = Field(default=None, repr=False)
    preload: tuple[Name, ...] = ()
    pythonpath: tuple[str, ...] = ()
    django_settings: str | None = None
    queues: tuple[Name, ...] = ()
    key_prefix: str | None = None
    lease: Duration = Field(default=10, ge=1)
    after_commit: bool = False
    scheduler: bool = False
    beat_scheduler: Name | None = None
    cron: Name | None = None
    waits: dict[Name, Duration] = Field(default_factory=dict)
    sep: Name | None = None
    priority_steps: tuple[Count, ...] | None = Field(default=None, min_length=1, max_length=256)
    unacked_key: Name | None = None
    unacked_index_key: Name | None = None
    timezone: Zone | None = None
    acks_late: bool = False
    events: bool = False
    serializer: str | None = None
    job_class: str | None = None
    queue_class: str | None = None
    worker_class: str | None = None
    exception_handlers: tuple[Name, ...] = ()

    @property
    def framework(self) -> Framework:
        return FRAMEWORKS[self.adapter]

    @model_validator(mode="after")
    def _fits_the_adapter(self) -> Self:
        own = self.framework
        for name, other in FRAMEWORKS.items():
            for key in other.own_keys:
                if key not in own.own_keys and getattr(self, key):
                    hint = "; name the modules that hold the jobs in preload" if key == "app" else ""
                    raise ValueError(f'{key} is only for adapter = "{name}"{hint}')
        if "app" in own.own_keys and not (self.app or self.url):
            raise ValueError('needs app = "module:attribute", or a url if it is only to be watched')
        if is_amqp_url(self.url or "") and "management_url" not in own.own_keys:
            raise ValueError(f"url names RabbitMQ, and {own.title} runs only on Redis")
        if self.app and self.acks_late:
            raise ValueError("acks_late is read from the app; it is for a connection that has only a url")
        if self.scheduler and not getattr(self, own.schedule_key):
            raise ValueError(f"scheduler = true needs {own.schedule_key}, which has the periodic jobs")
        allowed = own.prefix_punctuation
        if allowed and not re.fullmatch(f"[A-Za-z0-9{re.escape(allowed)}]*", self.key_prefix or ""):
            raise ValueError(f"{own.title} allows only letters, digits and {' '.join(allowed)} in key_prefix")
        return self


class StoreSettings(Table):
    url: RedisURL | None = Field(default=None, repr=False)
    namespace: Name = "watchbill"
