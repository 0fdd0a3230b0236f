"""What the master, a pool, its workers and its sidecar say to each other.

Some messages are plain words. ready: a worker has booted, or a pool has a worker that has. beat: the pool's loop turns.
drain: take no more jobs. interrupt: stop the running ones too. quit: the framework's own shutdown command.
roster: the sidecar asks for a Roster. leaving: a worker or a pool has only the application's shutdown hooks left.
"""

from typing import Any, NamedTuple

from watchbill.core.config import Config
from watchbill.core.connection import Connection
from watchbill.core.job import JobRun, Plain, SlowCalls
from watchbill.core.ledger import Claim

STALE = 15  # seconds without a beat from some pool, after which a run is not alive


class Assignment(NamedTuple):
    """Master to pool. With no supervisor, the process only reports the connection's broker."""

    config: Config
    connection: str
    supervisor: str | None
    master: str
    json_logs: bool


class Loaded(NamedTuple):
    """Pool to master: the application imports."""

    resolved: Connection


class Go(NamedTuple):
    connections: dict[str, Connection]


class Leased(NamedTuple):
    """Pool to master: the lease to keep if the pool is killed."""

    id: str


class Scale(NamedTuple):
    processes: int | None


class Trouble(NamedTuple):
    """A pool or a worker cannot boot."""

    message: str


class Stuck(NamedTuple):
    """Pool to master: why it cannot run jobs though its loop turns, or None now that it can."""

    reason: str | None


class Ended(NamedTuple):
    """Worker to pool: the ledger has the outcome of this claim."""

    token: str
    run: JobRun | None
    slow_calls: SlowCalls = ()
    next: Claim | None = None  # the worker has claimed this one by itself, and goes on with it

    def __reduce__(self) -> tuple[Any, ...]:
        """As plain values. There is one for each job, and pickle imports every class that it meets, at both ends."""
        token, run, slow_calls, claim = self
        return _ended, (token, run and run.plain(), slow_calls, claim and claim.plain())


def _ended(token: str, run: Plain | None, slow_calls: SlowCalls, claim: Plain | None) -> Ended:
    return Ended(token, JobRun(*run) if run else None, slow_calls, Claim.from_plain(claim) if claim else None)


class Lost(NamedTuple):
    """Worker to pool: a job's thread ended with its claim still open."""

    token: str
    exception: str


class Note(NamedTuple):
    """A setting that the sidecar received from the framework's remote control, for the pool and its workers."""

    content: object


class Stop(NamedTuple):
    """Sidecar to pool, and pool to a threaded worker: a user has asked for a running job to be stopped."""

    token: str
    signal: int


class Roster(NamedTuple):
    workers: list[int]
    jobs: list[tuple[Claim, int]]  # with the pid of its worker
    totals: dict[str, int]  # jobs started, by name
