"""Importing a Celery application and reading its broker settings."""

import importlib
import logging
import pkgutil
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from watchbill.adapters.celery.event_settings import EventSettings
from watchbill.adapters.celery.messages import CeleryMessages
from watchbill.adapters.celery.routes import declared_queues, queues_by_job
from watchbill.adapters.celery.transports.amqp import address as amqp
from watchbill.adapters.celery.transports.amqp.management import Management
from watchbill.adapters.celery.transports.amqp.store import store_of
from watchbill.adapters.celery.transports.amqp.transport import AmqpTransport
from watchbill.adapters.celery.transports.redis.address import endpoint_of, later_servers, point_at
from watchbill.adapters.celery.transports.redis.transport import CeleryTransport
from watchbill.adapters.loading import django_project
from watchbill.adapters.loading.importing import export_key_prefixes, prepare_path, source_folders, users_code, where
from watchbill.adapters.loading.versions import check_version
from watchbill.core.config import Config
from watchbill.core.config.connections import ConnectionSettings, StoreSettings, is_amqp_url
from watchbill.core.config.frameworks import CELERY_LAYOUT
from watchbill.core.connection import Connection
from watchbill.core.errors import ConfigError
from watchbill.core.redis.endpoint import Endpoint

log = logging.getLogger("watchbill.config")

_made: dict[Any, Any] = {}  # by factory, so that each is called once in a process


def load_app(config: Config, connection: str) -> Any:
    """The application, with its tasks and the `preload` modules imported. Raises ConfigError."""
    settings = config.connections[connection]
    app = import_app(config, connection)
    check_version("celery")
    with users_code(f"the tasks of {settings.app}"):
        if settings.url and is_amqp_url(settings.url):
            amqp.point_at(app, settings.url)
        elif settings.url:
            point_at(app, Endpoint.from_url(settings.url))
        if options := _transport_options(settings):
            app.conf.broker_transport_options = {**app.conf.broker_transport_options, **options}
        app.loader.import_default_modules()
    for module in settings.preload:
        with users_code(module):
            importlib.import_module(module)
    with users_code(f"the tasks of {settings.app}"):
        app.finalize()
    return app


def transport_of(app: Any, endpoint: Endpoint | None = None) -> CeleryTransport:
    """Of an application on Redis."""
    transport = CeleryTransport(endpoint or endpoint_of(app), **_facts(app))
    return _with_options(transport, app.conf.broker_transport_options or {})


def amqp_transport_of(app: Any, config: Config | None, url: str | None = None) -> AmqpTransport:
    namespace = (config.store if config else StoreSettings()).namespace
    speaks_json = app.conf.task_serializer == "json" and bool({"json", "application/json"} & {*app.conf.accept_content})
    control = {"control_exchange": app.conf.control_exchange, "speaks_json": speaks_json}
    return AmqpTransport(amqp.address_of(app, url), store_of(config, app), namespace, **_facts(app), **control)


def _facts(app: Any) -> dict[str, Any]:
    late, tasks = bool(app.conf.task_acks_late), app.tasks if app.finalized else {}
    return {
        "queues": declared_queues(app),
        "acks_late": late,
        "acks_otherwise": frozenset(name for name, task in tasks.items() if bool(task.acks_late) != late),
        "remote_control": bool(app.conf.worker_enable_remote_control),
    }


def resolve(config: Config, connection: str) -> Connection:
    """What the connection's table says wins over what the application says."""
    settings = config.connections[connection]
    if settings.timezone:
        log.warning(
            "%s: timezone has no effect, since Celery takes an ETA without one for UTC", where(config, connection)
        )
    transport: CeleryTransport | AmqpTransport
    if settings.app:
        # A process that has the app already may be half-way through importing its tasks.
        ours = settings.app.partition(":")[0] not in sys.modules
        app = import_app(config, connection)
        if ours:
            _import_tasks_to_watch(app, settings.app)
        with users_code(f"the settings of {settings.app}"):
            app.finalize()
            try:
                if amqp.uses_amqp(app, settings.url):
                    transport = amqp_transport_of(app, config, settings.url)
                else:
                    transport = transport_of(app, Endpoint.from_url(settings.url) if settings.url else None)
                    transport = replace(transport, other_servers=() if settings.url else later_servers(app))
            except ConfigError as error:
                raise ConfigError(f"{where(config, connection)}: {error}") from None
    elif settings.url and is_amqp_url(settings.url):
        address = amqp.AmqpAddress.from_url(settings.url)
        transport = AmqpTransport(address, store_of(config), config.store.namespace, acks_late=settings.acks_late)
    else:
        transport = CeleryTransport(Endpoint.from_url(settings.url or ""), acks_late=settings.acks_late)
    if isinstance(transport, CeleryTransport):
        if settings.management_url:
            raise ConfigError(f"{where(config, connection)}: management_url is for RabbitMQ, and the broker is Redis.")
        transport = _with_options(transport, _transport_options(settings))
    elif settings.management_url:
        transport = replace(transport, management=Management.at(settings.management_url, transport.address))
    resolved = replace(transport, queues=tuple(dict.fromkeys([*transport.queues, *settings.queues]))).connection()
    return resolved._replace(messages=CeleryMessages(_event_settings(app))) if settings.app else resolved


