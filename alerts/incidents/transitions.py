"""From findings to incidents: when one opens, is repeated and closes. No I/O and no clock."""

import math
from dataclasses import dataclass, field

from watchbill.alerts.alert import Alert
from watchbill.alerts.detect.findings import Findings, Peaks, note_peaks, place
from watchbill.alerts.detect.waits import TOGETHER
from watchbill.alerts.incidents.chart_marks import Mark
from watchbill.alerts.incidents.state import Incident, State
from watchbill.core.config.alerts import AlertSettings

# A failover takes a moment, and supervisors look silent for a moment after Redis comes back.
# The jobs of a host that died are listed one by one, and should share a message.
_GRACE = {"redis_unreachable": 2, "broker_unreachable": 2, "supervisor_silent": 3, "crashed": 2, "in_doubt": 2}
_UNCONFIRMED_REMINDER = 300
_LONGEST_UPDATE_GAP = 600
_MAX_FLAPS = 5
_NEAR_FACTOR = 6
_MEMORY_FACTOR = 20  # an incident that returns within this many settling times is flapping
_MAX_GAP = 900  # unobserved for longer than this, a pending condition starts again


@dataclass
class Changes:
    firing: list[Incident] = field(default_factory=list)  # open, seen just now and not muted
    reminders: list[Incident] = field(default_factory=list)
    resolved: list[Incident] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    next_at: float = math.inf


def active(state: State, findings: Findings) -> list[Alert]:
    """The findings's alerts that have lasted as long as they must, dated from their incident's start."""
    found = []
    for key, alert in findings.alerts.items():
        incident = _continuing(state, key, findings)
        if incident:
            alert.since = min(alert.since, incident.alert.since)
        lasted = findings.status.at - incident.first_seen if incident else 0
        if (incident and incident.is_open) or lasted >= findings.must_last[key]:
            found.append(alert)
    return found


def advance(state: State, findings: Findings, *, checks_again: bool = True) -> Changes:
    """Bring `state` up to date. `checks_again` is false for a lone `check`, which has no next one to wait for."""
    changes = Changes()
    peaks = _peaks(state, findings)
    _note_sightings(state, findings)
    for key, incident in state.incidents.items():
        if incident.closed_at is None and key in peaks:
            incident.alert.peak_wait_s = peaks[key]
    _open(state, findings, changes, checks_again)
    _close(state, findings, changes, checks_again)
    _remind(state, findings, changes)
    state.at = findings.status.at
    return changes


def _continuing(state: State, key: str, findings: Findings) -> Incident | None:
    incident = state.incidents.get(key)
    if incident is None or incident.closed_at is not None:
        return None
    gap = max(_MAX_GAP, 3 * findings.config.alerts.interval, findings.must_last.get(key, 0))
    return incident if incident.is_open or findings.status.at - incident.last_seen <= gap else None


def _peaks(state: State, findings: Findings) -> dict[str, float]:
    """Each incident's longest wait so far: of its queue, or else of all that it concerns."""
    present, found = Peaks(), {}
    note_peaks(present, findings.status)
    for key in {*state.incidents, *findings.alerts}:
        incident = _continuing(state, key, findings)
        if key not in findings.alerts and (incident is None or incident.clear_since is not None):
            continue
        alert = incident.alert if incident else findings.alerts[key]
        waits = [alert.peak_wait_s]
        for peaks in (present, findings.peaks) if incident else (present,):
            if alert.connection and alert.queue is not None:
                waits.append(peaks.get((alert.connection, alert.queue)))
            else:
                waits += [wait for (connection, _), wait in peaks.items() if alert.connection in (None, connection)]
        if known := [wait for wait in waits if wait is not None]:
            found[key] = max(known)
    return found


def _note_sightings(state: State, findings: Findings) -> None:
    now = findings.status.at
    for key, alert in findings.alerts.items():
        if incident := _continuing(state, key, findings):
            alert.since = min(alert.since, incident.alert.since)
            incident.alert, incident.last_seen, incident.clear_since = alert, now, None
            incident.told_count = min(incident.told_count, alert.count or 0)
        else:
            before = state.incidents.get(key)
            flaps = min(before.flaps + 1, _MAX_FLAPS) if before and before.closed_at is not None else 0
            state.incidents[key] = Incident(alert=alert, first_seen=now, last_seen=now, flaps=flaps)


