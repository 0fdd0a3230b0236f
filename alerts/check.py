"""One check: detect, move the incidents on, and queue what there is to say."""

import logging

from watchbill.alerts.book import Book
from watchbill.alerts.causes import add_diagnoses
from watchbill.alerts.detect import detect
from watchbill.alerts.incidents import advance
from watchbill.alerts.letters import compose
from watchbill.alerts.mutes import Mute
from watchbill.alerts.routes import Routes
from watchbill.alerts.state import Outcome, State
from watchbill.alerts.survey import Survey
from watchbill.alerts.words import one_line
from watchbill.core.project import Project
from watchbill.core.status import Status

log = logging.getLogger("watchbill.alerts")

DIAGNOSIS_BUDGET = 1
# A status older than the stored state is out of date; but one this much older means that the clock went back.
_CLOCK_STEP = 30


def check(
    project: Project, book: Book, routes: Routes, status: Status, mutes: list[Mute], *, patient: bool = True
) -> Outcome:
    """Safe to call from any number of processes at once. Raises RedisError if the store fails."""

    def change(state: State) -> Outcome:
        if 0 < state.at - status.at < _CLOCK_STEP:
            return Outcome([], [], state.at)
        outcome = step(state, detect(project, status, state.open_keys()), routes, mutes, patient=patient)
        told = (alert for letter in outcome.letters if letter.event != "resolved" for alert in letter.alerts)
        add_diagnoses(project, status, told, DIAGNOSIS_BUDGET)
        return outcome

    outcome = book.update(change)
    log_changes(outcome)
    return outcome


def step(state: State, survey: Survey, routes: Routes, mutes: list[Mute], *, patient: bool) -> Outcome:
    for alert in [*survey.alerts.values(), *(incident.alert for incident in state.incidents.values())]:
        alert.muted = any(mute.covers(alert) for mute in mutes)
    changes = advance(state, survey, patient=patient)
    letters = compose(state, changes, routes, survey.config.environment)
    return Outcome(letters, changes.marks, min([changes.next_at, *(mute.until for mute in mutes)]))


def log_changes(outcome: Outcome) -> None:
    for mark in outcome.marks:
        what = one_line(f"{mark.title}: {mark.subject}")
        if mark.event == "firing":
            log.warning("Alert: %s", what)
        else:
            log.info("Resolved: %s", what)
