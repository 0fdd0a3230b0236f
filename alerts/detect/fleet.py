"""Supervisors and Redis servers that are not doing their job."""

from collections.abc import Iterator

from watchbill.alerts.alert import STORE
from watchbill.alerts.survey import Survey
from watchbill.alerts.words import error_line
from watchbill.core.figures import seconds
from watchbill.core.fleet import SupervisorState
from watchbill.core.project import Project


def unreachable(survey: Survey) -> None:
    down = survey.status.unreachable
    # Without the store nothing is checked, so its alert stands for the connections too.
    for name in [STORE] if STORE in down else down:
        message = f"Redis cannot be used, so its queues are not being checked: {error_line(down[name])}"
        fix = "Check the Redis server, its memory, and the network and credentials that reach it."
        survey.add(survey.alert("redis_unreachable", message, connection=None if name == STORE else name, fix=fix))


def silent(_: Project, survey: Survey) -> None:
    for state in _unreplaced(survey.status.supervisors):
        message = f"The supervisor has not reported for {seconds(survey.status.at - state.seen_at)}."
        fix = "Check the host, and start `watchbill run` on it again."
        where = {"connection": state.connection, "name": state.name, "host": state.host}
        since = state.seen_at + 2 * state.lease
        survey.add(survey.alert("supervisor_silent", message, None, fix=fix, since=since, **where))


def _unreplaced(states: list[SupervisorState]) -> Iterator[SupervisorState]:
    """The silent supervisors whose place no namesake has taken. A container comes back under another host name."""
    live = sorted((state for state in states if not state.silent), key=lambda state: state.started_at)
    for state in sorted((state for state in states if state.silent), key=lambda state: state.seen_at, reverse=True):
        if heirs := [other for other in live if other.name == state.name and other.started_at > state.seen_at]:
            live.remove(heirs[-1])
        else:
            yield state


def failing(_: Project, survey: Survey) -> None:
    for state in survey.status.supervisors:
        if state.state == "failing" and not state.silent:
            message = f"The supervisor's workers fail as they start: {error_line(state.error or 'no reason given')}"
            fix = "Read the host's log, mend the application, then run `watchbill reload`."
            where = {"connection": state.connection, "name": state.name, "host": state.host}
            survey.add(survey.alert("supervisor_failing", message, None, fix=fix, **where))
