"""Setting up Watchbill inside the user's own workers."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from watchbill.adapters import outgoing
from watchbill.adapters.projects.current import use_project
from watchbill.adapters.projects.opening import open_project
from watchbill.core.config import Config, find_config, load_config
from watchbill.core.config.jobs import RetrySettings
from watchbill.core.errors import ConfigError
from watchbill.core.execution.services import Services
from watchbill.core.project import Project
from watchbill.core.transport.broker import Broker

log = logging.getLogger("watchbill.worker")


def services_for(project: Project, connection: str, defaults: RetrySettings | None = None) -> Services:
    """Also makes the project the one that `watchbill.metrics()` and the decorators use in this process."""
    use_project(project)
    if project.config.outgoing:
        outgoing.install(project.config.outgoing)
    return Services(project, connection, defaults, outgoing.watching if project.config.outgoing else None)


def own_services(broker: Broker) -> Services:
    """For a worker on `broker`, under the config that it can find, or with the defaults if there is none."""
    if find_config() is None:
        tables = {"connections": {broker.name: {"adapter": broker.adapter, "url": "redis://unused"}}}
        return services_for(Project(Config.model_validate(tables), {broker.name: broker}, timeout=2), broker.name)
    configured = open_project(load_config(alerts=False))
    name = connection_of(configured.brokers, broker) or broker.name
    # Holds go to the Redis that the worker really uses, however the config spells or mistakes it.
    brokers = {**configured.brokers, name: replace(broker, name=name)}  # type: ignore[type-var]
    return services_for(Project(configured.config, brokers, timeout=2, store_of=configured), name)


def connection_of(brokers: Mapping[str, Broker], actual: Broker) -> str | None:
    """The connection in the config that is most like this broker."""

    def likeness(name: str) -> tuple[bool, ...]:
        other = brokers[name]
        same_db, same_server = other.endpoint.db == actual.endpoint.db, other.endpoint.server == actual.endpoint.server
        return other.key_prefix == actual.key_prefix, same_db, same_server, other.queues == actual.queues

    return max((name for name, other in brokers.items() if other.adapter == actual.adapter), key=likeness, default=None)


def report_problems(services: Services, jobs: Mapping[str, Callable[..., Any]]) -> None:
    """Raises a ConfigError for a policy that cannot work, and logs one that only looks wrong."""
    problems = services.policies.problems(jobs)
    # With several connections, a table may be meant for another's job.
    log_as = logging.WARNING if len(services.project.config.connections) == 1 else logging.INFO
    for problem in problems:
        if not problem.fatal:
            log.log(log_as, "%s", problem.message)
    if fatal := [problem.message for problem in problems if problem.fatal]:
        raise ConfigError(" ".join(fatal))
