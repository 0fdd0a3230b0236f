"""Alerting on the store itself, without the store."""

import time

from watchbill.alerts.alert import STORE
from watchbill.alerts.check import log_changes, step
from watchbill.alerts.detect.fleet import unreachable
from watchbill.alerts.local_book import LocalBook
from watchbill.alerts.mutes import Mute
from watchbill.alerts.routes import Routes
from watchbill.alerts.survey import Survey
from watchbill.core.project import Project
from watchbill.core.status import Status


class Outage:
    def __init__(self, project: Project, routes: Routes) -> None:
        self._config, self._routes = project.config, routes
        endpoints = sorted(str(broker.endpoint) for broker in project.brokers.values())
        addresses = sorted(destination.address for destination in routes.destinations.values())
        store = project.config.store
        self.book = LocalBook(repr([endpoints, store.url, store.namespace, project.config.environment, addresses]))

    def observe(self, error: str | None, mutes: list[Mute], *, patient: bool = True) -> bool:
        """Note that the store failed with `error`, or with None that it works. True if there are new letters."""
        if error is None and self.book.blank:
            return False
        # The Redis clock is not to be had.
        status = Status(at=time.time(), unreachable={} if error is None else {STORE: error})
        survey = Survey(self._config, status)
        unreachable(survey)
        in_force = [mute for mute in mutes if mute.until > status.at]
        outcome = self.book.update(lambda state: step(state, survey, self._routes, in_force, patient=patient))
        log_changes(outcome)
        return bool(outcome.letters)
