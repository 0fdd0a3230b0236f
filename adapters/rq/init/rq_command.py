"""From `rq worker`, `rq worker-pool` and django-rq's commands to a connection's keys and a supervisor."""

import os
import re
from collections.abc import Collection, Iterator
from typing import Any

from watchbill.adapters.loading.versions import installed
from watchbill.adapters.scanning.found import sized
from watchbill.adapters.scanning.options import Options, after, parse
from watchbill.adapters.scanning.shell import Command
from watchbill.core.config.env_file import names_a_server

MANAGED = "manage.py"  # among a command's options: the management command, if it is one

_CLASSES = {"--worker-class": "worker_class", "--job-class": "job_class", "--queue-class": "queue_class"}
_FROM_THE_ENVIRONMENT = ("--config", *_CLASSES)
_STOCK_WORKER = re.compile(r"(watchbill\.adapters\.)?rq\.(worker\.)?(\w+\.)?(Simple|RoundRobin|Random|)Worker")
# A supervisor always schedules, and keeps its workers alive itself.
_NO_EFFECT = ("--with-scheduler", "--pid", "--job-monitoring-interval", "--disable-job-desc-logging")
_PASSED_ON = ("--results-ttl", "--worker-ttl", "--maintenance-interval", "--log-format", "--date-format")
_PASSED_FLAGS = ("--disable-default-exception-handler", "--verbose", "--quiet")
# Django's options, and those of older releases, so that their values are not taken for queues.
_OTHERS = ("--settings", "--pythonpath", "--sentry-dsn", "--sentry-ca-certs")


def workers(command: Command, own: Collection[str]) -> Iterator[Options]:
    """`own` are the project's management commands that start a worker."""
    programs = ("rq", "rq.cli", "rqworker", "manage.py", "django-admin", "django-admin.py", "django")
    for program, words in after(command, *programs) if installed("rq") else ():
        managed = "manage" in program.rpartition("/")[2] or "django" in program.rpartition("/")[2]
        action, *rest = ["worker", *words] if program.endswith("rqworker") else words or [""]
        if action in (("rqworker", "rqworker-pool", *own) if managed else ("worker", "worker-pool")):
            options = parse(command, rest, _params(action.endswith("pool"), managed))
            if managed:
                options.given[MANAGED] = action
            for flag in () if managed else _FROM_THE_ENVIRONMENT:
                if value := command.env.get("RQ" + flag[1:].upper().replace("-", "_")):
                    options.given.setdefault(flag, value)
            yield options
            return


def _params(pool: bool, managed: bool) -> list[Any]:
    """django-rq's commands take RQ's options, but their parser cannot be had without setting Django up."""
    import click
    from rq.cli import main

    params = [*main.commands["worker-pool" if pool else "worker"].params, *(click.Option([flag]) for flag in _OTHERS)]
    return (
        [*(each for each in params if "-v" not in each.opts), click.Option(["--verbosity", "-v"])]
        if managed
        else params
    )


def queues(options: Options) -> list[str]:
    """A word after an option that we do not know may be its value."""
    found, rest, options.rest = [], options.rest, []
    for before, word in zip(["", *rest], rest, strict=False):
        if word.startswith("-"):
            options.rest.append(word)
        elif before.startswith("-") and "=" not in before:
            options.lost.append(f"the word after {before} (if it is a queue, add it)")
        else:
            found += (options.resolved("a queue", word) or "").split()
    return list(dict.fromkeys(found))


def connection(options: Options) -> dict[str, Any]:
    table: dict[str, Any] = {key: options.text(flag) for flag, key in _CLASSES.items()}
    if stock := _STOCK_WORKER.fullmatch(table["worker_class"] or ""):
        table["worker_class"] = None
        options.given["--dequeue-strategy" if stock[4].startswith("R") else "simple"] = stock[4]
    prefix = options.command.env.get("RQ_KEY_PREFIX")
    return {
        **table,
        "serializer": options.text("--serializer"),
        "exception_handlers": options.texts("--exception-handler"),
        "key_prefix": options.resolved("RQ_KEY_PREFIX", prefix),
    }


def supervisor(options: Options, names: list[str]) -> dict[str, Any]:
    options.drop(MANAGED, *_NO_EFFECT)
    in_order = (options.text("--dequeue-strategy") or "default") == "default"
    table = sized(names, options.processes("--num-workers", 1), None, in_order=in_order)
    if options.raw("--burst"):
        options.lost.append("--burst (`watchbill run` does not exit when the queues are empty)")
    return {
        **table,
        "reuse_processes": bool(options.raw("simple")) or None,
        "max_jobs": options.number("--max-jobs") or None,
        "worker_args": _worker_args(options),
    }


def _worker_args(options: Options) -> list[str]:
    words = [f"{flag}={value}" for flag in _PASSED_ON if (value := options.text(flag))]
    if level := options.text("--logging_level") or options.text("--logging-level"):  # the second is `worker-pool`'s
        words.append(f"--logging_level={level}")
    return words + [flag for flag in _PASSED_FLAGS if options.raw(flag)]


def url(options: Options) -> str | None:
    """The Redis that the command or its environment names, in the order in which RQ looks."""
    if given := options.raw("--url"):
        return str(given)
    return variable(options, "RQ_REDIS_URL")


def url_by_default(options: Options) -> str:
    host, port, db = (variable(options, f"REDIS_{part}") for part in ("HOST", "PORT", "DB"))
    login = ":${REDIS_PASSWORD}@" if variable(options, "REDIS_PASSWORD") else ""
    spelled = f"redis://{login}{host or 'localhost'}:{port or 6379}/{db or 0}"
    if given := variable(options, "REDIS_URL"):
        return given
    set_here = {**os.environ, **options.command.env}
    if not (host or port) and (others := [name for name in set_here if names_a_server(name, set_here[name])]):
        options.lost.append(f"its Redis (it names none, and {others[0]} may be meant: check url)")
        return "${REDIS_URL}"
    return spelled if login else f"${{REDIS_URL:-{spelled}}}"


def variable(options: Options, name: str) -> str | None:
    if value := options.command.env.get(name):
        return value if "${" in value else f"${{{name}:-{value}}}"
    return f"${{{name}}}" if os.environ.get(name) else None
