"""Held jobs as `celery inspect` shows a worker's scheduled ones. They are in Redis, so every node gives the same."""

import contextlib
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from celery.utils.functional import maybe_list

from watchbill.adapters.celery.worker.inline import Inline
from watchbill.core.ledger import Holds

MAX_SCHEDULED = 1000
_TIMER_PRIORITY = 6  # what Celery gives every task with an ETA


class Scheduled:
    def __init__(self, inline: Inline, holds: Holds, queues: tuple[str, ...]) -> None:
        self._inline, self._holds, self._queues = inline, holds, queues

    def listing(self, panel: Any, **_: Any) -> list[dict[str, Any]]:
        due: dict[str, float] = {}
        for queue in self._queues:
            if room := MAX_SCHEDULED - len(due):
                due |= {job.id: job.due for job in self._holds.page(queue, limit=room) if job.due}
        return [
            {
                "eta": (request.eta or datetime.fromtimestamp(due[id], UTC)).isoformat(),
                "priority": _TIMER_PRIORITY,
                "request": request.info(),
            }
            for id, request in self._requests(list(due)).items()
        ]

    def query(self, stock: Any, panel: Any, ids: Any, **arguments: Any) -> dict[str, Any]:
        held = self._requests([str(id) for id in maybe_list(ids) or ()][:MAX_SCHEDULED])
        return {**{id: ("scheduled", request.info()) for id, request in held.items()}, **stock(panel, ids, **arguments)}

    def _requests(self, ids: Sequence[str]) -> dict[str, Any]:
        requests = {}
        for id, item in self._holds.items(ids).items():
            with contextlib.suppress(Exception):  # a worker will fail a message that cannot be decoded
                requests[id] = self._inline.request(self._inline.open(item))
        return requests
