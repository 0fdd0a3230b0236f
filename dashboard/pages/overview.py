"""The first screen, and the full lists of which it shows the top."""

from typing import NamedTuple

from watchbill.alerts.alert import STORE
from watchbill.alerts.incidents.mutes import Mutes
from watchbill.alerts.overview import Overview
from watchbill.core.errors import UnreachableError
from watchbill.core.figures import count
from watchbill.core.fleet.controls import Controls
from watchbill.core.fleet.roster import SupervisorState
from watchbill.core.status import QueueStatus
from watchbill.dashboard.views.page_context import Page, PageContext

TOP_INCIDENTS = 3
TOP_SUPERVISORS = 10


class Headline(NamedTuple):
    tone: str
    text: str


class SupervisorRow(NamedTuple):
    name: str
    state: SupervisorState | None  # None if it is in the config and no host runs it


def reading(context: PageContext) -> Overview:
    found = context.readings.recent()
    if STORE in found.unreachable:
        raise UnreachableError(found.unreachable[STORE])
    return found


def headline(found: Overview) -> Headline:
    if found.unreachable:
        server = "the broker" if found.brokers_down else "Redis"
        return Headline("bad", f"Cannot reach {server} for {', '.join(found.unreachable)}")
    if firing := sum(not alert.muted for alert in found.alerts):
        return Headline("bad", count(firing, "open incident"))
    if found.alerts:
        return Headline("warn", count(len(found.alerts), "muted incident"))
    if found.concern:
        return Headline("warn", found.concern)
    if paused := sum(queue.paused for queue in found.queues):
        return Headline("warn", count(paused, "paused queue"))
    return Headline("good", "All queues are healthy") if found.queues else Headline("warn", "No queues yet")


def overview(context: PageContext) -> Page:
    found, store = reading(context), context.project.store
    alerting = {(alert.connection, alert.queue) for alert in found.alerts}

    def urgency(queue: QueueStatus) -> tuple[bool, float, str, str]:
        # Healthy queues keep their places from one refresh to the next.
        share = (queue.wait_s or 0) / queue.threshold_s if queue.threshold_s else 0
        return (
            (queue.connection, queue.queue) not in alerting,
            -share if share >= 0.5 else 0,
            queue.queue,
            queue.connection,
        )

    def total(field: str) -> float | None:
        known = [value for queue in found.queues if (value := getattr(queue, field)) is not None]
        return sum(known) if known else None

    text = context.fields.get("q", "").casefold()
    queues, pager = context.paged(sorted((each for each in found.queues if text in each.queue.casefold()), key=urgency))
    rows = _supervisor_rows(context, found)
    values = {
        "found": found,
        "headline": headline(found),
        "incidents": context.readings.diagnosed(
            found, sorted(found.alerts, key=lambda alert: alert.muted)[:TOP_INCIDENTS]
        ),
        "longest": max((queue.wait_s for queue in found.queues if queue.wait_s is not None), default=None),
        "longest_exact": all(queue.wait_exact for queue in found.queues),
        "total": total,
        "hosts": len({state.host for state in found.supervisors if not state.silent}),
        "queues": queues,
        "pager": pager,
        "supervisors": rows[:TOP_SUPERVISORS],
        "supervisor_count": len(rows),
        "pauses": Controls(store).pauses(),
        "mutes": Mutes(store).list(),
    }
    return Page("overview.html", values)


def incidents(context: PageContext) -> Page:
    found = reading(context)
    alerts, pager = context.paged(found.alerts)
    return Page("incidents.html", {"incidents": context.readings.diagnosed(found, alerts), "pager": pager})


def supervisors(context: PageContext) -> Page:
    rows, pager = context.paged(_supervisor_rows(context, reading(context)))
    pauses = Controls(context.project.store).pauses()
    return Page("supervisors.html", {"supervisors": rows, "pager": pager, "pauses": pauses})


def _supervisor_rows(context: PageContext, found: Overview) -> list[SupervisorRow]:
    """Those in trouble first."""
    running = {state.name for state in found.supervisors}
    rows = [SupervisorRow(name, None) for name in context.project.config.supervisors if name not in running]
    states = sorted(found.supervisors, key=lambda state: not state.silent and state.state != "failing")
    return rows + [SupervisorRow(state.name, state) for state in states]
