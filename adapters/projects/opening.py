"""From a config to a project: importing applications and finding their brokers."""

import contextlib
import sys

from watchbill.adapters import registry
from watchbill.adapters.loading.importing import prepare_path
from watchbill.core.config import Config
from watchbill.core.connection import Connection
from watchbill.core.project import Project


def resolve(config: Config, connection: str) -> Connection:
    prepare_path(config)
    # What an application prints on import must not end up in a command's JSON.
    with contextlib.redirect_stdout(sys.stderr):
        return registry.module(config.connections[connection].adapter, "application").resolve(config, connection)


def open_project(config: Config) -> Project:
    return Project(config, {name: resolve(config, name) for name in config.connections})
