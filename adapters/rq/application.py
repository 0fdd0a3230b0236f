"""Importing an RQ or django-rq application and reading its settings."""

import importlib
import logging
import os
import pkgutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from redis import Redis

from watchbill.adapters.loading import django_project
from watchbill.adapters.loading.importing import LoadError, export_key_prefixes, prepare_path, users_code, where
from watchbill.adapters.loading.versions import check_version, unsupported
from watchbill.adapters.rq import django_queues
from watchbill.adapters.rq.queues.keys import changed_keys
from watchbill.adapters.rq.queues.transport import RQTransport
from watchbill.core.config import Config
from watchbill.core.config.connections import ConnectionSettings
from watchbill.core.config.problems import choices
from watchbill.core.connection import Connection
from watchbill.core.errors import ConfigError
from watchbill.core.redis.endpoint import Endpoint

log = logging.getLogger("watchbill")


@dataclass(frozen=True)
class Application:
    """What a worker needs from the config, or from django-rq's settings."""

    make_queue: Callable[[str, Any], Any]  # (name, Redis client) to a Queue with its job class and serializer
    worker_class: Any
    exception_handlers: list[Any]
    default_result_ttl: int | None = None
    queues: tuple[str, ...] = ()


def load_app(config: Config, connection: str) -> Application:
    """Set up Django if it is used, and import the `preload` modules. Raises ConfigError.

    Call it before anything imports RQ, which reads its key prefix only once.
    """
    settings = config.connections[connection]
    import_jobs(config, connection)
    with users_code(f"the RQ classes of the connection {connection}"):
        from rq import defaults

        check_version("rq")
        if (in_use := getattr(defaults, "RQ_KEY_PREFIX", "rq")) != _key_prefix(settings):
            raise ConfigError(
                f'{where(config, connection)}: the key prefix is "{_key_prefix(settings)}", but RQ uses "{in_use}". '
                "Either this release of RQ has no RQ_KEY_PREFIX, or it was imported before that was set."
            )
        application = _application(settings)
        if _keys_of(application, config, connection) and not _named_code(settings):
            raise ConfigError(
                f"{where(config, connection)}: the application changes the names of RQ's keys. Name its job_class and "
                "queue_class, or preload the module that does so, so that every command finds the jobs."
            )
        return application


def import_jobs(config: Config, connection: str) -> None:
    if module := _prepare(config, connection):
        with users_code(f"the Django project {module}"):
            import django
            from django.apps import apps

            if not apps.loading:  # we may be inside the user's own process
                django.setup()
    for module in config.connections[connection].preload:
        with users_code(module):
            importlib.import_module(module)


def resolve(config: Config, connection: str) -> Connection:
    settings = config.connections[connection]
    queues: list[str] = []
    if settings.url:
        endpoint = Endpoint.from_url(settings.url)
    elif _prepare(config, connection) and django_queues.configured_queues():
        endpoint, queues = _django_database(config, connection)
    else:
        raise ConfigError(f"{where(config, connection)}: needs a url, or django_settings that define RQ_QUEUES.")
    keys = _changed_keys(config, connection)
    return RQTransport(endpoint, _key_prefix(settings), settings.queues or tuple(queues), keys).connection()


def connection_at(endpoint: Endpoint, key_prefix: str, changed_keys: Mapping[str, str]) -> Connection:
    return RQTransport(endpoint, key_prefix, (), changed_keys).connection()


def _changed_keys(config: Config, connection: str) -> dict[str, str]:
    """Imports nothing unless the config names code that could change RQ's keys, and that code is on this host."""
    settings = config.connections[connection]
    packages = {name.replace(":", ".").partition(".")[0] for name in _named_code(settings)} - {"rq", "watchbill", ""}
    if not any(name in sys.modules or find_spec(name) for name in packages):
        return {}
    try:
        import_jobs(config, connection)
        with users_code(f"the RQ classes of the connection {connection}"):
            return {} if unsupported("rq") else _keys_of(_application(settings), config, connection)
    except LoadError as error:
        # A host that only watches may lack the application's packages.
        if (settings.job_class or settings.queue_class) and not isinstance(error.__context__, ModuleNotFoundError):
            raise
        log.warning("%s. If it changes the names of RQ's keys, its jobs are not seen.", error)
        return {}


def _named_code(settings: ConnectionSettings) -> list[str]:
    named = [*settings.preload, settings.job_class, settings.queue_class, settings.worker_class]
    if not settings.url:
        named += django_queues.configured_classes()
    return [each if isinstance(each, str) else each.__module__ for each in named if each]


