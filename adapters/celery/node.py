"""The Celery worker that a pool stands for. It is built in the pool, so that the application's start-up signals
run before any fork, and started in the companion, where it answers `celery inspect`, `celery control` and Flower.
"""

import logging
import os
from typing import Any

import click
from celery.bin.base import CLIContext
from celery.bin.worker import worker as worker_command
from celery.concurrency.base import BasePool
from celery.utils.imports import symbol_by_name
from celery.utils.nodenames import default_nodename, gethostname, host_format
from kombu.common import Broadcast

from watchbill.adapters.importing import users_code
from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.errors import ConfigError

log = logging.getLogger("watchbill.pool")

_REFUSED = ("detach", "exclude_queues", "uid", "gid", "umask", "purge", "pidfile")


class RemotePool(BasePool):
    """Stands for the workers, which are the pool's children and not the node's."""

    pids: list[int] = []  # noqa: RUF012 - replaced, never changed

    def _get_info(self) -> dict[str, Any]:
        return {**super()._get_info(), "processes": self.pids}


def _options(app: Any, supervisor: str, words: tuple[str, ...]) -> dict[str, Any]:
    """`worker_args`, read by Celery's own parser."""
    if not words:
        return {}
    worker_command.params.extend(app.user_options["worker"])
    try:
        context = worker_command.make_context("worker", list(words), obj=CLIContext(app, no_color=True, workdir=None))
    except click.ClickException as error:
        raise ConfigError(f"[supervisors.{supervisor}] worker_args: {error.format_message()}") from None
    given = {
        name for name in context.params if context.get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE
    }
    if "beat" in given:
        raise ConfigError(
            f"[supervisors.{supervisor}] worker_args: --beat would send each job twice during a reload, and once for "
            "every host. Run `celery beat` by itself."
        )
    if unusable := [*(f"--{name.replace('_', '-')}" for name in _REFUSED if name in given), *context.args]:
        raise ConfigError(f"[supervisors.{supervisor}] worker_args: {unusable[0]} cannot be used under a supervisor.")
    return {name: context.params[name] for name in given}


def build_node(app: Any, supervisor: str, settings: SupervisorSettings) -> Any:
    for name in settings.queues:
        if isinstance(app.amqp.queues.get(name), Broadcast):
            raise ConfigError(
                f"[supervisors.{supervisor}]: {name} is a broadcast queue; serve it with `celery worker`."
            )
    if app.conf.worker_direct:
        log.warning(
            "%s: worker_direct is on, but a supervisor has no queue of its own to take such jobs from", supervisor
        )
    options = _options(app, supervisor, settings.worker_args)
    if settings.pool == "threads" and {"time_limit", "soft_time_limit"} & set(options):
        raise ConfigError(f'[supervisors.{supervisor}] worker_args: a time limit cannot work with pool = "threads".')
    # With the pid, since the old pool and the new one both answer during a reload.
    hostname = options.pop("hostname", None) or f"watchbill-{supervisor}-{os.getpid()}@{gethostname()}"
    app.conf.update(broker_connection_max_retries=None, broker_connection_retry_on_startup=True)
    with users_code("the Celery worker's start-up hooks"):

        class Listener(symbol_by_name(app.conf.worker_consumer)):  # type: ignore[misc]
            def loop_args(self) -> Any:
                self.task_consumer.consume = lambda **_: None  # it declares the queues; the pool claims from them
                return super().loop_args()

        node = app.Worker(
            **{"without_gossip": True, "without_mingle": True, "redirect_stdouts": False, **options},
            hostname=host_format(default_nodename(hostname)),
            queues=list(settings.queues),
            concurrency=settings.max_processes,
            pool_cls=RemotePool,
            consumer_cls=Listener,
            quiet=True,
            watchbill_supervised=True,
        )
    node._isatty = True  # or on SIGHUP Celery replaces the process with a new run of its command line
    node.pool_cls = settings.pool  # Celery's Django support goes by this name
    return node
