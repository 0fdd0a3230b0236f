"""What the core knows about a job, whichever framework it belongs to."""

import zlib
from dataclasses import dataclass
from typing import Literal, NamedTuple

UNKNOWN_JOB = "unknown"

FailReason = Literal["error", "timeout", "crashed", "budget_spent", "in_doubt"]
HoldReason = Literal[
    "countdown", "backoff", "rate_limit", "fast_lane", "retry_budget", "downstream", "overlap", "idempotency"
]
# "retried" failed and will run again; "dropped" was revoked, expired or cancelled, or is a duplicate.
Outcome = Literal["done", "retried", "failed", "dropped"]
SlowCalls = tuple[tuple[str, str, float], ...]  # the host, path and seconds of each


class CrashRule(NamedTuple):
    limit: int  # the crash at which it goes to the failed list; 0 means that it never runs again
    host_lost_only: bool = False


def clean_name(value: object) -> str:
    """A producer's id or job name, as text that is safe to store: at most 256 characters, no lone surrogates."""
    return str(value)[:256].encode(errors="replace").decode()


def call_of(*texts: object) -> int | None:
    """A checksum of a job's arguments as its framework spells them, which tells two entries of a schedule apart.

    Brackets and quotes do not count, since a tuple that has been stored comes back as a list.
    """
    if None in texts:
        return None
    return zlib.crc32(" ".join(map(str, texts))[:4096].encode(errors="replace").translate(None, b"()[],'\""))


class GroupRole(NamedTuple):
    """A job's part in its group."""

    position: int | None = None  # from 0
    is_callback: bool = False  # it runs after a chord's members, and is not one of them
    callback: str | None = None  # the name of the job that follows its chord
    leads_to: str | None = None  # the id of the member, if this is an earlier step of that member's chain


_PLAIN_MEMBER = GroupRole()


class JobInfo(NamedTuple):
    """What can be read from a message without running or unpickling anything."""

    id: str
    name: str
    enqueued_at: float | None = None  # by the producer's clock
    due: float | None = None
    retries: int = 0
    call: int | None = None  # see `call_of`
    group: str | None = None  # the Celery group or chord, or the RQ group
    group_role: GroupRole = _PLAIN_MEMBER

    @property
    def waits_since(self) -> float | None:
        return max(self.enqueued_at or 0, self.due or 0) or None


@dataclass(slots=True)
class JobRun:
    """One attempt that has ended, built by `end_attempt`."""

    connection: str
    queue: str
    job: str
    id: str
    outcome: Outcome
    runtime_s: float | None  # None if the job's function did not run, or its process died
    wait_s: float | None  # None if the message carries no time
    attempt: int = 1
    tags: tuple[str, ...] = ()
    silenced: bool = False
    group: str | None = None
    group_role: GroupRole = _PLAIN_MEMBER
    call: int | None = None  # see `call_of`
    duplicate: bool = False  # it was dropped because its work had been done
    second_hand: bool = False  # a checker learnt of it from the framework's events or registries
