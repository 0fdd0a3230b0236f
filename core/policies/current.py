"""The attempt that this thread or task is running."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Protocol

from redis import RedisError

from watchbill.core.policies.verdicts import Call, Ending, Verdict
from watchbill.core.process.context_value import ContextValue


class Guarding(Protocol):
    """What code inside a job needs of the guards, which tests keep in memory."""

    def admit(self, call: Call) -> Verdict: ...
    def settle(self, call: Call, ending: Ending, result: bytes | None = None) -> str | None: ...
    def keep_alive(self, owner: str, seconds: float) -> None: ...
    def spend(self, call: Call) -> bool: ...
    def decide(self, key: str, happened: bool) -> object: ...


@dataclass(slots=True)
class Running:
    guards: Guarding
    call: Call
    key: str | None
    outer: "Running | None"
    entered: set[object] = field(default_factory=set)  # the job's own decorators that it is inside

    def stack(self) -> Iterator["Running"]:
        """This, then the steps and the job around it."""
        yield self
        if self.outer:
            yield from self.outer.stack()


_running: ContextVar[Running | None] = ContextVar("watchbill_running", default=None)


def running(guards: Guarding, call: Call, key: str | None) -> AbstractContextManager[None]:
    """Wrap every job in this, whether or not it has a policy."""
    return ContextValue(_running, Running(guards, call, key, _running.get()))


def current() -> Running | None:
    return _running.get()


def current_job() -> Running | None:
    """The job itself, also from inside one of its steps."""
    inner = current()
    return inner and list(inner.stack())[-1]


def current_key() -> str | None:
    """The idempotency key of the running job, or of the step that it is in. None if there is none."""
    inner = current()
    return next((each.key for each in inner.stack() if each.key), None) if inner else None


def may_retry() -> bool:
    """Ask the retry budget for one retry inside a job. True if it is paid for, or if no budget applies."""
    job = current_job()
    try:
        return job is None or job.guards.spend(job.call)
    except RedisError:
        return False
