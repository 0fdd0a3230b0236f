"""How large a group is. A plain Celery group's size is stored nowhere, so its unfinished members are looked for."""

import math
from collections import Counter
from collections.abc import Iterable
from itertools import chain, islice

from watchbill.core.groups.progress import GroupProgress
from watchbill.core.job import JobInfo
from watchbill.core.ledger.contents import Batches, Contents
from watchbill.core.project import Project
from watchbill.core.status import QueueStatus, Status
from watchbill.core.waits.reader import open_reader

MOST_UNFINISHED = 1000  # looked at, on one connection


class Unfinished:
    """One bounded look at a connection's waiting, held and running jobs."""

    def __init__(self, project: Project, connection: str, status: Status, taken: Iterable[Batches]) -> None:
        """`taken` has the jobs that the framework's own workers have taken and not acknowledged."""
        self._ledger, self._left = project.ledger(connection), MOST_UNFINISHED
        self._reader = open_reader(
            project.connections[connection], project.redis(connection), project.config.store.namespace
        )
        self._sizes = Counter[str]()
        # Jobs that were sent since then may have been missed.
        self._missed_since = -math.inf if connection in status.unreachable else math.inf
        if not self._note_kept(chain.from_iterable(taken)):
            self._missed_since = -math.inf
        for queue in status.queues:
            if queue.connection == connection:
                self._missed_since = min(self._missed_since, status.at - self._look_at(queue))

    def size(self, group: GroupProgress) -> tuple[int, bool]:
        """Its least size, and whether it can have no more members than that."""
        return max(group.least_size, self._sizes[group.id]), group.first_at < self._missed_since

    def _look_at(self, queue: QueueStatus) -> float:
        """Returns the age of the oldest job that it may have missed."""
        missed = -math.inf
        if queue.running or queue.held_by:
            contents = Contents(self._ledger)
            if not self._note_kept(chain(contents.running(queue.queue), contents.held(queue.queue))):
                missed = math.inf
        # Stock workers keep running jobs, and on RabbitMQ countdowns, out of our sight.
        if queue.depth is None or (queue.prefetched and (queue.held or queue.running)):
            return math.inf
        waiting = self._reader.waiting(queue.queue, 0, self._left) if queue.depth and self._left else []
        self._note([self._ledger.messages.describe(*each) for each in waiting])
        if len(waiting) < queue.depth:
            missed = max(missed, queue.wait_s if queue.wait_exact and queue.wait_s is not None else math.inf)
        return missed

    def _note_kept(self, batches: Batches) -> bool:
        """Whether it has read them all."""
        items = [job.item for job in islice(chain.from_iterable(batches), self._left)]
        whole = len(items) < self._left and None not in items
        self._note([self._ledger.messages.describe(item, {}) for item in items if item])
        return whole

    def _note(self, jobs: list[JobInfo]) -> None:
        self._left -= len(jobs)
        for job in jobs:
            if job.group and job.group_role and (position := job.group_role.position) is not None:
                self._sizes[job.group] = max(self._sizes[job.group], position + 1)