def _event_settings(app: Any) -> EventSettings:
    conf, options = app.conf, app.conf.broker_transport_options or {}
    serializer = "json" if {"json", "application/json"} & set(conf.accept_content) else conf.task_serializer
    fanout = {name: options[name] for name in ("fanout_prefix", "fanout_patterns") if name in options}
    return EventSettings(
        conf.event_exchange, conf.control_exchange, serializer, fanout, queues_by_job(app), conf.task_default_queue
    )


def connection_at(endpoint: Endpoint, key_prefix: str, changed_keys: Mapping[str, str]) -> Connection:
    return CeleryTransport(endpoint, key_prefix).connection()


def _import_tasks_to_watch(app: Any, name: str) -> None:
    """A late-acked job that runs looks like one that waits, so a watcher must know which tasks ack late."""
    try:
        with users_code(f"the tasks of {name}"):
            app.loader.import_default_modules()
    except ConfigError as error:
        log.warning("A running acks_late job may be counted as waiting. %s", error)


def _transport_options(settings: ConnectionSettings) -> dict[str, Any]:
    options = {"global_keyprefix": settings.key_prefix, **{key: getattr(settings, key) for key in CELERY_LAYOUT}}
    return {key: value for key, value in options.items() if value is not None}


def _with_options(transport: CeleryTransport, options: dict[str, Any]) -> CeleryTransport:
    given = {key: options[key] for key in CELERY_LAYOUT if options.get(key) is not None}
    given["priority_steps"] = tuple(sorted(given.get("priority_steps", transport.priority_steps)))
    prefix = options.get("global_keyprefix")
    return replace(transport, key_prefix=transport.key_prefix if prefix is None else prefix, **given)


def import_app(config: Config, connection: str) -> Any:
    """From what `celery -A` takes, a factory such as "shop:create_app()", or a Flask app that holds one."""
    name = config.connections[connection].app
    if not name:
        raise ConfigError(f'{where(config, connection)}: needs app = "module:attribute" to run jobs; url only watches.')
    prepare_path(config)
    export_key_prefixes(config, connection)
    django_project.export_settings(config, connection, from_manage=not _chooses_settings(config, name))
    with users_code(f"the Celery app {name}"):
        from celery import Celery
        from celery.app.utils import find_app

        if name.endswith("()"):
            factory = pkgutil.resolve_name(name.removesuffix("()"))
            found = _made[factory] = _made.get(factory) or factory()
        else:
            found = pkgutil.resolve_name(name) if ":" in name else find_app(name)
        app = found if isinstance(found, Celery) else getattr(found, "extensions", {}).get("celery")
    if not isinstance(app, Celery):
        hint = f' If it makes one, write "{name}()".' if callable(found) and not name.endswith("()") else ""
        raise ConfigError(f"{where(config, connection)}: {name} is a {type(found).__name__}, not a Celery app.{hint}")
    return app


def _chooses_settings(config: Config, name: str) -> bool:
    """Whether the app's module has its own default. manage.py's is often for development, and must not replace it."""
    stem = name.partition(":")[0].replace(".", "/")
    files = [f"{stem}.py", f"{stem}/__init__.py", f"{stem}/celery.py", f"{stem.rpartition('/')[0] or stem}.py"]
    paths = (root / file for root in source_folders(config) for file in files)
    return any(path.is_file() and django_project.VARIABLE.encode() in path.read_bytes() for path in paths)
