"""RQ has no register of jobs. These are the functions that can be checked against their policies at start."""

import contextlib
import inspect
import os
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

from watchbill.adapters.workers.setup import report_problems
from watchbill.core.config import Config
from watchbill.core.errors import ConfigError
from watchbill.core.execution.services import Services
from watchbill.core.process.forking import run_and_leave


def known_jobs(config: Config, connection: str, *, imports: bool = True) -> dict[str, Callable[..., Any]]:
    """The functions of the `preload` modules, and of the modules and classes that [jobs] tables name."""
    jobs: dict[str, Callable[..., Any]] = {}
    for name in _owners(config, connection):
        # A table may be for a Celery task, whose name need not be importable.
        with contextlib.suppress(Exception):
            owner = sys.modules.get(name) or (pkgutil.resolve_name(name) if imports else None)
            if inspect.isclass(owner):
                found = inspect.getmembers(owner, lambda value: inspect.isfunction(value) or inspect.ismethod(value))
            else:
                found = [(key, f) for key, f in vars(owner).items() if inspect.isfunction(f) and f.__module__ == name]
            jobs |= {f"{name}.{attribute}": value for attribute, value in found}
    return jobs


def check_policies(services: Services) -> None:
    """As `report_problems`. What is not preloaded is imported in a fork: its threads and sockets are a job's own."""
    config, connection = services.project.config, services.connection
    if all(name in sys.modules for name in _owners(config, connection)):
        report_problems(services, known_jobs(config, connection))
        return
    reading, writing = os.pipe()

    def check() -> None:
        try:
            report_problems(services, known_jobs(config, connection))
        except ConfigError as error:
            os.write(writing, " ".join(str(error).splitlines()).encode(errors="replace"))
        finally:
            os.write(writing, b"\n")  # a process that an import started may keep the pipe open

    if (child := os.fork()) == 0:
        run_and_leave(check)
    os.close(writing)
    with os.fdopen(reading) as answer:
        problem = answer.readline().strip()
    os.waitpid(child, 0)
    if problem:
        raise ConfigError(problem)


def _owners(config: Config, connection: str) -> list[str]:
    settings = config.connections.get(connection)
    named = (pattern.rpartition(".")[0] for pattern in config.jobs)
    return [name for name in dict.fromkeys([*(settings.preload if settings else ()), *named]) if name]
