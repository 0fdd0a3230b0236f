"""Trying a connection's table in a process of its own, so that one guess's imports cannot spoil the next."""

import multiprocessing
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from watchbill.adapters.importing import LoadError
from watchbill.core.config import Config

PATIENCE = 60

T = TypeVar("T")


def probe(read: Callable[[Config], T], project: Path, table: dict[str, Any]) -> T:
    """What `read` makes of a config whose only connection, "main", is `table`. Raises ConfigError."""
    config = Config.model_validate({"path": project / "watchbill.toml", "connections": {"main": table}})
    with multiprocessing.get_context("fork").Pool(1, _keep_output_apart) as pool:
        try:
            return pool.apply_async(read, [config]).get(PATIENCE)
        except multiprocessing.TimeoutError:
            raise LoadError(f"Importing the application did not end within {PATIENCE} s.") from None


def pythonpath(root: str) -> list[str]:
    return [] if root == "." else [root]


def _keep_output_apart() -> None:
    os.dup2(2, 1)
    sys.stdout = sys.stderr
