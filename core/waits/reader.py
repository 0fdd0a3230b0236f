"""What the sampler asks of an adapter, and what it remembers on the adapter's behalf."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Protocol

from pydantic import BaseModel, Field

from watchbill.core.ledger import Summary
from watchbill.core.waits.marks import Since, Track

Stored = tuple[bytes, dict[bytes, bytes]]  # a list's element, and what is kept beside it


class ConnectionMemory(BaseModel):
    at: float | None = None  # when the last sample began
    cursors: dict[str, int] = Field(default_factory=dict)  # where discovery's SCAN stopped, by the type of key


class QueueMemory(BaseModel):
    """Kept in the store between samples, so that any process can take the next one."""

    busy_at: float = 0
    oldest: float | None = None  # since when its oldest job had waited
    lists: dict[int, Track] = Field(default_factory=dict)  # by the index in Broker.lists
    taken: dict[str, Since] = Field(default_factory=dict)  # jobs that wait inside a worker
    counters: dict[str, float] = Field(default_factory=dict)


@dataclass(slots=True)
class Look:
    """One sample of one connection. Readers bring the memories up to date."""

    now: float
    previous: float | None
    thorough: bool  # there may be no next sample, so go further
    summaries: dict[str, Summary]
    memories: dict[str, QueueMemory]
    swept: bool = True  # the last sample would have found any queue that existed
    _to_class: int = 2000

    def to_class(self, new: int) -> int:
        """How many of a list's new jobs to read for their class. The lists of one sample share an allowance."""
        count = min(new, 100, max(1, self._to_class)) if self.previous is not None else 1
        self._to_class -= count
        return count

    def last_seen(self, queue: str) -> float | None:
        """When we last knew what the queue held."""
        return self.previous if self.swept or self.memories[queue].counters else None


@dataclass(slots=True)
class Reading:
    """One queue in the framework's own keys."""

    depth: int = 0
    oldest: Since | None = None
    held_by: Counter[str] = field(default_factory=Counter)
    overdue_since: float | None = None
    suspended: bool = False
    stock_processes: int | None = None  # this and the next: None if workers that are not ours cannot be counted
    running: int | None = None  # as the framework records it, which may include our own
    running_since: float | None = None
    prefetched: int | None = None  # this and the next: as in QueueStatus
    busy_elsewhere: int | None = None
    stock_seen: bool = False  # a worker that is not ours has some of its jobs
    level: int = 0  # jobs that have arrived and are still to be seen in the framework's keys
    arrived: int = 0  # jobs seen for the first time
    classes: Counter[str] = field(default_factory=Counter)  # of some of those
    ended: int | None = None  # since the last sample, if the framework counts them
    sealed: bool | None = None  # whether no job can have come and gone unseen; None if there is no sign either way

    def waits_since(self, since: Since | None) -> None:
        if since and (self.oldest is None or since.at < self.oldest.at):
            self.oldest = since


class Reader(Protocol):
    """Reads one connection at a bounded cost, and changes nothing in the framework's keys."""

    def discover(self, memory: ConnectionMemory, known: set[str], thorough: bool) -> set[str]:
        """Queues that exist at the broker. One call need not find them all."""

    def read(self, look: Look) -> dict[str, Reading]: ...

    def waiting(self, queue: str, offset: int, limit: int) -> list[Stored]:
        """A page of a queue's jobs, in the order in which they would start."""
