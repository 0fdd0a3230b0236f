"""Periodic jobs that have not succeeded within their grace."""

from watchbill.adapters.schedules.report import ScheduleStatus, report
from watchbill.alerts.detect.findings import Findings
from watchbill.core.project import Project
from watchbill.core.schedules.record import RESTART
from watchbill.core.schedules.records import Records

_WORKERS = "Check that a worker serves its queue, and is free. `watchbill status` shows the queues."
_FIXES = {
    "waiting": _WORKERS,
    "backlog": _WORKERS,
    "dropped": _WORKERS,
    "running": "Check the job. If it needs this long, give it a longer grace in a [schedules] table.",
    "failed": "`watchbill failed list` or the worker's log shows the error. Fix that, and run the job again.",
}


def missed(project: Project, findings: Findings) -> None:
    for row in report(project, findings.status, only_late=True).entries:
        where = {"connection": row.connection, "name": row.name, "job": row.job}
        since = row.late_since or findings.status.at
        alert = findings.alert("missed_run", row.detail or "", None, fix=_fix(row), since=since, **where)
        if row.late:
            findings.add(alert, RESTART if row.unconfirmed else 0)
        elif row.state in ("unknown", "failing"):
            findings.unjudged.add(alert.key)  # only a success gives the all-clear


def late_entries(project: Project) -> list[bytes | None]:
    """Cheap enough for every sample."""
    return [Records(project.store, name).late() for name in project.connections]


def _fix(row: ScheduleStatus) -> str:
    if row.late != "never_sent":
        return _FIXES.get(row.late or "", "")
    if row.sent_by_watchbill:
        return "Check that `watchbill run` is up, and read its log."
    return "Check that its scheduler is running, then send the job by hand if it cannot wait for its next run."
