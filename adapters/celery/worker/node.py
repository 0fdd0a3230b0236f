"""The Celery worker that a pool stands for. It is built in the pool, so that the application's start-up signals
run before any fork, and started in the sidecar, where it answers `celery inspect`, `celery control` and Flower.
"""

import logging
import os
from collections.abc import Callable
from typing import Any

from celery.concurrency.base import BasePool
from celery.utils.imports import symbol_by_name
from celery.utils.nodenames import default_nodename, gethostname, host_format, node_format

from watchbill.adapters.celery.worker.settings import read_options
from watchbill.adapters.loading.importing import users_code
from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.errors import ConfigError

log = logging.getLogger("watchbill.pool")


class RemotePool(BasePool):
    """Stands for the workers, which are the pool's children and not the node's."""

    pids: list[int] = []  # noqa: RUF012 - replaced, never changed

    def _get_info(self) -> dict[str, Any]:
        return {**super()._get_info(), "processes": self.pids}


class Listening:
    """Mixed into the application's consumer, which then declares the queues and leaves their jobs to the pool."""

    timer: Any
    on_listening: Callable[[], None]  # each time that remote control has connected

    def open_queues(self, consumer: Any) -> None:
        self.task_consumer = consumer
        consumer.consume = lambda **_: None

    def loop_args(self) -> Any:
        self.open_queues(self.task_consumer)
        self.timer.call_after(0, self.on_listening)
        return super().loop_args()  # type: ignore[misc]


def build_node(app: Any, supervisor: str, settings: SupervisorSettings) -> Any:
    options = read_options(app, supervisor, settings.worker_args)
    if settings.pool == "threads" and (options["time_limit"] or options["soft_time_limit"]):
        raise ConfigError(f'[supervisors.{supervisor}] worker_args: a time limit cannot work with pool = "threads".')
    if app.conf.worker_direct and not options["hostname"]:
        log.warning(
            "%s: worker_direct is on, but this node's name, and so its queue, changes at each start. "
            "Give it a lasting one with --hostname in worker_args",
            supervisor,
        )
    # With the pid, since the old pool and the new one both answer during a reload.
    hostname = options["hostname"] or f"watchbill-{supervisor}-{os.getpid()}@{gethostname()}"
    hostname = host_format(default_nodename(hostname))
    app.conf.update(
        broker_connection_retry=True, broker_connection_max_retries=None, broker_connection_retry_on_startup=True
    )
    app.conf.worker_cancel_long_running_tasks_on_connection_loss = False
    options |= {
        "hostname": hostname,
        "statedb": node_format(options["statedb"], hostname),
        "queues": list(settings.queues),
        "concurrency": settings.max_processes if "max_processes" in settings.model_fields_set else None,
        # Gossip reads every worker's events, and only the application's own steps could want them.
        "without_gossip": options["without_gossip"] or not app.steps["consumer"],
    }
    mingles, options["without_mingle"] = not options["without_mingle"], True  # Celery's step is too late for a pool
    with users_code("the Celery worker's start-up hooks"):
        consumer = type("Consumer", (Listening, symbol_by_name(app.conf.worker_consumer)), {})
        node = app.Worker(**options, pool_cls=RemotePool, consumer_cls=consumer, quiet=True, watchbill_supervised=True)
    node.mingles = mingles and app.conf.worker_enable_remote_control
    node._isatty = True  # or on SIGHUP Celery replaces the process with a new run of its command line
    node.pool_cls = settings.pool  # Celery's Django support goes by this name
    if node._persistence:
        node._persistence.close()  # it has been read, and its lock would keep a reload's pool from starting
    return node
