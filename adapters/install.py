"""`watchbill.install`, which a project calls once in its application."""

import sys
from typing import Any

from watchbill.adapters import registry
from watchbill.adapters.loading.versions import check_version
from watchbill.core.config import find_config, load_config


def install(target: Any = None) -> None:
    """Add Watchbill to a Celery application, or after-commit dispatch to RQ.

    For Celery, `target` is the application: its messages get exact times, and its own workers record metrics and
    obey job policies. For RQ it is a Queue, a Redis client, or None for every queue. Opens no connection.
    Raises ConfigError if there is a config and it cannot be read.
    """
    adapter = next((name for name in registry.NAMES if registry.module(name, "install").accepts(target)), None)
    if adapter is None:
        raise TypeError(f"install() takes a Celery app, an RQ Queue or a Redis client, not {type(target).__name__}.")
    if adapter in sys.modules:
        check_version(adapter, refuse=False)  # a web process must still start
    connections = load_config(alerts=False).connections.values() if find_config() else []
    after_commit = any(connection.after_commit for connection in connections if connection.adapter == adapter)
    registry.module(adapter, "install").install(target, after_commit)
