"""The status with the alerts that fire now, whether or not a checker runs. It changes no incident."""

from redis import RedisError

from watchbill.alerts.alert import STORE, Alert
from watchbill.alerts.detect import detect
from watchbill.alerts.detect.causes import add_diagnoses
from watchbill.alerts.detect.concerns import concerns, unchecked
from watchbill.alerts.incidents.mutes import Mutes
from watchbill.alerts.incidents.routes import DUTY, HEARTBEAT
from watchbill.alerts.incidents.state import State
from watchbill.alerts.incidents.store import Backlog, IncidentStore
from watchbill.alerts.incidents.transitions import active
from watchbill.alerts.words import error_line
from watchbill.core.fleet.election import leader
from watchbill.core.project import Project
from watchbill.core.status import Status
from watchbill.core.waits import read_status

DIAGNOSIS_BUDGET = 3
_RANK = {"critical": 0, "warning": 1}


class Overview(Status):
    alerts: list[Alert] = []  # noqa: RUF012 - pydantic copies defaults
    checker: str | None = None  # host and pid of the leading checker; None if none runs
    undelivered: list[Backlog] = []  # noqa: RUF012
    unchecked: list[str] = []  # noqa: RUF012 - queues whose wait is unknown, and kinds of alert whose check failed
    concern: str | None = None  # why all is not well even if no alert fires; `warnings` has the details


def overview(project: Project, status: Status | None = None, *, diagnose: bool = True) -> Overview:
    status = status or read_status(project)
    if STORE not in status.unreachable:
        try:
            return _with_store(project, status, diagnose)
        except RedisError as error:
            status = without_store(status, error)
    return Overview(**dict(status), alerts=active(State(), detect(project, status)))


def without_store(status: Status, error: Exception) -> Status:
    return status.model_copy(update={"unreachable": {**status.unreachable, STORE: error_line(error)}})


def _with_store(project: Project, status: Status, diagnose: bool) -> Overview:
    incidents = IncidentStore(project.store)
    state = incidents.state()
    findings = detect(project, status, state.open_keys(), state.losses)
    alerts = active(state, findings)
    alerts.sort(key=lambda alert: (_RANK.get(alert.severity, 2), alert.since))
    if alerts:
        mutes = Mutes(project.store).list()
        for alert in alerts:
            alert.muted = any(mute.covers(alert) for mute in mutes)
    if diagnose:
        add_diagnoses(project, status, alerts, DIAGNOSIS_BUDGET)
    found = Overview(**dict(status), alerts=alerts, undelivered=incidents.backlogs(), unchecked=unchecked(findings))
    noted = list(concerns(findings, can_run=project.has_store))
    found.concern = noted[0].headline if noted else None
    found.warnings = [*(each.detail for each in noted), *status.warnings]
    if checker := leader(project.store, DUTY):
        found.checker = checker.name
        if checker.abilities is not None and not checker.abilities - {HEARTBEAT}:
            found.warnings.append(f"The checker on {checker.name} has no destination, so its alerts are only logged.")
    return found
