"""From `celery worker` and `celery multi` to a supervisor."""

import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import PurePosixPath
from typing import Any

from watchbill.adapters.celery.schedules.classes import canonical
from watchbill.adapters.celery.transports.redis.address import later_servers
from watchbill.adapters.loading.versions import installed
from watchbill.adapters.scanning.found import sized
from watchbill.adapters.scanning.options import Options, after, parse
from watchbill.adapters.scanning.shell import Command, now
from watchbill.core.config.supervisors import MAX_PROCESSES

_PASSED_ON = ("--time-limit", "--soft-time-limit", "--loglevel", "--logfile", "--statedb", "--heartbeat-interval")
_PASSED_FLAGS = ("--task-events", "--without-heartbeat")
# A supervisor prefetches nothing, and stays in the foreground.
_NO_EFFECT = (
    *("--optimization", "--prefetch-multiplier", "--disable-prefetch", "--without-gossip", "--without-mingle"),
    *("--detach", "--pidfile", "--quiet", "--no-color"),
)
# Celery also takes each option from CELERY_WORKER_*. `run` reads the others from there itself.
_FROM_THE_ENVIRONMENT = ("--queues", "--exclude-queues", "--concurrency", "--autoscale", "--pool")
_NEED_A_WORD = {
    "--hostname": "workers are named after their supervisor",
    "--uid": "start `watchbill run` as that user",
    "--config": "set CELERY_CONFIG_MODULE",
    "--loader": "set CELERY_LOADER",
    "--result-backend": "set CELERY_RESULT_BACKEND",
}


@dataclass(frozen=True)
class Defaults:
    """What the application says, for a command that does not."""

    queues: tuple[str, ...] = ("celery",)
    concurrency: int | None = None
    pool: str = "prefork"
    order: str = "round_robin"
    own_options: tuple[str, ...] = ()
    failover_list: bool = False
    beat_scheduler: str | None = None

    @classmethod
    def of(cls, app: Any) -> "Defaults":
        conf = app.conf
        return cls(
            tuple(app.amqp.queues),
            int(conf.worker_concurrency) if str(conf.worker_concurrency).isdecimal() else None,
            conf.worker_pool if isinstance(conf.worker_pool, str) else conf.worker_pool.__module__,
            str((conf.broker_transport_options or {}).get("queue_order_strategy", cls.order)),
            tuple(opt for kind in ("worker", "preload") for each in app.user_options[kind] for opt in each.opts),
            bool(later_servers(app)),
            canonical(conf.beat_scheduler),
        )


def workers(command: Command) -> Iterator[Options]:
    for _, words in after(command, "celery") if installed("celery") else ():
        from celery.bin.celery import celery
        from celery.bin.worker import worker

        if not {"worker", "multi"} & set(words):
            continue
        leading = parse(command, words, celery.params, stop=True)
        unknown = list(takewhile(lambda word: word.startswith("-"), leading.rest))  # the application's own options
        action, *rest = leading.rest[len(unknown) :] or [""]
        if action == "worker":
            lines = [rest]
        else:
            lines = _nodes(rest[1:]) if action == "multi" and rest[:1] in (["start"], ["restart"]) else []
        for line in lines:
            options = parse(command, [*unknown, *line], [*celery.params, *worker.params])
            options.given = leading.given | options.given
            for flag in _FROM_THE_ENVIRONMENT:
                variable = "CELERY_WORKER" + flag[1:].upper().replace("-", "_")
                if value := command.env.get(variable, os.environ.get(variable)):
                    options.given.setdefault(flag, value)
            yield options
        if lines:
            return


def _nodes(words: list[str]) -> list[list[str]]:
    """Celery's MultiParser would create folders for logs and pid files, so only its reading of options is used."""
    from celery.apps.multi import NamespacedOptionParser

    parser = NamespacedOptionParser(words)
    parser.parse()
    names = parser.values
    if len(names) == 1 and names[0].isdecimal():
        names = [str(number + 1) for number in range(min(int(names[0]), MAX_PROCESSES))]
    lines = []
    for number, name in enumerate(names, 1):
        options = dict(parser.options)
        for nodes, own in parser.namespaces.items():
            spans = re.findall(r"(?:^|,)(\d+)(?:-(\d+))?(?=,|$)", nodes)
            if name in nodes.split(",") or any(int(first) <= number <= int(last or first) for first, last in spans):
                options |= own
        lines.append([word for pair in options.items() for word in pair if word is not None])
    return lines


