"""What an RQ project's modules, waiting jobs and workers say of themselves. No payload is unpickled."""

import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import cast

from redis import Redis

from watchbill.adapters.protocol.facts import AppFacts, Job, Worker
from watchbill.adapters.protocol.finding import Finding
from watchbill.adapters.rq.application import import_jobs
from watchbill.adapters.rq.attempt.known_jobs import known_jobs
from watchbill.adapters.rq.init.own_commands import ADVICE, describe, is_worker_command
from watchbill.adapters.rq.queues.job_names import function_name
from watchbill.adapters.rq.queues.transport import RQTransport
from watchbill.core.project import Project
from watchbill.core.redis.store import for_each
from watchbill.core.waits.reader import open_reader

MAX_WORKERS = 2000
SAMPLED = 10  # jobs from the front of each queue


def gather(project: Project, connection: str, filled: list[str]) -> AppFacts:
    transport = cast(RQTransport, project.connections[connection].transport)
    import_jobs(project.config, connection)
    jobs = {name: Job(name, func) for name, func in known_jobs(project.config, connection).items()}
    for seen in _waiting(project, connection, filled):
        jobs[seen.name] = replace(seen, func=jobs.get(seen.name, seen).func)
    workers = list(_workers(project.redis(connection), transport))
    return AppFacts(list(jobs.values()), workers=workers, declared=list(transport.queues), default_timeout=True)


def own_findings() -> list[Finding]:
    """A Django project's own worker commands, whose start-up work `watchbill run` does not do."""
    registry = getattr(sys.modules.get("django.apps"), "apps", None)
    apps = registry.get_app_configs() if registry and registry.ready else ()
    files = (
        file for app in apps if app.name != "django_rq" for file in Path(app.path).glob("management/commands/*.py")
    )
    return [
        Finding(code="own_worker_command", severity="warning", message=describe(file), fix=ADVICE)
        for file in files
        if is_worker_command(file)
    ]


def _waiting(project: Project, connection: str, queues: Iterable[str]) -> Iterator[Job]:
    """RQ sets timeouts and retries for each call, so they can only be seen on jobs."""
    reader = open_reader(project.connections[connection], project.redis(connection), project.config.store.namespace)
    for queue in queues:
        for _, data in reader.waiting(queue, 0, SAMPLED):
            try:
                timeout, retries = float(data.get(b"timeout") or 0), int(data.get(b"retries_left") or 0)
                delays = [float(delay) for delay in json.loads(data.get(b"retry_intervals") or "[]")]
            except (ValueError, TypeError):
                continue
            name = function_name(data.get(b"data", b""))
            # RQ's default of 180 s gives way to a supervisor's timeout. -1 is none at all.
            limit = None if timeout in (0, 180) else timeout
            yield Job(name, queue=queue, time_limit=limit, retries=retries, longest_delay=max(delays, default=0))


def _workers(redis: Redis, transport: RQTransport) -> Iterator[Worker]:
    keys = list(islice(redis.sscan_iter(transport.keys("workers"), count=500), MAX_WORKERS))
    rows = for_each(redis, "hmget", keys, "queues", "death", "watchbill")
    for key, (queues, death, installed) in zip(keys, rows, strict=True):
        name = transport.keys.name_in("worker", key.decode(errors="replace")) or ""
        if queues and not death and not name.startswith("watchbill"):
            yield Worker(name, tuple(queues.decode(errors="replace").split(",")), bool(installed))
