"""Held jobs as `celery inspect` shows a worker's scheduled ones. They are in Redis, so every node gives the same."""

import contextlib
import json
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from celery.utils.functional import maybe_list
from celery.utils.saferepr import saferepr

from watchbill.adapters.celery.worker.inline import Inline
from watchbill.core.ledger import Holds

MAX_SCHEDULED = 1000
_LARGE = 16_384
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
                "eta": (eta or datetime.fromtimestamp(due[id], UTC)).isoformat(),
                "priority": _TIMER_PRIORITY,
                "request": info,
            }
            for id, (eta, info) in self._requests(list(due)).items()
        ]

    def query(self, stock: Any, panel: Any, ids: Any, **arguments: Any) -> dict[str, Any]:
        held = self._requests([str(id) for id in maybe_list(ids) or ()][:MAX_SCHEDULED])
        return {**{id: ("scheduled", info) for id, (_, info) in held.items()}, **stock(panel, ids, **arguments)}

    def _requests(self, ids: Sequence[str]) -> dict[str, tuple[datetime | None, dict[str, Any]]]:
        """Each job's ETA and `Request.info()`. The answer goes through Redis, so a large job shows only its reprs."""
        requests: dict[str, tuple[datetime | None, dict[str, Any]]] = {}
        for held in self._holds.items(ids, _LARGE):
            with contextlib.suppress(Exception):  # a worker will fail a message that cannot be decoded
                if held.cut and (info := self._from_headers(held.item)):
                    requests[held.id] = None, info
                    continue
                item = next(self._holds.items([held.id])).item if held.cut else held.item
                request = self._inline.request(self._inline.open(item))
                reprs = {name: saferepr(getattr(request, name), 1024) for name in ("args", "kwargs") if held.cut}
                requests[held.id] = request.eta, request.info() | reprs
        return requests

    def _from_headers(self, item: bytes) -> dict[str, Any] | None:
        """None if the message's two ends do not have them, as in protocol 1."""
        try:
            envelope = json.loads(item)
            headers = envelope["headers"]
            return {
                "id": headers["id"],
                "name": headers.get("shadow") or headers["task"],
                "args": headers.get("argsrepr", ""),
                "kwargs": headers.get("kwargsrepr", ""),
                "type": headers["task"],
                "hostname": self._inline.hostname,
                "time_start": None,
                "acknowledged": False,
                "delivery_info": envelope["properties"]["delivery_info"],
                "worker_pid": None,
            }
        except (KeyError, ValueError):
            return None
