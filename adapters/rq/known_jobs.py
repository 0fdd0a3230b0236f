"""RQ has no register of jobs. These are the functions that can be checked against their policies at start."""

import contextlib
import inspect
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

from watchbill.core.config import Config


def known_jobs(config: Config, connection: str) -> dict[str, Callable[..., Any]]:
    """The functions of the `preload` modules, and of the modules that [jobs] tables name."""
    settings = config.connections.get(connection)
    named = (pattern.rpartition(".")[0] for pattern in config.jobs)
    jobs: dict[str, Callable[..., Any]] = {}
    for name in dict.fromkeys([*(settings.preload if settings else ()), *named]):
        # A table may be for a Celery task, whose name need not be importable.
        with contextlib.suppress(Exception):
            module = sys.modules.get(name) or pkgutil.resolve_name(name)
            for attribute, value in vars(module).items():
                if inspect.isfunction(value) and value.__module__ == name:
                    jobs[f"{name}.{attribute}"] = value
    return jobs
