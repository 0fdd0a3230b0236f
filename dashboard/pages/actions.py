"""Everything that a user can change. The handler has checked the method, the origin and the user's rights."""

import glob
import re
import threading
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from typing import NamedTuple
from weakref import WeakValueDictionary

from watchbill.alerts.incidents.mutes import MAX_SECONDS, Mutes
from watchbill.core.config.supervisors import MAX_PROCESSES
from watchbill.core.fleet.activity_log import ActivityLog
from watchbill.core.fleet.controls import Controls, Order, Pause
from watchbill.core.fleet.roster import Fleet
from watchbill.core.metrics import Metrics
from watchbill.core.operations import failures, ordering, pausing
from watchbill.dashboard.http.messages import Fields, Refusal, Response
from watchbill.dashboard.pages.failed import chosen, matching
from watchbill.dashboard.views.formats import duration
from watchbill.dashboard.views.page_context import PageContext

ANSWER_WAIT = 3
# Left out, each of these means "all". Sent empty, it must not.
SCOPE_FIELDS = ("connection", "queue", "supervisor", "id")
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")
_UNDER_WAY = WeakValueDictionary[object, threading.Semaphore]()


class Done(NamedTuple):
    notice: str
    number: int | None = None
    page: str | None = None  # where to go, if not back


Action = Callable[[PageContext], Done]

# The address carries only a key of this table, so that no link can put words of its own on the page.
_NOTICES = {
    "paused": "Paused. Running jobs finish, and Watchbill's workers start no more.",
    "not-obeyed": "The pause is not obeyed on {n} queue{s}: workers other than Watchbill's still take jobs there.",
    "maybe-not-obeyed": "The pause may not be obeyed on {n} queue{s}: other workers are on the same broker.",
    "continued": "Continued.",
    "continued-partly": "Continued, except for {n} narrower pause{s}. The overview lists every pause.",
    "not-paused": "Nothing changed: there is no such pause.",
    "still-paused": "Still paused: a wider pause covers it. The overview lists every pause.",
    "scaled": "Scaled on {n} host{s}.",
    "scaled-to-fleet-limit": "Scaled to only {n} in all: fleet_max_processes allows no more.",
    "scaled-to-memory": "Scaled to only {n} in all: no more fit in memory.",
    "unconfirmed": "The order was sent, but {n} host{s} did not confirm it.",
    "muted": "Muted.",
    "unmuted": "Unmuted.",
    "still-muted": "That mute has ended, but a wider one covers it. The overview lists every mute.",
    "not-muted": "Nothing changed: that mute had already ended.",
    "retried": "Queued {n} job{s} again.",
    "retried-with-duplicates": "Queued the job again, and {n} duplicate{s} behind it. Its key lets only one succeed.",
    "forgotten": "Forgot {n} job{s}.",
    "marked-done": "Marked {n} job{s} as done.",
    "marked-done-with-duplicates": "Marked the job as done, and settled {n} duplicate{s}, which will not run.",
    "already-decided": "Already retried or forgotten: no longer in the failed list, so nothing more was changed.",
    "monitored": "Jobs with this tag are listed from now on.",
    "unmonitored": "The tag is no longer monitored.",
}


def notice(query: Fields) -> str | None:
    count = query.get("n", "")[:12]
    text = _NOTICES.get(query.get("done", ""))
    return text and text.format(n=f"{int(count):,}" if count.isdecimal() else 0, s="" if count == "1" else "s")


def perform(action: Action, context: PageContext) -> Response:
    back = context.fields.get("back", "")
    if not (_OWN_PAGE.fullmatch(back) and back.startswith(context.link("/"))):
        back = context.link("/")
    # A double click sends a form twice. The second waits, and then finds the work done.
    with _UNDER_WAY.setdefault((context.path, *context.fields.items()), threading.Semaphore()):
        done = action(context)
    back = done.page or back
    count = "" if done.number is None else f"&n={done.number}"
    return Response.redirect(f"{back}{'&' if '?' in back else '?'}done={done.notice}{count}")


def _who(context: PageContext) -> str:
    return context.access.user or "anonymous"


def _log(context: PageContext, action: str, target: str) -> None:
    ActivityLog(context.project.store).record(_who(context), action, target)


def _supervisor(context: PageContext) -> str:
    name = context.fields["supervisor"]
    running = (state.name for state in Fleet(context.project.store).supervisors())
    if name not in context.project.config.supervisors and name not in running:
        raise Refusal(HTTPStatus.NOT_FOUND, "There is no such supervisor.")
    return name


def _pause(context: PageContext) -> Done:
    if "connection" in context.fields and "queue" not in context.fields:
        raise Refusal(HTTPStatus.BAD_REQUEST, "Name the queue to pause.")
    what = Pause(
        _supervisor(context) if "supervisor" in context.fields else None,
        context.connection() if "connection" in context.fields else None,
        context.fields.get("queue"),
    )
    Controls(context.project.store).pause(what)
    ignored = pausing.record_pause(context.project, what, _who(context), context.readings.recent())
    if ignored.queues:
        return Done("not-obeyed" if ignored.certain else "maybe-not-obeyed", len(ignored.queues))
    return Done("paused")


def _continue(context: PageContext) -> Done:
    # Not checked against the config: a pause can outlive what it names.
    found = pausing.resume(context.project, Pause(*(context.fields.get(name) for name in Pause._fields)), _who(context))
    if found.wider:
        return Done("still-paused")
    if not found.lifted:
        return Done("not-paused")
    return Done("continued-partly", len(found.narrower)) if found.narrower else Done("continued")


