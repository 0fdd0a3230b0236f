"""Setting up Watchbill inside the user's own workers."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from watchbill.adapters import outgoing
from watchbill.adapters.projects.current import use_project
from watchbill.adapters.projects.opening import open_project
from watchbill.core.config import Config, find_config, load_config
from watchbill.core.config.jobs import RetrySettings
from watchbill.core.connection import Connection
from watchbill.core.errors import ConfigError
from watchbill.core.execution.services import Services
from watchbill.core.project import Project

log = logging.getLogger("watchbill.worker")


def services_for(project: Project, connection: str, defaults: RetrySettings | None = None) -> Services:
    """Also makes the project the one that `watchbill.metrics()` and the decorators use in this process."""
    use_project(project)
    if project.config.outgoing:
        outgoing.install(project.config.outgoing)
    return Services(project, connection, defaults, outgoing.watching if project.config.outgoing else None)


def own_services(actual: Connection) -> Services:
    """For a worker on `actual`, under the config that it can find, or with the defaults if there is none."""
    if find_config() is None:
        tables = {"connections": {"main": {"adapter": actual.adapter, "url": "redis://unused"}}}
        return services_for(Project(Config.model_validate(tables), {"main": actual}, timeout=2), "main")
    configured = open_project(load_config(alerts=False))
    if any(table.fair_by for table in configured.config.jobs.values()):
        log.warning("fair_by needs `watchbill run`. This worker takes jobs in the order in which they came.")
    name = _most_like(configured.connections, actual) or "main"
    # Holds go to the Redis that the worker really uses, however the config spells or mistakes it.
    connections = {**configured.connections, name: actual}
    return services_for(Project(configured.config, connections, timeout=2, store_of=configured), name)


def _most_like(connections: Mapping[str, Connection], actual: Connection) -> str | None:
    def likeness(name: str) -> tuple[bool, ...]:
        own, other = actual.transport, connections[name].transport
        same_db, same_server = other.endpoint.db == own.endpoint.db, other.endpoint.server == own.endpoint.server
        return other.key_prefix == own.key_prefix, same_db, same_server, other.queues == own.queues

    alike = (name for name, other in connections.items() if other.adapter == actual.adapter)
    return max(alike, key=likeness, default=None)


def report_problems(services: Services, jobs: Mapping[str, Callable[..., Any]]) -> None:
    """Raises a ConfigError for a policy that cannot work, and logs one that only looks wrong."""
    services.functions = jobs
    problems = services.policies.problems(jobs)
    # With several connections, a table may be meant for another's job.
    log_as = logging.WARNING if len(services.project.config.connections) == 1 else logging.INFO
    for problem in problems:
        if not problem.fatal:
            log.log(log_as, "%s", problem.message)
    if fatal := [problem.message for problem in problems if problem.fatal]:
        raise ConfigError(" ".join(fatal))
