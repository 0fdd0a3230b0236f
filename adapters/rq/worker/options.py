"""`rq worker`'s options in a supervisor's `worker_args`, and the settings that a worker's class implies."""

from typing import Any

import click
import rq
from click.core import ParameterSource
from rq import worker as classes

from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.errors import ConfigError

STOCK_TIMEOUT_GRACE = 60

# Option, to the argument of Worker that it sets.
FOR_THE_WORKER = {
    "results_ttl": "default_result_ttl",
    "worker_ttl": "worker_ttl",
    "maintenance_interval": "maintenance_interval",
    "disable_default_exception_handler": "disable_default_exception_handler",
}
OBEYED = {*FOR_THE_WORKER, "max_jobs", "logging_level", "verbose", "quiet", "log_format", "date_format"}
# The scheduler is always on, descriptions are never logged, and the pool watches its jobs all the time.
IRRELEVANT = {"with_scheduler", "disable_job_desc_logging", "job_monitoring_interval"}
REFUSED = {
    "queues": "use queues",
    "dequeue_strategy": "use balance",
    "url": "use the connection's url",
    "path": "use the connection's pythonpath",
    "config": "use the connection's url and preload, and the supervisor's queues",
    "exception_handler": "use the connection's exception_handlers",
    **{key: f"use the connection's {key}" for key in ("worker_class", "job_class", "queue_class", "serializer")},
    "connection_class": "Watchbill makes its own clients",
    "name": "each process names itself",
    "pid": "a supervisor has many processes",
    "burst": "a supervisor does not exit when its queues are empty",
    "max_idle_time": "use min_processes = 0",
}


def worker_options(supervisor: str, words: tuple[str, ...]) -> dict[str, Any]:
    """The options that were given, read by RQ's own parser."""
    if not words:
        return {}
    from rq.cli import main

    command, where = main.commands["worker"], f"[supervisors.{supervisor}] worker_args"
    try:
        context = command.make_context("rq worker", list(words), help_option_names=[])
    except click.ClickException as error:
        raise ConfigError(f"{where}: {error.format_message()}") from None
    given = {}
    for option in command.params:
        name = option.name
        if context.get_parameter_source(name) is ParameterSource.COMMANDLINE and context.params[name] != ():
            if name not in OBEYED | IRRELEVANT:
                why = REFUSED.get(name, "Watchbill does not know it")
                raise ConfigError(f"{where}: {option.opts[0]} cannot be used here; {why}.")
            given[name] = context.params[name]
    return given


def completed(supervisor: str, settings: SupervisorSettings, worker_class: type) -> SupervisorSettings:
    """What the user did not set is as on RQ's own worker of this class."""
    in_turn = issubclass(worker_class, classes.RoundRobinWorker | classes.RandomWorker)
    if in_turn and settings.balance is False and len(settings.queues) > 1:
        raise ConfigError(
            f"[supervisors.{supervisor}] balance = false serves the queues in order, and {worker_class.__name__} "
            "serves them in turn. Remove one of the two."
        )
    implied = {"timeout_grace": STOCK_TIMEOUT_GRACE, "reuse_processes": issubclass(worker_class, rq.SimpleWorker)}
    unset = {key: value for key, value in implied.items() if key not in settings.model_fields_set}
    return settings.model_copy(update=unset)
