"""One check: detect, move the incidents on, and queue what there is to say."""

import logging

from watchbill.alerts.alert import Alert
from watchbill.alerts.delivery.notifications import compose
from watchbill.alerts.detect import detect
from watchbill.alerts.detect.causes import add_diagnoses
from watchbill.alerts.detect.findings import Findings, Loss, Peaks
from watchbill.alerts.incidents.clock import follow_step
from watchbill.alerts.incidents.mutes import Mute
from watchbill.alerts.incidents.routes import Routes
from watchbill.alerts.incidents.state import Clock, Outcome, State
from watchbill.alerts.incidents.store import IncidentStore
from watchbill.alerts.incidents.transitions import advance
from watchbill.core.figures import count, one_line
from watchbill.core.project import Project
from watchbill.core.status import Status

log = logging.getLogger("watchbill.alerts")

DIAGNOSIS_BUDGET = 1
MAX_ALERT_BYTES = 2_000_000  # about 4,000 alerts
_OPEN = ("firing", "reminder")


def check(
    project: Project,
    incidents: IncidentStore,
    routes: Routes,
    status: Status,
    mutes: list[Mute],
    *,
    checks_again: bool = True,
    clock: Clock | None = None,
    losses: dict[str, Loss] | None = None,
    peaks: Peaks | None = None,
) -> Outcome:
    """Safe to call from any number of processes at once. Raises RedisError if the store fails."""

    def change(state: State) -> Outcome:
        follow_step(state, status.at, clock)
        known = {name: loss.token for name, loss in state.losses.items()}
        new = {name: loss for name, loss in (losses or {}).items() if known.get(name) != loss.token}
        if status.at < state.at and not new:
            return Outcome([], [], state.at)
        state.losses |= {name: loss.model_copy(update={"at": status.at}) for name, loss in new.items()}
        findings = detect(project, status, state.open_keys(), state.losses)
        findings.peaks = peaks or {}
        outcome = step(state, findings, routes, mutes, checks_again=checks_again)
        told = (
            alert
            for notification in outcome.notifications
            if notification.event in _OPEN
            for alert in notification.alerts
        )
        add_diagnoses(project, status, told, DIAGNOSIS_BUDGET)
        return outcome

    outcome = incidents.update(change)
    log_changes(outcome)
    return outcome


def step(state: State, findings: Findings, routes: Routes, mutes: list[Mute], *, checks_again: bool) -> Outcome:
    for alert in [*findings.alerts.values(), *(incident.alert for incident in state.incidents.values())]:
        alert.muted = any(mute.covers(alert) for mute in mutes)
    _limit(findings)
    changes = advance(state, findings, checks_again=checks_again)
    notifications = compose(state, changes, routes, findings.config.environment)
    return Outcome(notifications, changes.marks, min([changes.next_at, *(mute.until for mute in mutes)]))


def _limit(findings: Findings) -> None:
    """Past what the store should hold, the least urgent alerts are only counted."""

    def urgency(alert: Alert) -> tuple[bool, bool, bool]:
        return alert.muted, alert.severity != "critical", alert.key not in findings.open_keys

    room, left_out = MAX_ALERT_BYTES, 0
    for alert in sorted(findings.alerts.values(), key=urgency):
        if (room := room - len(alert.model_dump_json().encode())) < 0:
            left_out += not alert.muted
            findings.unjudged.add(findings.alerts.pop(alert.key).key)
    if left_out:
        message = f"{count(left_out, 'more alert')} cannot be tracked or sent."
        findings.add(findings.alert("too_many_alerts", message, fix="`watchbill alerts list` shows them all."))


def log_changes(outcome: Outcome) -> None:
    for mark in outcome.marks:
        what = one_line(f"{mark.title}: {mark.subject}")
        if mark.event == "firing":
            log.warning("Alert: %s", what)
        else:
            log.info("Resolved: %s", what)
