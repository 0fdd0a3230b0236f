"""What a supervisor makes of Celery's worker settings and options: each is obeyed, refused or named as unused."""

import copy
import logging
import os
from typing import Any

import click
from billiard import cpu_count
from celery import Task
from celery.app.defaults import DEFAULTS
from celery.bin.base import CLIContext
from celery.bin.worker import worker as worker_command
from celery.signals import user_preload_options
from celery.utils.imports import symbol_by_name
from celery.worker.consumer import Consumer
from kombu.common import Broadcast

from watchbill.adapters.celery.transports.amqp.address import uses_amqp
from watchbill.adapters.celery.transports.redis.address import NO_FAILOVER_LIST, later_servers
from watchbill.core.config.supervisors import MAX_PROCESSES, SupervisorSettings
from watchbill.core.errors import ConfigError

log = logging.getLogger("watchbill.pool")

_NOT_A_DAEMON = "cannot be used under a supervisor. Leave that to whatever starts `watchbill run`."
REFUSED_OPTIONS = {
    **dict.fromkeys(["detach", "pidfile", "uid", "gid", "umask", "executable"], _NOT_A_DAEMON),
    **dict.fromkeys(["queues", "exclude_queues"], "is the supervisor's to set; use queues."),
    **dict.fromkeys(["concurrency", "autoscale"], "is the supervisor's to set; use min_processes and max_processes."),
    **dict.fromkeys(
        ["beat", "schedule_filename", "scheduler"],
        "would send each job twice during a reload, and once for every host. Set scheduler = true instead.",
    ),
    "pool": "is the supervisor's to set; use pool.",
    "purge": "cannot be used under a supervisor, since every reload would delete jobs. Run `watchbill clear`.",
}
# A `worker_consumer` that overrides one of these expects to handle the tasks' messages.
REFUSED_CONSUMER_METHODS = (
    *("create_task_handler", "update_strategies", "apply_eta_task", "bucket_for_task"),
    *("on_unknown_message", "on_unknown_task", "on_invalid_task"),
)

_NO_PREFETCH = "nothing is prefetched"
_ALWAYS_RETRIES = "a supervisor always waits for its broker"
_NO_COLD_SHUTDOWN = "a stop waits for running jobs, up to the supervisor's shutdown_grace"
UNUSED_SETTINGS = {
    "worker_prefetch_multiplier": _NO_PREFETCH,
    "worker_enable_prefetch_count_reduction": _NO_PREFETCH,
    "worker_eta_task_limit": "countdowns wait in Redis",
    "worker_cancel_long_running_tasks_on_connection_loss": "a job is not redelivered while it runs",
    "worker_soft_shutdown_timeout": _NO_COLD_SHUTDOWN,
    "worker_enable_soft_shutdown_on_idle": _NO_COLD_SHUTDOWN,
    "worker_autoscaler": "the supervisor scales, between min_processes and max_processes",
    "worker_pool_restarts": "use `watchbill reload`",
    "worker_pool_putlocks": "a job is taken only for a free process",
    "worker_lost_wait": "a dead process is noticed at once",
    "worker_proc_alive_timeout": "a process has 60 s to start",
    "broker_connection_retry": _ALWAYS_RETRIES,
    "broker_connection_retry_on_startup": _ALWAYS_RETRIES,
    "broker_connection_max_retries": _ALWAYS_RETRIES,
    "result_backend_always_retry": "a result always waits for its backend",
}
UNUSED_OPTIONS = dict.fromkeys(["prefetch_multiplier", "optimization"], _NO_PREFETCH)


def read_options(app: Any, supervisor: str, words: tuple[str, ...]) -> dict[str, Any]:
    """`worker_args` and CELERY_WORKER_* as Celery's own parser reads them, with the application's own options."""
    preload = list(app.user_options["preload"])
    params = [copy.copy(param) for param in (*worker_command.params, *app.user_options["worker"], *preload)]
    _withhold_variables(params, supervisor)
    context_settings = {**worker_command.context_settings, "auto_envvar_prefix": "CELERY_WORKER"}
    command = click.Command("worker", params=params, context_settings=context_settings)
    place = f"[supervisors.{supervisor}] worker_args"
    try:
        context = command.make_context("worker", list(words), obj=CLIContext(app, no_color=True, workdir=None))
    except click.ClickException as error:
        raise ConfigError(f"{place}: {error.format_message()}") from None
    if context.args:
        raise ConfigError(f"{place}: {context.args[0]} cannot be used under a supervisor.")
    options = dict(context.params)
    for name in options:
        if context.get_parameter_source(name) != click.core.ParameterSource.COMMANDLINE:
            continue
        flag = f"--{name.replace('_', '-')}"
        if name in REFUSED_OPTIONS:
            raise ConfigError(f"{place}: {flag} {REFUSED_OPTIONS[name]}")
        if name in UNUSED_OPTIONS:
            log.info("%s: %s has no effect: %s", supervisor, flag, UNUSED_OPTIONS[name])
    if context.get_parameter_source("hostname") != click.core.ParameterSource.COMMANDLINE:
        options["hostname"] = None
    if context.get_parameter_source("concurrency") == click.core.ParameterSource.ENVIRONMENT:
        app.conf.worker_concurrency = options["concurrency"]
    if preload:
        chosen = {option.name: options[option.name] for option in preload}
        user_preload_options.send(sender=worker_command.callback, app=app, options=chosen)
    return {**options, "pool": None}


