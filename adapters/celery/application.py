"""Importing a Celery application and reading its broker settings."""

import importlib
from typing import Any

from watchbill.adapters.celery.broker import CeleryBroker
from watchbill.core.config import Config
from watchbill.core.endpoint import Endpoint


def load_app(config: Config, connection: str) -> Any:
    """The application, with its tasks and the `preload` modules imported. Raises ConfigError."""
    from celery.app.utils import find_app

    settings = config.connections[connection]
    app = find_app(settings.app)
    app.loader.import_default_modules()
    for module in settings.preload:
        importlib.import_module(module)
    return app


def broker_of(app: Any, connection: str) -> CeleryBroker:
    options = app.conf.broker_transport_options
    return CeleryBroker(connection, Endpoint.from_url(app.conf.broker_url), options.get("global_keyprefix", ""))


def resolve_broker(config: Config, connection: str) -> CeleryBroker:
    settings = config.connections[connection]
    if settings.app is None:
        return CeleryBroker(connection, Endpoint.from_url(settings.url or ""), settings.key_prefix or "")
    return broker_of(load_app(config, connection), connection)
