"""The jobs that stock workers are running, where only their events say so."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from watchbill.core.redis.store import Store

MAX_STARTED = 1000
LASTS = 10  # seconds, unless whoever hears the events says it again


class StartedJob(NamedTuple):
    id: str
    job: str
    queue: str
    started_at: float  # by the worker's clock
    host: str
    arguments: str
    parent: str
    call: int | None  # as in JobInfo
    tags: Sequence[str] = ()


def save_started(store: Store, connection: str, jobs: Sequence[StartedJob]) -> None:
    store.redis.set(store.key("history", "started", connection), json.dumps(jobs[:MAX_STARTED]), ex=LASTS)


def started_jobs(store: Store, connection: str) -> list[StartedJob] | None:
    """None while no events are being heard."""
    text = store.redis.get(store.key("history", "started", connection))
    return None if text is None else [StartedJob(*row[: len(StartedJob._fields)]) for row in json.loads(text)]
