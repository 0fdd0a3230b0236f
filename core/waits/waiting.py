"""Listing the jobs that wait in a queue, for a person to look through."""

import re
from dataclasses import dataclass
from typing import Any

from watchbill.core.errors import WatchbillError
from watchbill.core.job import UNKNOWN_JOB
from watchbill.core.project import Project
from watchbill.core.waits.reader import CUT_FROM, open_reader

MAX_PAGE = 1000


@dataclass(frozen=True, slots=True)
class WaitingJob:
    id: str
    job: str
    enqueued_at: float | None  # by the producer's clock
    due: float | None
    payload: dict[str, Any]
    size: int = 0  # bytes stored
    cut: bool = False  # it is large, so `payload` has only what its producer wrote for people to read


def waiting_jobs(project: Project, connection: str, queue: str, offset: int = 0, limit: int = 50) -> list[WaitingJob]:
    """A page of the jobs in the framework's own keys, next to start first. `Holds.page` lists held ones."""
    if offset < 0 or not 1 <= limit <= MAX_PAGE:
        raise WatchbillError(f"A page starts at 0 or later and has 1 to {MAX_PAGE:,} jobs.")
    resolved = project.connections[connection]
    reader = open_reader(resolved, project.redis(connection), project.config.store.namespace)
    found = []
    for item, data in reader.waiting(queue, offset, limit):
        cut_from = int(data.pop(CUT_FROM, 0))
        info, payload = resolved.messages.describe(item, data), resolved.messages.payload(item, data)
        # The name of a job that is too large to read at all can only come from the framework's description of it.
        called = re.match(r"[\w.]+(?=\()", payload.get("description", ""))
        if called and cut_from and info.name == UNKNOWN_JOB:
            info = info._replace(name=called[0])
        size = cut_from or len(item) + sum(map(len, data.values()))
        found.append(WaitingJob(info.id, info.name, info.enqueued_at, info.due, payload, size, cut_from > 0))
    return found
