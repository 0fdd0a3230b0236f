"""`watchbill.install`: the one line that a project adds."""

import sys
from typing import Any

from watchbill.adapters.loading.versions import check_version
from watchbill.core.config import find_config, load_config


def install(target: Any = None) -> None:
    """Add Watchbill to a Celery application, or after-commit dispatch to RQ.

    For Celery, `target` is the application: its messages get exact times, and its own workers record metrics and
    obey job policies. For RQ it is a Queue, a Redis client, or None for every queue. Opens no connection.
    Raises ConfigError if there is a config and it cannot be read.
    """
    celery = sys.modules.get("celery")
    adapter = "celery" if celery and isinstance(target, celery.Celery) else "rq"
    if adapter in sys.modules:
        check_version(adapter, refuse=False)  # a web process must still start
    connections = load_config(alerts=False).connections.values() if find_config() else []
    after_commit = any(connection.after_commit for connection in connections if connection.adapter == adapter)
    if adapter == "celery":
        from watchbill.adapters.celery.own_worker.install import install_on

        install_on(target)
    elif not (target is None or hasattr(target, "enqueue") or hasattr(target, "connection_pool")):
        raise TypeError(f"install() takes a Celery app, an RQ Queue or a Redis client, not {type(target).__name__}.")
    if after_commit:
        from watchbill.adapters import commit

        (commit.defer_celery if adapter == "celery" else commit.defer_rq)(target)
