"""Which queues a pool's free processes may take jobs from. Pure."""

from collections import Counter
from dataclasses import dataclass

from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.ledger import Offer


@dataclass(frozen=True)
class Occupancy:
    """A pool at one moment."""

    settings: SupervisorSettings
    shares: dict[str, int]  # of the queues that are not paused
    lanes: set[str]  # the queues that have had fast jobs lately
    running: Counter[str]
    slow: Counter[str]  # running jobs of slow classes
    capped: frozenset[str] = frozenset()  # queues where more processes bring no more throughput

    def slow_room(self, queue: str) -> int | None:
        """How many more slow jobs may start. None if the queue has no lane."""
        if queue not in self.lanes or self.shares.get(queue, 0) < 2:
            return None
        slow = self.slow.total() if self.settings.balance is False else self.slow[queue]
        return max(0, self.shares[queue] - 1 - slow)

    def within_shares(self, ready: set[str], turn: int) -> list[Offer]:
        """`ready` has the queues that may have a job."""
        queues = [queue for queue in self.shares if queue in ready]
        if self.settings.balance is not False and len(queues) > 1:
            # The queue that is furthest below its share goes first, and equals take turns.
            queues = queues[turn % len(queues) :] + queues[: turn % len(queues)]
            queues.sort(key=lambda queue: self.running[queue] / max(1, self.shares[queue]))
        return [offer for queue in queues for offer in self._offer(queue, self.shares[queue] - self.running[queue])]

    def loans(self, ready: set[str], free: int) -> tuple[list[Offer], int]:
        """Offers to the queues that have used their share, and how many processes they may borrow in all."""
        if self.settings.balance != "auto":
            return [], 0
        floor = self.settings.min_processes
        spare = free - (floor and sum(max(0, floor - self.running[queue]) for queue in self.shares))
        full = [queue for queue in sorted(ready - self.capped) if self.running[queue] >= self.shares[queue]]
        full.sort(key=lambda queue: self.running[queue])
        return [offer for queue in full for offer in self._offer(queue, spare)], spare

    def _offer(self, queue: str, room: int) -> list[Offer]:
        slow_room = self.slow_room(queue)
        any_job = room if slow_room is None else min(room, slow_room)
        return [offer for offer in (Offer(queue, any_job), Offer(queue, room - any_job, False)) if offer.jobs > 0]
