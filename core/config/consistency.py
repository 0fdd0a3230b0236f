"""Checks that span tables: names that must exist, and options that must fit the adapter and the pool."""

from collections.abc import Iterator

from watchbill.core.config.frameworks import FRAMEWORKS, Framework
from watchbill.core.config.problems import Problem, choices
from watchbill.core.config.schema import Config
from watchbill.core.config.supervisors import SupervisorSettings

_NEED_PROCESSES = ("fast_lane", "max_jobs", "max_memory_mb", "max_age")


def conflicts(config: Config) -> Iterator[Problem]:
    for name, settings in config.supervisors.items():
        place = ("supervisors", name)
        if settings.connection is None and len(config.connections) > 1:
            known = ", ".join(config.connections)
            yield Problem((*place, "connection"), f"is missing, and there are several to choose from: {known}")
        elif (connection := config.connection_of(name)) not in config.connections:
            text = f'there is no connection "{connection}". {choices(connection, config.connections)}'
            yield Problem((*place, "connection"), text)
        else:
            misfits = _misfits(settings, config.connections[connection].framework)
            yield from (Problem((*place, key), text) for key, text in misfits)
    for name, schedule in config.schedules.items():
        if (named := schedule.connection) and named not in config.connections:
            text = f'there is no connection "{named}". {choices(named, config.connections)}'
            yield Problem(("schedules", name, "connection"), text)
    for name, job in config.jobs.items():
        for used in job.uses or ():
            if used not in config.downstreams:
                text = f'there is no downstream "{used}" in [downstreams]. {choices(used, config.downstreams)}'
                yield Problem(("jobs", name, "uses"), text)


def inert_timeouts(config: Config) -> Iterator[Problem]:
    for name, settings in config.supervisors.items():
        if settings.pool == "threads" and settings.timeout:
            text = 'cannot work with pool = "threads", since a thread cannot be stopped; use "prefork" or "gevent"'
            yield Problem(("supervisors", name, "timeout"), text)


def _misfits(settings: SupervisorSettings, framework: Framework) -> Iterator[tuple[str, str]]:
    if settings.pool != "prefork" and framework.processes_only:
        others = " and ".join(each.title for each in FRAMEWORKS.values() if not each.processes_only)
        yield "pool", f'"{settings.pool}" is only for {others}; {framework.title} jobs run in processes'
    elif settings.pool != "prefork":
        for key in _NEED_PROCESSES:
            if getattr(settings, key):
                yield key, f'cannot work with pool = "{settings.pool}", which is one process of a fixed size'
    for argument in settings.worker_args:
        flag = argument.partition("=")[0] if argument.startswith("--") else argument[:2]
        for flags, key in framework.reserved_flags:
            if flag in flags:
                yield "worker_args", f"{flag} is the supervisor's to set; use {key}"