def _keys_of(application: Application, config: Config, connection: str) -> dict[str, str]:
    """django-rq lets each queue have its own class."""
    unused = Redis(unix_socket_path=os.devnull)  # RQ's classes want a client, and naming keys does not use it
    names = [*config.connections[connection].queues, *config.supervised_queues(connection)]
    queues = (application.make_queue(name, unused) for name in names or application.queues or ["default"])
    found = {type(queue): queue for queue in queues}.values()
    first, *others = (changed_keys(queue, application.worker_class) for queue in found)
    if any(other != first for other in others):
        raise ConfigError(
            f"{where(config, connection)}: the classes of the queues {', '.join(queue.name for queue in found)} name "
            "their keys differently. Give each its own connection."
        )
    return first


def _application(settings: ConnectionSettings) -> Application:
    if os.environ.get(django_project.VARIABLE) and django_queues.configured_queues():
        return _django_application(settings)
    return _plain_application(settings)


def _prepare(config: Config, connection: str) -> str | None:
    """Get ready to import the user's code. Returns Django's settings module, if there is one."""
    prepare_path(config)
    export_key_prefixes(config, connection)
    return django_project.export_settings(config, connection)


def _key_prefix(settings: ConnectionSettings) -> str:
    return settings.key_prefix or os.environ.get("RQ_KEY_PREFIX") or "rq"


def _django_database(config: Config, connection: str) -> tuple[Endpoint, list[str]]:
    """The database of RQ_QUEUES that the connection's queues, and its supervisors' queues, are on."""
    groups, chosen = django_queues.queues_by_database(), set(config.connections[connection].queues)
    known = {queue for _, queues in groups for queue in queues}
    if len(groups) > 1 and (unknown := min(chosen - known, default=None)):
        raise ConfigError(f'{where(config, connection)}: RQ_QUEUES has no "{unknown}". {choices(unknown, known)}')
    chosen.update(config.supervised_queues(connection))
    groups = [group for group in groups if chosen.intersection(group[1])] or groups
    if len(groups) > 1:
        spread = "; ".join(f"{', '.join(queues)} on {endpoint}" for endpoint, queues in groups)
        raise ConfigError(
            f"{where(config, connection)}: the queues of RQ_QUEUES are on different Redis databases ({spread}). "
            "Give each database its own connection, with queues = [...], and its own supervisors."
        )
    return groups[0]


def _named(path: str | None) -> Any:
    return pkgutil.resolve_name(path) if path else None


def _serializer(settings: ConnectionSettings) -> Any:
    shorthand = {"json": "rq.serializers.JSONSerializer", "pickle": "rq.serializers.DefaultSerializer"}
    return _named(shorthand.get(settings.serializer or "", settings.serializer))


def _plain_application(settings: ConnectionSettings) -> Application:
    import rq

    queue_class = _named(settings.queue_class) or rq.Queue
    options = {"job_class": _named(settings.job_class), "serializer": _serializer(settings)}
    return Application(
        lambda name, redis: queue_class(name, connection=redis, **options),
        _named(settings.worker_class) or rq.Worker,
        [_named(path) for path in settings.exception_handlers],
    )


def _django_application(settings: ConnectionSettings) -> Application:
    """As `manage.py rqworker` would have it; the connection's keys stand for that command's flags."""
    from django.conf import settings as django_settings
    from django_rq.jobs import get_job_class
    from django_rq.queues import get_queue_class
    from django_rq.workers import get_exception_handlers, get_worker_class
    from rq.serializers import resolve_serializer

    job_class, serializer = get_job_class(_named(settings.job_class)), _serializer(settings)

    def classes(entry: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        chosen = resolve_serializer(serializer or entry.get("SERIALIZER"))
        options = {"job_class": job_class, "serializer": chosen, "default_timeout": entry.get("DEFAULT_TIMEOUT")}
        return get_queue_class(entry, _named(settings.queue_class)), options

    # Resolved now, so that a class that cannot be imported stops the start and not the first job.
    by_queue, other = {name: classes(entry) for name, entry in django_queues.configured_queues().items()}, classes({})

    def make_queue(name: str, redis: Any) -> Any:
        queue_class, options = by_queue.get(name, other)
        return queue_class(name, connection=redis, **options)

    return Application(
        make_queue,
        get_worker_class(_named(settings.worker_class)),
        [_named(path) for path in settings.exception_handlers] or get_exception_handlers(),
        getattr(django_settings, "RQ", {}).get("DEFAULT_RESULT_TTL"),
        tuple(by_queue),
    )
