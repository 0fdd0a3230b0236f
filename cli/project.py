"""Opening the project that --config and --env choose."""

from pathlib import Path

import psutil

from watchbill.adapters.projects.last_resolved import open_or_recall
from watchbill.cli.options import chosen, pick
from watchbill.cli.output import say, warn
from watchbill.core.config import Config, find_config, load_config
from watchbill.core.errors import UnreachableError, WatchbillError
from watchbill.core.fleet.activity_log import ActivityLog
from watchbill.core.fleet.roster import this_host
from watchbill.core.project import Project


def read_config(path: Path | None = None, *, alerts: bool = True, senders: bool = True) -> Config:
    """With `senders=False` the alert rules are read, but none of the operators' secrets."""
    return load_config(path or chosen.config, chosen.env, alerts=alerts, senders=senders, dashboard=False, export=True)


def config_file() -> Path:
    if found := find_config(chosen.config):
        return found
    raise WatchbillError("There is no watchbill.toml in this folder or above it. Run `watchbill init`.")


def locate(config: Config) -> Project:
    """The project, even while its application does not load. Redis is not asked."""
    return open_or_recall(config, warn)


def connect(
    connection: str | None = None, *, alerts: bool = True, senders: bool = True, store_only: bool = False
) -> Project:
    """The project, with its Redis servers answering, or just its store. Refuses a `connection` that it lacks."""
    project = locate(read_config(alerts=alerts, senders=senders))
    try:
        project.check()
    except UnreachableError:
        if not store_only:
            raise
        project.store.endpoint.check()
    pick(connection, project.config.connections, "connection")
    return project


def brokers_in_words(project: Project) -> list[str]:
    """An endpoint's text has no password."""
    lines = [f"The broker of {name} is {each.place}." for name, each in project.connections.items()]
    return lines if project.has_store else [*lines, f"State is kept on this host, in {project.store.endpoint}."]


def say_brokers(project: Project, as_json: bool) -> None:
    for line in brokers_in_words(project):
        (warn if as_json else say)(line)


def who() -> str:
    return f"{psutil.Process().username()}@{this_host()}"


def log_activity(project: Project, action: str, target: str) -> None:
    ActivityLog(project.store).record(who(), action, target)
