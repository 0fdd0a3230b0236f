"""Trying a connection's table in a process of its own, so that one guess's imports cannot affect the next."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from watchbill.adapters.loading.importing import LoadError
from watchbill.adapters.scanning.shell import now
from watchbill.core.config import Config
from watchbill.core.config.problems import Problem
from watchbill.core.config.validation import validate
from watchbill.core.config.variables import expand
from watchbill.core.errors import ConfigError

IMPORT_TIMEOUT = 60

T = TypeVar("T")


def probe(read: Callable[[Config], T], project: Path, table: dict[str, Any], env: Mapping[str, str] | None = None) -> T:
    """What `read` makes of a config whose only connection, "main", is `table`. Raises ConfigError.

    `env` is what a worker command sets. It is tried only if the application does not load without it.
    """
    unset: list[Problem] = []
    config, faults = validate({"connections": {"main": expand({k: v for k, v in table.items() if v}, unset)}})
    if unset or config is None:
        raise LoadError(f"{unset[0].text}.") if unset else ConfigError(faults[0].problem().text)
    config = config.model_copy(update={"path": project / "watchbill.toml"})
    try:
        return _in_subprocess(read, config, {})
    except ConfigError:
        if not env:
            raise
    return _in_subprocess(
        read, config, {name: now(value) or "" for name, value in env.items() if name not in os.environ}
    )


def _in_subprocess(read: Callable[[Config], T], config: Config, env: dict[str, str]) -> T:
    with multiprocessing.get_context("fork").Pool(1, _prepare, [env]) as pool:
        try:
            return pool.apply_async(read, [config]).get(IMPORT_TIMEOUT)
        except multiprocessing.TimeoutError:
            raise LoadError(f"Importing the application did not end within {IMPORT_TIMEOUT} s.") from None


def pythonpath(root: str) -> list[str]:
    return [] if root == "." else [root]


def _prepare(env: dict[str, str]) -> None:
    os.environ.update(env)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
