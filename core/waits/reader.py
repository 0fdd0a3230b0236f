"""What the sampler asks of an adapter, and what it remembers on the adapter's behalf."""

import pkgutil
from collections import Counter
from dataclasses import dataclass, field
from typing import Protocol

from pydantic import BaseModel, Field
from redis import Redis

from watchbill.core.connection import Connection
from watchbill.core.ledger import Summary
from watchbill.core.redis.scripts import lua
from watchbill.core.waits.marks import LONGEST_WAIT, Since, Track

Stored = tuple[bytes, dict[bytes, bytes]]  # a list's element, and what is kept beside it
CUT_FROM = b"watchbill_cut_from"  # beside a job of which only a part was read: its size in bytes
BUDGET = lua(__package__, "budget")  # the first part of every script that reads jobs


class ConnectionMemory(BaseModel):
    at: float | None = None  # when the last sample began
    cursors: dict[str, int] = Field(default_factory=dict)  # where discovery's SCAN stopped, by the type of key
    swept: bool = False  # the last sample would have found any queue that existed
    jumps: list[tuple[float, float]] = Field(default_factory=list)  # the clock was put forward, from and to
    routes: dict[str, list[str]] = Field(default_factory=dict)  # the queues in which each job class has been seen


class QueueMemory(BaseModel):
    """Kept in the store between samples, so that any process can take the next one."""

    busy_at: float = 0
    oldest: float | None = None  # since when its oldest job had waited
    lists: dict[int, Track] = Field(default_factory=dict)  # by the index in Transport.lists
    taken: dict[str, Since] = Field(default_factory=dict)  # jobs that wait inside a worker
    counters: dict[str, float] = Field(default_factory=dict)


@dataclass(slots=True)
class Allowance:
    """How much may still be read of jobs that have not been seen. The next sample goes on from there."""

    jobs: int
    size: int = 512 << 20

    @classmethod
    def of_sample(cls, thorough: bool) -> "Allowance":
        return cls(150_000) if thorough else cls(10_000, 64 << 20)

    @property
    def spent(self) -> bool:
        return self.jobs <= 0 or self.size <= 0

    def spend(self, jobs: int, size: int) -> None:
        self.jobs -= jobs
        self.size -= size


@dataclass(slots=True)
class Look:
    """One sample of one connection. Readers bring the memories up to date."""

    now: float
    previous: float | None
    thorough: bool  # there may be no next sample, so go further
    summaries: dict[str, Summary]
    memories: dict[str, QueueMemory]
    swept: bool = True  # as in ConnectionMemory
    touched: set[str] = field(default_factory=set)  # queues whose jobs our workers have taken or recorded meanwhile
    warnings: list[str] = field(default_factory=list)  # this and the next are for the reader to fill in
    alarm: str | None = None  # why a broker outside Redis takes no new jobs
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

    now: float
    error: str | None = None  # as in QueueStatus
    unread: str | None = None  # why a job may have waited longer than `oldest` says
    depth: int = 0
    oldest: Since | None = None
    undated: bool = False  # a job waits whose time cannot be true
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
    failed: int = 0  # of those
    emptied: int = 0  # jobs of lists in which nothing is left from the last sample
    cancelled: int = 0  # jobs that were removed from behind others
    fully_counted: bool | None = None  # no job can have come and gone unseen; None if there is no sign either way
    # For a broker outside Redis:
    at_broker: int = 0  # of `depth`, the jobs that are still there
    consumers: int | None = None
    partial: bool = False  # workers may hold older jobs, so the wait is a lower bound even if none is seen
    at_most: float | None = None  # how long the wait may be, if that could be well over what `oldest` says
    doubt: str | None = None  # why
    holds_unseen: bool = False  # countdowns that are not in the ledger cannot be counted

    def waits_since(self, since: Since | None) -> None:
        if since and since.at < self.now - LONGEST_WAIT:
            self.undated = True
        elif since and (self.oldest is None or since.at < self.oldest.at):
            self.oldest = since


class Reader(Protocol):
    """Reads one connection at a bounded cost, and changes nothing in the framework's keys."""

    def discover(self, memory: ConnectionMemory, known: set[str], thorough: bool) -> set[str]:
        """Queues that exist at the broker. One call need not find them all."""

    def read(self, look: Look) -> dict[str, Reading]: ...

    def has_unseen_workers(self) -> bool:
        """Whether workers that are not ours are there, with nothing to say which queues they serve."""

    def waiting(self, queue: str, offset: int, limit: int) -> list[Stored]:
        """A page of a queue's jobs, in the order in which they would start. Large ones are cut: see CUT_FROM."""


def open_reader(connection: Connection, redis: Redis, namespace: str) -> Reader:
    """`namespace` is where our own keys are."""
    reader: Reader = pkgutil.resolve_name(connection.reader)(connection.transport, redis, namespace)
    return reader
