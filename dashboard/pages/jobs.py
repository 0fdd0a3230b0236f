"""Waiting, running, held and finished jobs, a page at a time."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any, NamedTuple

from watchbill.adapters import registry
from watchbill.adapters.search.kept import Kept
from watchbill.adapters.search.shown import Showing, ShownJob
from watchbill.core.figures import size
from watchbill.core.job import JobInfo
from watchbill.core.ledger import Holds
from watchbill.core.ledger.contents import KeptJob
from watchbill.core.metrics import Metrics
from watchbill.core.operations.failures import ledgers
from watchbill.core.status import QueueStatus
from watchbill.core.waits import waiting_jobs
from watchbill.dashboard.http.messages import Refusal
from watchbill.dashboard.pages.overview import reading
from watchbill.dashboard.pages.search import search, searching
from watchbill.dashboard.views.page_context import PAGE_SIZE, Page, PageContext, Pager

BATCHES = 80  # that one request reads; they are empty where jobs have expired

_Rows = list[ShownJob]


class _State(NamedTuple):
    size: Callable[[QueueStatus], int | None]
    fetch: Callable[[PageContext, Showing, str, str, int], _Rows]  # a page and one more, from an offset


def _waiting(context: PageContext, showing: Showing, connection: str, queue: str, offset: int) -> _Rows:
    kept = Kept(context.project, connection, showing)
    sorted_jobs, total = kept.contents.in_turns(queue, offset, PAGE_SIZE + 1)
    rows, room = kept.show(sorted_jobs), PAGE_SIZE + 1 - len(sorted_jobs)
    for job in waiting_jobs(context.project, connection, queue, max(0, offset - total), room) if room else ():
        info = JobInfo(job.id, job.job, job.enqueued_at, job.due)
        row = showing.kept(connection, KeptJob(queue, "waiting", b""), info, job.payload)
        start = f"The start of a job of {size(job.size)}: " if job.cut else ""
        rows.append(row._replace(arguments=start + row.arguments))
    return rows


def _running(context: PageContext, showing: Showing, connection: str, queue: str, offset: int) -> _Rows:
    return searching(context).running(connection, queue)[offset : offset + PAGE_SIZE + 1]


def _held(context: PageContext, showing: Showing, connection: str, queue: str, offset: int) -> _Rows:
    ledger, kept = context.project.ledger(connection), Kept(context.project, connection, showing)
    jobs = kept.contents.holds([job.id for job in Holds(ledger).page(queue, offset, PAGE_SIZE + 1)])
    if len(jobs) <= PAGE_SIZE:
        listing = registry.module(context.project.connections[connection].adapter, "listing")
        jobs += listing.scheduled_jobs(ledger, queue, offset, PAGE_SIZE + 1 - len(jobs))
    return kept.show(jobs)


_STATES = {
    "waiting": _State(lambda queue: queue.depth, _waiting),
    "running": _State(lambda queue: queue.running, _running),
    "held": _State(lambda queue: queue.held or sum(queue.held_by.values()), _held),
}


def jobs(context: PageContext) -> Page:
    fields = context.fields
    if fields.get("q", "").strip():
        return search(context)
    state, showing = fields.get("state", "waiting"), Showing(context.project.config, context.masker)
    connection = context.connection() if "connection" in fields else None
    values: dict[str, Any] = {"state": state, "states": [*_STATES, "finished"], "total": None}
    if state == "finished":
        metrics, where = Metrics(context.project), {name: fields.get(name) for name in ("queue", "job", "tag")}
        runs = metrics.recent(PAGE_SIZE + 1, fields.count("offset"), connection=connection, **where)
        values["rows"], values["pager"] = context.window([*map(showing.entry, runs)])
        values["reach"] = metrics.history.reach_in_words()
    elif state == "held" and "gate" in fields:
        values["rows"], values["pager"] = context.window(_at_gate(context, showing, connection))
    elif state in _STATES:
        count = _STATES[state].size
        queues = [
            queue
            for queue in sorted(reading(context).queues, key=lambda queue: (queue.connection, queue.queue))
            # The reading may be some seconds old, so a queue that is asked for by name is always looked at.
            if connection in (None, queue.connection)
            and (queue.queue == fields["queue"] if "queue" in fields else count(queue))
        ]
        values["rows"], values["pager"] = _walk(context, showing, _STATES[state], queues)
        values["total"] = sum(count(queue) or 0 for queue in queues)
    else:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"The state must be one of {', '.join(values['states'])}.")
    return Page("jobs.html", values)


def _at_gate(context: PageContext, showing: Showing, connection: str | None) -> _Rows:
    """A key's gate is named for a job's arguments, so asking for one must not tell whether it exists."""
    rows: _Rows = []
    gate, offset = context.fields["gate"], context.fields.count("offset")
    for name in ledgers(context.project, connection):
        kept = Kept(context.project, name, showing)
        jobs = kept.contents.at_gate(gate, offset, PAGE_SIZE + 1)
        rows += kept.show([job for job in jobs if job.reason not in ("idempotency", "overlap")])
        offset = max(0, offset - Holds(context.project.ledger(name)).waiting_at(gate)[0])
    return rows


def _walk(context: PageContext, showing: Showing, state: _State, queues: list[QueueStatus]) -> tuple[_Rows, Pager]:
    """Go through the queues in order of name, from the place in the query."""
    resume = context.fields.get("at_connection", ""), context.fields.get("at_queue", "")
    first = context.here(at_connection=None, at_queue=None, offset=None) if any(resume) else None
    rows, left, start = list[ShownJob](), BATCHES, context.fields.count("offset")
    for queue in queues:
        place = queue.connection, queue.queue
        offset = start if place == resume else 0
        while place >= resume:
            batch, room = state.fetch(context, showing, *place, offset) if left else [], PAGE_SIZE - len(rows)
            rows += batch[:room]
            if len(batch) > room or not left:
                onward = context.here(at_connection=place[0], at_queue=place[1], offset=offset + len(batch[:room]))
                return rows, Pager(first, onward)
            offset, left = offset + PAGE_SIZE + 1, left - 1
            if offset >= (state.size(queue) or 0):
                break
    return rows, Pager(first)