def _open(state: State, findings: Findings, changes: Changes, checks_again: bool) -> None:
    now, ripe = findings.status.at, dict[str, float]()
    for key, alert in findings.alerts.items():
        if not (incident := state.incidents[key]).is_open:
            ripe[key] = (
                incident.first_seen + findings.must_last[key] + (_GRACE.get(alert.kind, 0) if checks_again else 0)
            )
    waits = [key for key in ripe if findings.alerts[key].kind == "long_wait"]
    if waits and checks_again and findings.more_coming:
        ripe |= dict.fromkeys(waits, min(ripe[key] for key in waits) + TOGETHER)
    for key, at in ripe.items():
        if at <= now:
            state.incidents[key].opened_at = now
            changes.marks.append(Mark.of(findings.alerts[key], "firing", now))
        else:
            changes.next_at = min(changes.next_at, at)


def _close(state: State, findings: Findings, changes: Changes, checks_again: bool) -> None:
    now, due = findings.status.at, dict[str, float]()
    for key, incident in list(state.incidents.items()):
        if key in findings.alerts:
            continue
        if incident.closed_at is not None:
            if incident.unconfirmed and not incident.cleared_again:
                _clear_again(incident, now, changes)
            elif now - incident.closed_at > _MEMORY_FACTOR * findings.config.alerts.settle:
                del state.incidents[key]
        elif findings.cannot_judge(incident.alert):
            incident.clear_since = None
        elif not incident.is_open or _ends_unannounced(incident, findings):
            del state.incidents[key]
        else:
            incident.clear_since = now if incident.clear_since is None else incident.clear_since
            due[key] = incident.clear_since + _settling_time(incident, findings, checks_again)
    # Those that recover together share a message too.
    cutoff = now + TOGETHER if any(at <= now for at in due.values()) else now
    for key, at in due.items():
        incident = state.incidents[key]
        if at <= cutoff and findings.no_longer_checks(incident.alert):
            del state.incidents[key]
        elif at <= cutoff:
            incident.closed_at, incident.alert.ended_at = now, incident.clear_since
            changes.resolved.append(incident)
            changes.marks.append(Mark.of(incident.alert, "resolved", now))
        else:
            changes.next_at = min(changes.next_at, at)


def _clear_again(incident: Incident, now: float, changes: Changes) -> None:
    """An all-clear that got no answer may be all that would ever have told of the incident."""
    if (at := incident.told_at + _UNCONFIRMED_REMINDER) <= now:
        incident.cleared_again = True
        changes.resolved.append(incident)
    else:
        changes.next_at = min(changes.next_at, at)


def _ends_unannounced(incident: Incident, findings: Findings) -> bool:
    alert = incident.alert
    return alert.kind == "data_lost" or place(alert) in findings.void or findings.lost_since(alert, incident.last_seen)


def _settling_time(incident: Incident, findings: Findings, checks_again: bool) -> float:
    settings = findings.config.alerts
    if place(incident.alert) in findings.near:
        return settings.settle * _NEAR_FACTOR
    return settings.settle * (incident.flaps + (checks_again or settings.resolve_after is not None))


def _remind(state: State, findings: Findings, changes: Changes) -> None:
    now, settings, due = findings.status.at, findings.config.alerts, list[tuple[float, Incident]]()
    for key, alert in findings.alerts.items():
        incident = state.incidents[key]
        incident.was_muted |= alert.muted
        if not incident.is_open or alert.muted:
            continue
        changes.firing.append(incident)
        if incident.told:
            due.append((now if incident.was_muted else incident.told_at + _reminder_gap(incident, settings), incident))
    cutoff = now + min(TOGETHER, settings.repeat / 2) if any(at <= now for at, _ in due) else now
    changes.reminders = [incident for at, incident in due if at <= cutoff]
    changes.next_at = min([changes.next_at, *(at for at, _ in due if at > cutoff)])


def _reminder_gap(incident: Incident, settings: AlertSettings) -> float:
    gaps = [settings.repeat or math.inf]
    if incident.unconfirmed:
        gaps.append(_UNCONFIRMED_REMINDER)
    if incident.has_further_jobs:
        # Ever longer, so that jobs which crash one after another do not flood the channel.
        gaps.append(min(settings.settle * 2 ** min(incident.updates, 20), _LONGEST_UPDATE_GAP))
    return min(gaps)