def _withhold_variables(params: list[Any], supervisor: str) -> None:
    """A variable reaches every supervisor on the host, and the stock workers beside them, so it is not refused."""
    for param in params:
        if param.name in {*REFUSED_OPTIONS, "hostname"} - {"concurrency"}:
            param.allow_from_autoenv = False
            if os.environ.get(variable := f"CELERY_WORKER_{param.name.upper()}"):
                why = REFUSED_OPTIONS.get(param.name, "would name every supervisor alike; use worker_args.")
                log.warning("%s: %s has no effect: it %s", supervisor, variable, why)


def with_pool(app: Any, supervisor: str, settings: SupervisorSettings) -> SupervisorSettings:
    """Obey `worker_pool`, unless the table names a pool."""
    pool = app.conf.worker_pool
    if "pool" in settings.model_fields_set or pool in (None, "prefork", "processes"):
        return settings
    processes_only = ("timeout", "fast_lane", "max_jobs", "max_memory_mb", "max_age")
    if pool == "threads" and not any(getattr(settings, key) for key in processes_only):
        return settings.model_copy(update={"pool": "threads"})
    raise ConfigError(
        f"[supervisors.{supervisor}] cannot run as the app's worker_pool = {pool!r} asks. "
        'Choose in this table: pool = "prefork", "threads" or "gevent"'
        + (", with max_processes = 1 for one job at a time." if pool == "solo" else ".")
    )


def check_application(app: Any, supervisor: str) -> None:
    if not uses_amqp(app) and later_servers(app):
        raise ConfigError(f"[supervisors.{supervisor}] {NO_FAILOVER_LIST}")
    consumer = symbol_by_name(app.conf.worker_consumer)
    for method in REFUSED_CONSUMER_METHODS:
        if getattr(consumer, method, None) is not getattr(Consumer, method):
            raise ConfigError(
                f"[supervisors.{supervisor}] would never call {consumer.__name__}.{method} of the app's "
                "worker_consumer. Serve these queues with `celery worker`."
            )
    for name, why in UNUSED_SETTINGS.items():
        is_so_anyway = "_retry" in name and app.conf.get(name) is True
        if name in DEFAULTS and app.conf[name] != DEFAULTS[name] and not is_so_anyway:
            log.info("%s: %s has no effect: %s", supervisor, name, why)


def check_tasks(app: Any, supervisor: str) -> None:
    for name, task in app.tasks.items():
        for hook in ("Strategy", "Request"):
            try:
                symbol_by_name(getattr(task, hook))
            except (ImportError, AttributeError, ValueError) as error:
                raise ConfigError(f"[supervisors.{supervisor}] cannot load the {hook} of {name}: {error}") from None
        if task.Strategy != Task.Strategy:
            log.warning(
                "%s: %s has a Strategy of its own. Unless that hands each task to the pool at once, its jobs go to "
                "the failed list",
                *(supervisor, name),
            )


def served_queues(app: Any) -> dict[str, Any]:
    """By the names that the broker knows. A broadcast queue has one for each node, so each has an inbox of its own."""
    return {queue.name: queue for queue in app.amqp.queues.consume_from.values()}


def completed(node: Any, supervisor: str, settings: SupervisorSettings) -> SupervisorSettings:
    """The table's settings, and where it is silent the application's, as its start-up handlers have left them."""
    place, given = f"[supervisors.{supervisor}]", settings.model_fields_set
    if settings.pool == "prefork" and getattr(node, "pool_start_method", "fork") != "fork":
        raise ConfigError(
            f"{place} forks its processes, so it cannot obey worker_pool_start_method = {node.pool_start_method!r}. "
            'If forking is safe, set worker_args = ["--pool-start-method=fork"].'
        )
    served = served_queues(node.app)
    for name, queue in served.items():
        if isinstance(queue, Broadcast) and not uses_amqp(node.app):
            raise ConfigError(f"{place}: {queue.alias or name} is a broadcast queue; serve it with `celery worker`.")
    if not served:
        raise ConfigError(f"{place}: the app's start-up handlers have deselected all its queues.")

    queues, balance = list(served), settings.balance
    order = (node.app.conf.broker_transport_options or {}).get("queue_order_strategy", "round_robin")
    if "balance" not in given and order != "round_robin" and len(queues) > 1:
        if order not in ("priority", "sorted"):
            raise ConfigError(f"{place} cannot obey queue_order_strategy = {order!r}. Set balance in this table.")
        queues, balance = sorted(queues) if order == "sorted" else queues, False

    most = settings.max_processes
    if "max_processes" not in given and (asked := _concurrency(node, settings)):
        most = min(max(asked, settings.floor if "min_processes" in given else 1), MAX_PROCESSES)
    ceiling = min(most, settings.fleet_max_processes or most)
    least = min(settings.min_processes, ceiling // (1 if balance is False else len(queues)))
    if balance == "simple" and len(queues) > ceiling:
        raise ConfigError(f'{place}: balance = "simple" cannot split {ceiling} processes among {", ".join(queues)}.')
    return settings.model_copy(
        update={"queues": tuple(queues), "balance": balance, "max_processes": most, "min_processes": least}
    )


def _concurrency(node: Any, settings: SupervisorSettings) -> int | None:
    """None if the application asks for no number, and Celery has counted the processors."""
    asked = node.app.conf.worker_concurrency
    if asked == "auto" and settings.pool == "prefork":
        from celery.worker import worker

        if budget := getattr(worker, "cpu_budget", None):  # Celery reads the cgroup's quota only for its own pool
            return int(budget(use_cgroup_quota=True).count)
    return int(node.concurrency) if asked or node.concurrency != cpu_count() else None