def supervisor(options: Options, app: Defaults, folder: str = ".") -> dict[str, Any]:
    """`folder` is where the command runs, as seen from the project."""
    for flag in options.given.keys() & {"--logfile", "--statedb"}:
        if (path := options.given[flag]) and not path.startswith("$") and folder != ".":
            options.given[flag] = str(PurePosixPath(folder, path))
    excluded = _listed(options.text("--exclude-queues"))
    queues = [queue for queue in _listed(options.text("--queues")) or app.queues if queue not in excluded]
    pool, solo = _pool(options, app)
    least = None
    if scale := [int(each) for each in re.findall(r"\d+", options.text("--autoscale") or "")]:
        options.drop("--concurrency")
        copies = options.command.copies or 1
        most: int | str = options.capped(max(1, *scale) * copies)
        least = options.capped(min(scale) * copies) if len(scale) > 1 else 0
    elif solo:
        options.drop("--concurrency")
        most = options.command.copies or 1
    else:
        if "--concurrency" not in options.given and not app.concurrency:
            options.lost.append("one process for each CPU (max_processes is this machine's count)")
        most = options.processes("--concurrency", app.concurrency or os.cpu_count() or 2)
    table = sized(sorted(queues) if app.order == "sorted" else queues, most, least, in_order=app.order != "round_robin")
    if pool == "prefork":
        table["pool"] = None if app.pool == pool else pool
        kilobytes = options.number("--max-memory-per-child")
        table["max_jobs"] = options.number("--max-tasks-per-child") or None
        table["max_memory_mb"] = math.ceil(kilobytes / 1024) if kilobytes else None
    else:
        table = {"queues": table["queues"], "balance": table.get("balance"), "pool": pool, "max_processes": most}
        table["min_processes"] = 0 if isinstance(most, str) or most < len(queues) else None
    return {**table, "worker_args": _worker_args(options, app, limits=pool != "threads" and not solo)}


def _listed(text: str | None) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, (text or "").split(",")))))


def _pool(options: Options, app: Defaults) -> tuple[str, bool]:
    given = options.text("--pool")
    name = app.pool if given in (None, "prefork") else str(given)
    for word, pool in [("prefork", "prefork"), ("processes", "prefork"), ("thread", "threads"), ("gevent", "gevent")]:
        if word in name:
            return pool, False
    if "eventlet" in name:
        options.lost.append('the eventlet pool (pool = "gevent" is the nearest: install gevent, and test it)')
        return "gevent", False
    if "solo" not in name:
        options.lost.append(f"the pool {name} (jobs will run in forked processes)")
    else:
        options.lost.append("the solo pool (one forked process stands for it, and enforces the tasks' time limits)")
    return "prefork", "solo" in name


def _worker_args(options: Options, app: Defaults, *, limits: bool) -> list[str]:
    options.drop(*_NO_EFFECT)
    if not limits:
        flags = [flag for flag in ("--time-limit", "--soft-time-limit") if options.raw(flag)]
        options.lost += [f"{flag} (Celery does not enforce it on that pool either)" for flag in flags]
    words = [f"{flag}={value}" for flag in _PASSED_ON if (value := options.text(flag))]
    words += [flag for flag in _PASSED_FLAGS if options.raw(flag)]
    options.lost += [f"{flag} ({why})" for flag, why in _NEED_A_WORD.items() if options.raw(flag)]
    own = [word.partition("=")[0] for word in options.rest if word.startswith("-")]
    if own and set(own) <= set(app.own_options):
        words, options.rest = [*words, *(now(word) or word for word in options.rest)], []
    options.lost += [f"the setting {word.partition('=')[0]}" for word in options.rest if re.match(r"[\w.]+=", word)]
    return words
