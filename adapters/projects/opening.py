"""From a config to a project: importing applications and finding their brokers."""

import contextlib
import sys

from watchbill.adapters.loading.importing import prepare_path
from watchbill.core.config import Config
from watchbill.core.connection import Connection
from watchbill.core.project import Project

__all__ = ["open_project", "prepare_path", "resolve"]


def resolve(config: Config, connection: str) -> Connection:
    """Imports no more than it must: nothing for a URL, else the application's module or Django's settings."""
    prepare_path(config)
    # What an application prints on import must not end up in a command's JSON.
    with contextlib.redirect_stdout(sys.stderr):
        if config.connections[connection].adapter == "celery":
            from watchbill.adapters.celery.application import resolve as resolve_celery

            return resolve_celery(config, connection)
        from watchbill.adapters.rq.application import resolve as resolve_rq

        return resolve_rq(config, connection)


def open_project(config: Config) -> Project:
    return Project(config, {name: resolve(config, name) for name in config.connections})
