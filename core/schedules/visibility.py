"""Whether the runs of a periodic job would be seen."""

from functools import cached_property

from watchbill.core.history.started import started_jobs
from watchbill.core.project import Project
from watchbill.core.schedules.record import Record


class Visibility:
    """For one moment. It asks Redis only when it must, and then once."""

    def __init__(self, project: Project, connection: str, *, runs_jobs: bool) -> None:
        self._project, self._connection, self._runs_jobs = project, connection, runs_jobs

    def first_hand(self, record: Record) -> bool | None:
        """True if its workers record them, False if a checker learns of them, and None if nobody does."""
        if ends := [end for end in (record.success, record.setback) if end]:
            if not max(ends, key=lambda end: end.at).second_hand:
                return True
        elif record.queue in self._served if record.queue else self._served:
            return True
        return False if record.outcome_kept or self._events_are_heard else None

    @cached_property
    def _served(self) -> set[str]:
        """A config may have supervisors that nobody has started."""
        queues = set(self._project.config.supervised_queues(self._connection))
        return queues if queues and (self._runs_jobs or self._project.ledger(self._connection).leases()) else set()

    @cached_property
    def _events_are_heard(self) -> bool:
        return started_jobs(self._project.store, self._connection) is not None
