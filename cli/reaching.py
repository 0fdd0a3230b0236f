"""Reaching the fleet while the code on disk is broken, which is when a pause or a stop is most needed."""

from pathlib import Path

from watchbill.adapters.connect import open_project
from watchbill.cli.common import errors, printable, read_config
from watchbill.core.errors import ConfigError
from watchbill.core.project import Project
from watchbill.core.supervisor.local import local_brokers


def reach(config: Path | None, env: str | None) -> Project:
    """Like `connect`, but if the application does not load, a run on this host says where Redis is."""
    settings = read_config(config, env, alerts=False)
    try:
        project = open_project(settings)
    except ConfigError as error:
        brokers = local_brokers(settings.path) if settings.path else {}
        if not brokers:
            raise
        errors.print(printable(f"{error}\nUsing the connections of this host's `watchbill run`."))
        project = Project(settings, brokers)
    project.check()
    return project
