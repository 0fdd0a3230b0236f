"""What came of a pause or a continue, for the person who asked and for the activity log."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from watchbill.core.figures import some
from watchbill.core.fleet.activity_log import ActivityLog
from watchbill.core.fleet.controls import Controls, Pause
from watchbill.core.project import Project
from watchbill.core.status import QueueStatus, Status


class Continued(NamedTuple):
    lifted: list[Pause]
    wider: list[Pause]  # these still stop jobs of what was named
    narrower: list[Pause]  # of things inside it, which stay


class Disobeyed(NamedTuple):
    """Queues whose jobs go on in spite of a pause, as workers that no supervisor runs take them."""

    queues: list[str]
    certain: bool  # Celery's workers do not say which queues they serve

    @classmethod
    def among(cls, rows: Iterable[QueueStatus]) -> Self:
        found = [row for row in rows if row.other_workers is not False]
        seen = [row for row in found if row.other_workers]
        return cls([row.queue for row in seen or found], bool(seen))

    @property
    def verdict(self) -> str:
        return "is not obeyed" if self.certain else "may not be obeyed"

    @property
    def words(self) -> str:
        why = "take jobs there" if self.certain else "are on the same broker, and go on with their queues"
        return f"The pause {self.verdict} on {some(self.queues)}: workers other than `watchbill run` {why}."


def record_pause(project: Project, what: Pause, who: str, status: Status) -> Disobeyed:
    # A supervisor's pause names no other worker.
    found = Disobeyed.among(row for row in status.queues if what.covers(None, row.connection, row.queue))
    note = f"; it {found.verdict} on {some(found.queues)}" if found.queues else ""
    ActivityLog(project.store).record(who, "pause", what.scope + note)
    return found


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
        ActivityLog(project.store).record(who, "continue" if lifted else "continue_refused", target + note)
    return found


def in_words(pauses: list[Pause]) -> str:
    return "; ".join(each.scope for each in pauses)


def _share_a_queue(project: Project, one: Pause, other: Pause) -> bool:
    """False only where the config shows that the supervisor which one names has nothing that the other names."""
    supervisor, connection, queue = (mine or theirs for mine, theirs in zip(one, other, strict=True))
    if supervisor is None or (settings := project.config.supervisors.get(supervisor)) is None:
        return True
    return queue in (None, *settings.queues) and connection in (None, project.config.connection_of(supervisor))
