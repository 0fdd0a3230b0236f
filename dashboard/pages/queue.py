"""One queue, and one job class in it."""

from http import HTTPStatus

from watchbill.alerts.incidents.mutes import Mutes
from watchbill.core.errors import UnreachableError
from watchbill.core.fleet.controls import Controls
from watchbill.core.fleet.roster import Fleet
from watchbill.core.ledger import Filter
from watchbill.core.metrics import Metrics
from watchbill.core.status import QueueStatus
from watchbill.dashboard.http.messages import Refusal
from watchbill.dashboard.pages.charts import SPANS, Charts
from watchbill.dashboard.pages.overview import reading
from watchbill.dashboard.views.page_context import Page, PageContext

SHORT_LIST = 8


def _place(context: PageContext) -> tuple[str, str]:
    if not context.path.startswith("/queues/"):
        return context.connection(), context.fields["queue"]
    # Servers decode %2F, and either name may hold a slash. The config tells where the first one ends.
    rest = context.path.removeprefix("/queues/")
    for connection in sorted(context.project.connections, key=len, reverse=True):
        if rest.startswith(f"{connection}/"):
            name = rest.removeprefix(f"{connection}/")
            # A slash at the end is a slip of the hand, unless there is such a queue.
            if name.endswith("/") and (connection, name) not in (
                (q.connection, q.queue) for q in reading(context).queues
            ):
                name = name.rstrip("/")
            if name:
                return connection, name
            raise Refusal(HTTPStatus.NOT_FOUND, "The address names no queue.")
    raise Refusal(HTTPStatus.NOT_FOUND, "The config has no such connection.")


def queue(context: PageContext) -> Page:
    project, (connection, name) = context.project, _place(context)
    found = reading(context)
    if connection in found.unreachable:
        raise UnreachableError(found.unreachable[connection])
    status = next((each for each in found.queues if (each.connection, each.queue) == (connection, name)), None)
    charts, failed = Charts(context, connection, name), project.failed(connection).count(Filter(queue=name))
    # A queue that is not listed has a page too: an alert's link is followed after the queue has drained.
    shown_status = status or QueueStatus(connection=connection, queue=name)
    pauses = Controls(project.store).pauses()
    threshold = project.config.threshold(connection, name)
    classes = Metrics(project).jobs(connection, name, charts.covered)
    drawn = charts.choose_classes(classes)
    shown, pager = context.paged(list(classes.items()))
    alerts = [alert for alert in found.alerts if (alert.connection, alert.queue) == (connection, name)]
    values = {
        "queue": shown_status,
        "listed": status is not None,
        "paused": shown_status.paused or any(pause.covers(None, connection, name) for pause in pauses),
        "found": found,
        "incidents": context.readings.diagnosed(found, alerts),
        "failed": failed,
        "mutes": [mute for mute in Mutes(project.store).list() if mute.reaches(connection, name)],
        "spans": SPANS,
        "charts": charts,
        "flow": charts.flow(threshold, by_class=bool(drawn) and "split" in context.fields),
        "drawn": drawn,
        "class_count": len(classes),
        "classes": shown,
        "pager": pager,
        "shares": [
            (state, state.queues[name])
            for state in found.supervisors
            if state.connection == connection and name in state.queues and not state.silent
        ],
        "decisions": Fleet(project.store).decisions(connection, name, SHORT_LIST),
    }
    return Page("queue.html", values)


def job_class(context: PageContext) -> Page:
    (connection, name), job = _place(context), context.fields["job"]
    metrics, charts = Metrics(context.project), Charts(context, connection, name, job)
    values = {
        "connection": connection,
        "queue": name,
        "job": job,
        "summary": metrics.summary(connection, name, job, charts.covered),
        "spans": SPANS,
        "charts": charts,
        "flow": charts.flow(context.project.config.threshold(connection, name)),
        "slow_calls": metrics.slow_calls(job, charts.covered)[:SHORT_LIST],
    }
    return Page("class.html", values)
