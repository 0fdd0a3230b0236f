"""Waiting, running, held and finished jobs. A request looks at a bounded number, and links to where it stopped."""

from collections.abc import Callable, Sequence
from http import HTTPStatus
from typing import Any, NamedTuple

from watchbill.adapters import registry
from watchbill.core.ledger import Holds
from watchbill.core.metrics import Metrics
from watchbill.core.project import Project
from watchbill.core.status import QueueStatus
from watchbill.core.waits import waiting_jobs
from watchbill.dashboard.http.messages import Refusal
from watchbill.dashboard.pages.overview import reading
from watchbill.dashboard.views.page_context import PAGE_SIZE, Page, PageContext, Pager

SCAN = 2000  # jobs that one search looks at
BATCH = 200  # and how many of them one Redis call fetches


class _State(NamedTuple):
    size: Callable[[QueueStatus], int | None]
    fetch: Callable[[Project, str, str, int, int], Sequence[Any]]


def _running(project: Project, connection: str, queue: str, offset: int, limit: int) -> Sequence[Any]:
    return project.ledger(connection).running(queue, offset, limit)


def _held(project: Project, connection: str, queue: str, offset: int, limit: int) -> Sequence[Any]:
    ledger = project.ledger(connection)
    found = Holds(ledger).page(queue, offset, limit)
    if len(found) < limit:
        listing = registry.module(project.connections[connection].adapter, "listing")
        found += listing.scheduled_jobs(ledger, queue, offset, limit - len(found))
    return found


_STATES = {
    "waiting": _State(lambda queue: queue.depth, waiting_jobs),
    "running": _State(lambda queue: queue.running, _running),
    "held": _State(lambda queue: queue.held or sum(queue.held_by.values()), _held),
}


def jobs(context: PageContext) -> Page:
    fields = context.fields
    state = fields.get("state", "waiting")
    connection = context.connection() if "connection" in fields else None
    values: dict[str, Any] = {"state": state, "states": [*_STATES, "finished"], "total": None}
    if state == "finished":
        offset = fields.count("offset")
        where = {name: fields.get(name) for name in ("queue", "job", "tag")}
        runs = Metrics(context.project).recent(
            PAGE_SIZE + 1, offset, connection=connection, text=fields.get("q"), **where
        )
        values["rows"], values["pager"] = context.window(runs)
    elif state in _STATES:
        count = _STATES[state].size
        queues = [
            queue
            for queue in sorted(reading(context).queues, key=lambda queue: (queue.connection, queue.queue))
            # The reading may be some seconds old, so a queue that is asked for by name is always looked at.
            if connection in (None, queue.connection)
            and (queue.queue == fields["queue"] if "queue" in fields else count(queue))
        ]
        values["rows"], values["pager"] = _search(context, _STATES[state], queues)
        values["total"] = sum(count(queue) or 0 for queue in queues)
    else:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"The state must be one of {', '.join(values['states'])}.")
    return Page("jobs.html", values)


def _search(
    context: PageContext, state: _State, queues: list[QueueStatus]
) -> tuple[list[tuple[QueueStatus, Any]], Pager]:
    """Walk the queues in order of name, from the place in the query."""
    text = context.fields.get("q", "").casefold()
    resume = context.fields.get("at_connection", ""), context.fields.get("at_queue", "")
    first = context.here(at_connection=None, at_queue=None, offset=None) if any(resume) else None
    start = context.fields.count("offset")
    size, budget = BATCH if text else PAGE_SIZE + 1, SCAN
    rows: list[tuple[QueueStatus, Any]] = []

    def stop(queue: QueueStatus, offset: int) -> tuple[list[tuple[QueueStatus, Any]], Pager]:
        return rows, Pager(first, context.here(at_connection=queue.connection, at_queue=queue.queue, offset=offset))

    for queue in queues:
        place = queue.connection, queue.queue
        offset = start if place == resume else 0
        while place >= resume:
            if budget <= 0:
                return stop(queue, offset)
            batch = state.fetch(context.project, *place, offset, size)
            for index, job in enumerate(batch):
                if any(text in part.casefold() for part in (job.job, job.id, *getattr(job, "tags", ()))):
                    if len(rows) == PAGE_SIZE:
                        return stop(queue, offset + index)
                    rows.append((queue, job))
            offset, budget = offset + size, budget - max(len(batch), PAGE_SIZE)
            # A batch is short at the end, but also where jobs have expired.
            if len(batch) < size and offset >= (state.size(queue) or 0):
                break
    return rows, Pager(first)