def _scale(context: PageContext) -> Done:
    name, project = _supervisor(context), context.project
    processes = context.fields.count("processes", MAX_PROCESSES) if "processes" in context.fields else None
    if not (runs := ordering.masters(project, True, name)):
        raise Refusal(HTTPStatus.CONFLICT, "No host runs this supervisor, so there is nothing to scale.")
    order = Order(action="scale", supervisor=name, processes=processes)
    answers = [(runs[answer.master], answer.error) for answer in ordering.give(project, order, runs, ANSWER_WAIT)]
    scaled = ordering.wait_for_scale(project, order, {host for host, error in answers if not error})
    _log(context, "scale", ordering.scale_entry(order, answers, scaled))
    if refused := next((error for _, error in answers if error not in (None, ordering.NO_ANSWER)), None):
        raise Refusal(HTTPStatus.CONFLICT, f"A host refused: {refused}")
    if unconfirmed := {*runs.values()} - scaled.keys():
        return Done("unconfirmed", len(unconfirmed))
    if limits := [found.limit for found in scaled.values() if found.reason]:
        total = sum(found.processes or 0 for found in scaled.values())
        return Done("scaled-to-fleet-limit" if "fleet_max_processes" in limits[0] else "scaled-to-memory", total)
    return Done("scaled", len(scaled))


def _mute(context: PageContext) -> Done:
    fields = context.fields
    if "connection" in fields and not {"queue", "kind"} & fields.keys():
        raise Refusal(HTTPStatus.BAD_REQUEST, "Name the queue to mute.")
    seconds = fields.number("seconds", MAX_SECONDS) or 0
    mute = Mutes(context.project.store).add(
        seconds,
        connection=context.connection() if "connection" in fields else None,
        queue=glob.escape(fields["queue"]) if "queue" in fields else None,
        reason=fields.get("reason", ""),
        **{name: fields.get(name) for name in ("kind", "name", "job", "host")},
    )
    _log(context, "mute", f"{mute.scope} for {duration(seconds)}")
    return Done("muted")


def _unmute(context: PageContext) -> Done:
    mutes = Mutes(context.project.store)
    for mute in mutes.list():
        if mute.id == context.fields["id"] and mutes.remove(mute.id):
            _log(context, "unmute", mute.scope)
            return Done("still-muted" if any(other.covers(mute) for other in mutes.list()) else "unmuted")
    return Done("not-muted")


def _decide_one(context: PageContext, retry: bool) -> Done:
    project, until = context.project, context.fields.number("until")
    job = failures.find(project, context.fields["id"], chosen(context)[0])
    if job is None:
        return Done("already-decided")
    # The user decided about an earlier failure. This one may have charged a card.
    if (until is not None and job.failed_at > until) or (retry and failures.succeeded_since(context.project, [job])):
        raise Refusal(HTTPStatus.CONFLICT, "The job has run again since that page was loaded. Nothing was changed.")
    # Whether the work was done is a question about the key, whichever of its jobs was on the screen.
    jobs = failures.with_original(project, job)
    decided = (failures.retry if retry else failures.forget)(project, jobs)
    if not decided.jobs:
        return Done("already-decided")
    duplicates = sum(decided) - 1
    _log(context, *failures.log_entry(retry, jobs[0], duplicates))
    notice = "retried" if retry else "marked-done" if job.reason == "in_doubt" else "forgotten"
    return Done(f"{notice}-with-duplicates", duplicates) if duplicates else Done(notice, 1)


def _decide_all(context: PageContext, retry: bool) -> Done:
    """Only what had failed when the page was loaded, and no job in doubt unless those were asked for by name."""
    (connection, where), until = chosen(context), context.fields.number("until")
    if until is None:
        raise Refusal(HTTPStatus.BAD_REQUEST, "Name one job with id, or many with until.")
    doubted = where.reason == "in_doubt"
    jobs = [
        job
        for job in matching(context, connection, where)
        if job.failed_at <= until and (doubted or job.reason != "in_doubt")
    ]
    succeeded = failures.succeeded_since(context.project, jobs if retry else [])
    if not (jobs := [job for job in jobs if (job.connection, job.id) not in succeeded]):
        return Done("already-decided")
    terms = ", ".join(
        f"{name} {value}" for name, value in {"connection": connection, **where._asdict()}.items() if value
    )
    # Beforehand, so that a long run that is cut short is on record.
    _log(context, "retry" if retry else "mark_done" if doubted else "forget", f"{len(jobs):,} failed: {terms or 'all'}")
    changed = sum((failures.retry if retry else failures.forget)(context.project, jobs))
    if not changed:
        return Done("already-decided")
    return Done("retried" if retry else "marked-done" if doubted else "forgotten", changed)


def _decide(context: PageContext, retry: bool) -> Done:
    return (_decide_one if "id" in context.fields else _decide_all)(context, retry)


def _monitor(context: PageContext) -> Done:
    tag = context.fields["tag"].strip()
    Metrics(context.project).monitor_tag(tag)
    _log(context, "monitor", f"tag {tag}")
    return Done("monitored", page=context.link("/tags", tag=tag))


def _unmonitor(context: PageContext) -> Done:
    Metrics(context.project).unmonitor_tag(context.fields["tag"])
    _log(context, "unmonitor", f"tag {context.fields['tag']}")
    return Done("unmonitored")


ROUTES: dict[str, Action] = {
    "/actions/pause": _pause,
    "/actions/continue": _continue,
    "/actions/scale": _scale,
    "/actions/mute": _mute,
    "/actions/unmute": _unmute,
    "/actions/retry": partial(_decide, retry=True),
    "/actions/forget": partial(_decide, retry=False),
    "/actions/monitor": _monitor,
    "/actions/unmonitor": _unmonitor,
}
