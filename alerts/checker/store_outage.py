"""Alerting on the store itself, without the store."""

import time

from watchbill.alerts.alert import STORE
from watchbill.alerts.checker.check import log_changes, step
from watchbill.alerts.detect.findings import Findings, note_peaks
from watchbill.alerts.detect.fleet import unreachable
from watchbill.alerts.incidents.clock import follow_step, read_clock
from watchbill.alerts.incidents.local_store import LocalIncidentStore, local_name
from watchbill.alerts.incidents.mutes import Mute
from watchbill.alerts.incidents.routes import Routes
from watchbill.alerts.incidents.state import Outcome, State
from watchbill.core.project import Project
from watchbill.core.status import Status


class Outage:
    def __init__(self, project: Project, routes: Routes) -> None:
        self._config, self._routes = project.config, routes
        addresses = sorted(destination.address for destination in routes.destinations.values())
        self.incidents = LocalIncidentStore(local_name(project, addresses))

    def observe(
        self, error: str | None, mutes: list[Mute], seen: Status | None, *, checks_again: bool, lost: bool
    ) -> bool:
        """Note that the store failed with `error`, or with None that it works. True if there are new notifications.

        `seen` is a sample from since it came back. If jobs were `lost`, that is announced in place of an all-clear.
        """
        if error is None and self.incidents.blank:
            return False
        # The Redis clock is not to be had.
        status = Status(at=time.time(), unreachable={} if error is None else {STORE: error})
        findings, clock = Findings(self._config, status), read_clock(status.at)
        unreachable(findings)
        if seen:
            note_peaks(findings.peaks, seen)
        if lost:
            findings.void.add(("redis_unreachable", None, None))
        in_force = [mute for mute in mutes if mute.until > status.at]

        def change(state: State) -> Outcome:
            follow_step(state, status.at, clock)
            return step(state, findings, self._routes, in_force, checks_again=checks_again)

        outcome = self.incidents.update(change)
        log_changes(outcome)
        return bool(outcome.notifications)
