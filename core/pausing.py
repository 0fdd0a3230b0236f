"""What came of a pause or a continue, for the person who asked and for the activity log."""

from typing import NamedTuple

from watchbill.core.audit import Audit
from watchbill.core.controls import Controls, Pause
from watchbill.core.project import Project
from watchbill.core.status import Status

_NAMED = 5


class Continued(NamedTuple):
    lifted: list[Pause]
    wider: list[Pause]  # these still stop jobs of what was named
    narrower: list[Pause]  # of things inside it, which stay


def record_pause(project: Project, what: Pause, who: str, status: Status) -> list[str]:
    """Log a pause. Returns the queues whose jobs go on, as workers that no supervisor runs take them."""
    # A supervisor's pause names no other worker.
    reached = (row for row in status.queues if what.covers(None, row.connection, row.queue))
    going_on = [row.queue for row in reached if row.other_workers]
    note = f"; not obeyed by the other workers of {', '.join(going_on[:_NAMED])}" if going_on else ""
    Audit(project.store).record(who, "pause", what.scope + note)
    return going_on


def resume(project: Project, what: Pause, who: str, *, narrower: bool = False) -> Continued:
    controls, connections = Controls(project.store), [*project.config.connections]
    # The dashboard names a queue's connection, and a command need not.
    alone = what.queue is not None and connections == [what.connection]
    lifted = controls.resume(what._replace(connection=None) if alone else what, narrower=narrower)
    others = [each for each in controls.pauses() if each.overlaps(what) and _share_a_queue(project, each, what)]
    inside = [each for each in others if what.covers(*each) or (each.queue and not what.queue)]
    found = Continued(lifted, [each for each in others if each not in inside], inside)
    if lifted or others:
        note = f"; still paused: {in_words(others)}" if others else ""
        target = in_words(lifted) if lifted else what.scope
        Audit(project.store).record(who, "continue" if lifted else "continue_refused", target + note)
    return found


def in_words(pauses: list[Pause]) -> str:
    return "; ".join(each.scope for each in pauses)


def _share_a_queue(project: Project, one: Pause, other: Pause) -> bool:
    """False only where the config shows that the supervisor which one names has nothing that the other names."""
    supervisor, connection, queue = (mine or theirs for mine, theirs in zip(one, other, strict=True))
    if supervisor is None or (settings := project.config.supervisors.get(supervisor)) is None:
        return True
    return queue in (None, *settings.queues) and connection in (None, project.config.connection_of(supervisor))
