"""The detectors. Each adds the faults of one kind to the findings, and keeps no state."""

import logging
from collections.abc import Callable

from watchbill.alerts import words
from watchbill.alerts.alert import STORE
from watchbill.alerts.detect import failures, fleet, rules, schedules, traffic, waits
from watchbill.alerts.detect.findings import Findings, Loss
from watchbill.core.project import Project
from watchbill.core.status import Status

log = logging.getLogger("watchbill.alerts")

_DETECTORS: dict[str, Callable[[Project, Findings], None]] = {
    "redis_unreachable": fleet.full,
    "broker_alarm": fleet.broker_alarm,
    "supervisor_silent": fleet.silent,
    "supervisor_failing": fleet.failing,
    "data_lost": fleet.data_lost,
    "wait_unknown": waits.unknown,
    "long_wait": waits.long,
    "overdue": waits.overdue,
    "predicted_wait": waits.predicted,
    "rule": rules.broken,
    "failure_jump": failures.jump,
    "budget_spent": failures.budget_spent,
    "in_doubt": failures.in_doubt,
    "crashed": failures.crashed,
    "failed_list_full": failures.list_full,
    "no_traffic": traffic.missing,
    "missed_run": schedules.missed,
}


def detect(
    project: Project, status: Status, open_keys: frozenset[str] = frozenset(), losses: dict[str, Loss] | None = None
) -> Findings:
    findings = Findings(project.config, status, open_keys, losses or {})
    fleet.unreachable(findings)
    if STORE in status.unreachable:
        return findings
    for kind, detector in _DETECTORS.items():
        try:
            detector(project, findings)
        except Exception as error:  # One detector's fault must not silence the others.
            findings.blind_kinds.add(kind)
            log.warning("Could not check for %s: %s: %s", kind, type(error).__name__, words.error_line(error))
    return findings
