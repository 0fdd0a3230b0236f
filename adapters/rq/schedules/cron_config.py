"""The entries of a cron config, and their jobs as `rq cron` would queue them."""

import contextlib
import copy
import logging
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from typing import Any

from redis import Redis
from rq import cron

from watchbill.adapters.rq.application import Application
from watchbill.adapters.rq.schedules.entries import call, origin_of, outcome_kept, told_apart
from watchbill.core.job import clean_name
from watchbill.core.redis.full_redis import Command
from watchbill.core.schedules.entry import Entry, Listing, every


class _Loader(cron.CronScheduler):
    """RQ only logs an entry that it cannot register."""

    def __init__(self, redis: Redis) -> None:
        self.connection, self._cron_jobs = redis, list[Any]()
        self.log = logging.Logger("quiet", logging.CRITICAL)
        self.broken: dict[str, str] = {}

    def register(self, func: Any, *args: Any, **kwargs: Any) -> None:
        try:
            super().register(func, *args, **kwargs)
        except Exception as error:
            name = kwargs.get("name") or f"{getattr(func, '__module__', '')}.{getattr(func, '__name__', func)}"
            line = f" Its cron line is {kwargs['cron']!r}." if kwargs.get("cron") else ""
            self.broken[clean_name(name)] = f"It cannot be read: {str(error)[:200].rstrip('.')}.{line}"


def read(path: str, redis: Redis, application: Application | None, *, sending: bool) -> Listing:
    """`application` is given if its jobs need other classes or another serializer than RQ's own."""
    loader = _Loader(redis)
    loader.load_config_from_file(path)
    found = []
    for job in loader._cron_jobs:
        name = clean_name(f"{job.func.__module__}.{job.func.__name__}")
        when = every(job.interval) if job.interval else job.cron
        found.append(
            Entry(
                *(when, clean_name(getattr(job, "name", name)), name),
                when=when,
                host_zone="" if job.interval else "/".join(time.tzname),
                next_after=partial(_next_after, job),
                interval=bool(job.interval),
                call=call(name, job.args, job.kwargs),
                queue=job.queue_name,
                origin=origin_of(path),
                outcome_kept=outcome_kept(job.job_options.get("result_ttl")),
                prepare=partial(_commands_for, job, redis, application) if sending else None,
                first=0 if job.interval else None,  # RQ sends a new interval at once
            )
        )
    return Listing({entry.key: entry for entry in told_apart(found)}, loader.broken, frozenset({origin_of(path)}))


def _next_after(job: Any, last: float) -> float:
    if job.interval:
        return last + float(job.interval)
    asked = copy.copy(job)
    moment = datetime.fromtimestamp(last, UTC)
    if hasattr(asked, "set_enqueue_time"):
        asked.set_enqueue_time(moment)
        return float(asked.next_enqueue_time.timestamp())
    asked.set_run_time(moment)  # before RQ 2.7
    return float(asked.next_run_time.timestamp())


class _Noting(Redis):
    """Its pipelines keep their commands back."""

    commands: list[Command]

    def pipeline(self, *args: Any, **kwargs: Any) -> Any:
        pipeline = super().pipeline(*args, **kwargs)

        def execute(*_: Any, **__: Any) -> list[Any]:
            self.commands += [words for words, _ in pipeline.command_stack]
            pipeline.reset()
            return []

        pipeline.execute = execute
        return pipeline


def _commands_for(job: Any, redis: Redis, application: Application | None) -> list[Command]:
    noting = _Noting(connection_pool=redis.connection_pool)
    noting.commands = []
    with _queues_of(application) if application else contextlib.nullcontext():
        job.enqueue(noting)
    return noting.commands


@contextlib.contextmanager
def _queues_of(application: Application) -> Iterator[None]:
    """`rq cron` has no option for these, and the workers could not read what it sends."""
    stock, cron.Queue = cron.Queue, lambda name, connection: application.make_queue(name, connection)
    try:
        yield
    finally:
        cron.Queue = stock
