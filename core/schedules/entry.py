"""One line of a schedule, and where the adapters get them from."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from watchbill.core.redis.full_redis import Command

MAX_ENTRIES = 10_000  # of one connection
NEVER = math.inf


@dataclass(frozen=True)
class Entry:
    """Times are Unix times."""

    key: str  # the same on every host, and across deploys
    name: str  # for people; it holds no arguments
    job: str
    when: str  # the schedule in words, which change whenever it does
    next_after: Callable[[float], float | None]  # the due time that follows a run; None if there is none, or no telling
    interval: bool = False  # due times count from the last run, and not by the calendar
    call: int | None = None  # see core.job.call_of; with None, any run of the job counts
    call_may_differ: bool = False  # the application's code can change the arguments as it sends the job
    queue: str | None = None
    origin: str = ""  # which of several schedulers has it

    # For watching.
    forgets: bool = False  # its scheduler may start the interval again when it is restarted
    outcome_kept: float = 0  # for how long a stock worker's record of a run can be read
    table: str | None = None  # the [schedules] table that names it
    grace: float | None = None
    guessed: bool = False  # the job may belong to another connection

    # For sending. An entry with no `prepare` is sent by something else.
    prepare: Callable[[], list[Command]] | None = None  # builds the message, and returns the commands that queue it
    wait: Callable[[float, float], float] | None = None  # (last run, now) to the seconds left, if `next_after` may err
    sent: Callable[[float], None] | None = None  # tells the framework's own records
    last_sent: float | None = None  # by those records
    first: float | None = None  # stands for the last run of an entry that has had none, in place of now
    once: bool = False
    marks_ids: bool = False  # see ends.marked_id
    host_zone: str = ""  # if its due times depend on it; hosts that differ must not each send it


@dataclass(frozen=True)
class Listing:
    entries: dict[str, Entry] = field(default_factory=dict)  # by key
    broken: dict[str, str] = field(default_factory=dict)  # by name: why it cannot be read
    # The origins that it covers in full. An entry of any other is not removed, since its scheduler may only be down.
    origins: frozenset[str] = frozenset({""})
    exclusive: bool = False  # it covers every origin


class Source(Protocol):
    """A connection's entries."""

    reread_every: float  # seconds; NEVER if the entries cannot change while this process runs
    outcome_kept: float  # as in Entry, for a job that no entry sends

    def read(self) -> Listing:
        """The same object for as long as nothing has changed. It writes nothing."""

    def take_over(self) -> None:
        """Do what the framework's scheduler does as it starts."""

    def has_job(self, name: str) -> bool | None:
        """None if that cannot be told here."""

    def other_senders(self) -> list[str]:
        """The framework's own schedulers that are seen to run, in words."""


class NoEntries:
    """Without the application. Its entries stay as a process that has it last said."""

    reread_every, outcome_kept = NEVER, 0.0
    _listing = Listing(origins=frozenset())

    def read(self) -> Listing:
        return self._listing

    def take_over(self) -> None:
        """It sends nothing."""

    def has_job(self, name: str) -> None:
        """It cannot tell."""

    def other_senders(self) -> list[str]:
        return []


def every(seconds: float) -> str:
    """An interval in words, exactly."""
    length, unit = next((each for each in [(86400, "d"), (3600, "h"), (60, "min")] if seconds % each[0] == 0), (1, "s"))
    return f"every {seconds / length:.12g} {unit}"
