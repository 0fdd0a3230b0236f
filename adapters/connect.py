"""From a config to a project: importing applications and finding their brokers."""

import contextlib
import sys

from watchbill.core.broker import Broker
from watchbill.core.config import Config
from watchbill.core.project import Project


def prepare_path(config: Config) -> None:
    """Make the project's modules importable, as `celery` and `rq` do for the folder they run in."""
    if config.path and str(config.path.parent) not in sys.path:
        sys.path.insert(0, str(config.path.parent))


def resolve(config: Config, connection: str) -> Broker:
    prepare_path(config)
    # What an application prints on import must not end up in a command's JSON.
    with contextlib.redirect_stdout(sys.stderr):
        if config.connections[connection].adapter == "celery":
            from watchbill.adapters.celery.application import resolve_broker as resolve_celery

            return resolve_celery(config, connection)
        from watchbill.adapters.rq.application import resolve_broker as resolve_rq

        return resolve_rq(config, connection)


def open_project(config: Config) -> Project:
    return Project(config, {name: resolve(config, name) for name in config.connections})
