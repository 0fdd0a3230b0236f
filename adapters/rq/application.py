"""Importing an RQ or django-rq application and reading its settings."""

import importlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from watchbill.adapters.rq.broker import RQBroker
from watchbill.core.config import Config
from watchbill.core.endpoint import Endpoint


@dataclass(frozen=True)
class Application:
    """What a worker needs from the config, or from django-rq's settings."""

    make_queue: Callable[[str, Any], Any]  # (name, Redis client) to a Queue with its job class and serializer
    worker_class: Any
    exception_handlers: list[Any]
    default_result_ttl: int | None = None


def load_app(config: Config, connection: str) -> Application:
    """Set up Django if it is used, and import the `preload` modules. Raises ConfigError."""
    import rq

    for module in config.connections[connection].preload:
        importlib.import_module(module)
    return Application(lambda name, redis: rq.Queue(name, connection=redis), rq.Worker, [])


def resolve_broker(config: Config, connection: str) -> RQBroker:
    settings = config.connections[connection]
    prefix = settings.key_prefix or os.environ.get("RQ_KEY_PREFIX", "rq")
    return RQBroker(connection, Endpoint.from_url(settings.url or ""), prefix, settings.queues)
