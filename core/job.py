"""What the core knows about a job, whichever framework it belongs to."""

import zlib
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any, Literal, NamedTuple, Self

UNKNOWN_JOB, UNKNOWN_QUEUE = "unknown", "(unknown)"
MAX_ERROR = 300  # characters of it that the history keeps

FailReason = Literal["error", "timeout", "crashed", "budget_spent", "in_doubt"]
HoldReason = Literal[
    "countdown", "backoff", "rate_limit", "fast_lane", "retry_budget", "downstream", "overlap", "idempotency", "turn"
]
# "retried" failed and will run again; "dropped" was revoked, expired or cancelled, or is a duplicate.
Outcome = Literal["done", "retried", "failed", "dropped"]
# "unknown" started on a stock worker, which never said how it ended.
State = Literal["waiting", "held", "running", "done", "failed", "revoked", "unknown"]
SlowCalls = tuple[tuple[str, str, float], ...]  # the host, path and seconds of each
Plain = tuple[Any, ...]  # an object's fields, as built-in values


class CrashRule(NamedTuple):
    limit: int  # the crash at which it goes to the failed list; 0 means that it never runs again
    host_lost_only: bool = False


def clean_name(value: object) -> str:
    """A producer's id or job name, as text that is safe to store: at most 256 characters, no lone surrogates."""
    return str(value)[:256].encode(errors="replace").decode()


def hold_label(reason: str | None, gate: str | None) -> str:
    """As in JobRun. The gates of keys and locks are left out, since their names are made of arguments."""
    return f"{reason}:{gate.partition(':')[2]}" if gate and reason == "downstream" else reason or ""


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


class JobInfo(NamedTuple):
    """What can be read from a message without running or unpickling anything."""

    id: str
    name: str
    enqueued_at: float | None = None  # by the producer's clock
    due: float | None = None
    retries: int = 0
    call: int | None = None  # see `call_of`
    group: str | None = None  # the Celery group or chord, or the RQ group
    group_role: GroupRole | None = None  # None for a plain member, too
    parent: str = ""  # the id of the job that sent it, or of the first that it depends on

    @property
    def waits_since(self) -> float | None:
        return max(self.enqueued_at or 0, self.due or 0) or None


@dataclass(slots=True)
class JobRun:
    """One attempt that has ended, from `end_attempt` or from what a framework says of its stock workers."""

    connection: str
    queue: str
    job: str
    id: str
    outcome: Outcome
    runtime_s: float | None  # None if the job's function did not run, or its process died
    wait_s: float | None  # None if the message carries no time
    attempt: int = 1  # 0 for a person's decision about a failed job, which only the history keeps
    tags: tuple[str, ...] = ()
    silenced: bool = False
    group: str | None = None
    group_role: GroupRole | None = None
    call: int | None = None  # see `call_of`
    duplicate: bool = False  # it was dropped because its work had been done
    second_hand: bool = False  # a checker learnt of it from the framework's events or registries
    in_registry: bool = False  # the sampler counts it too, without knowing its class
    reason: str = ""  # a FailReason, or "unseen" for a job that was dropped because nobody said how it ended
    error: str = ""  # this and the next are masked, and short
    arguments: str = ""
    parent: str = ""
    host: str = ""
    sent_at: float | None = None  # its first attempt, by the producer's clock
    due_at: float | None = None  # from when this attempt could have started
    held_for: str = ""  # the reason of its last hold, and after a colon any downstream's name
    started_at: float | None = None
    ended_ago: float = 0  # seconds before it was recorded

    def plain(self) -> Plain:
        return _VALUES(self)

    @classmethod
    def of(cls, connection: str, queue: str, info: JobInfo, outcome: Outcome, **seen: Any) -> Self:
        return cls(
            *(connection, queue, info.name, info.id, outcome),
            attempt=info.retries + 1,
            group=info.group,
            group_role=info.group_role,
            call=info.call,
            parent=info.parent,
            due_at=info.waits_since,
            **seen,
        )


_VALUES = attrgetter(*(field.name for field in fields(JobRun)))
