"""What the guards are asked, and what they answer."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

from watchbill.core.errors import WatchbillError
from watchbill.core.job import HoldReason
from watchbill.core.ledger.failed import Failure
from watchbill.core.masking.arguments import Job
from watchbill.core.policies.policy import Policy

# "cut_off": the job was stopped at a point that it did not choose, as by a timeout.
Ending = Literal["success", "error", "cut_off"]


# By name, since the core imports no framework.
_TIMEOUTS = {"SoftTimeLimitExceeded", "TimeLimitExceeded", "BaseTimeoutException"}
_DELIBERATE = {("celery.exceptions", "Ignore")}


def _causes(error: BaseException) -> Iterator[BaseException]:
    """The error and all that led to it, also inside the group that a TaskGroup raises."""
    left, seen = [error], {id(error)}
    while left:
        yield (each := left.pop())
        members = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        for cause in (each.__context__, each.__cause__, *members):
            if cause is not None and id(cause) not in seen:
                seen.add(id(cause))
                left.append(cause)


def ending_of(error: BaseException) -> Ending:
    """A timeout or an interrupt cuts a job off, also when the job has turned it into a retry or another error."""
    if any(kind.__name__ in _TIMEOUTS for cause in _causes(error) for kind in type(cause).__mro__):
        return "cut_off"
    if any((kind.__module__, kind.__name__) in _DELIBERATE for kind in type(error).__mro__):
        return "success"  # the task ended as it meant to, perhaps by replacing itself
    return "error" if isinstance(error, Exception) else "cut_off"


def _nobody(gate: str) -> int:
    return 0


class Receipt(NamedTuple):
    """Kept with a key, for a job that nothing else would put in the failed list if its worker died."""

    place: str  # which workers can put it there
    data: bytes


@dataclass(slots=True)  # not frozen, with which each job would take five times as long to make one
class Call:
    """One attempt that is about to start."""

    token: str  # never shared with another attempt, even of the same job
    owner: str  # whoever calls keep_alive for it
    id: str
    name: str
    policy: Policy
    func: Job
    args: Sequence[Any] = field(repr=False)
    kwargs: Mapping[str, Any] = field(repr=False)
    dispatched_at: float | None = None  # the job's first dispatch, in seconds since the epoch
    retries: int = 0
    charged: bool = False  # a retry that follows an exception
    since: float | None = None  # when this attempt began to wait
    woken_from: str | None = None  # the gate that it was let through
    waiting_at: Callable[[str], int] = _nobody
    parent: str | None = None  # for a step inside a job, the token of that job's attempt
    receipt: Receipt | None = field(default=None, repr=False)
    lease: float = 10  # how long its owner may be silent, until that has said so itself


@dataclass(frozen=True, slots=True)
class Run:
    key: str | None = None


@dataclass(frozen=True, slots=True)
class Wait:
    reason: HoldReason
    gate: str
    since: float | None = None  # its place among those that wait, which it keeps if it has to wait again
    value: str | None = None  # by which it takes turns with them


@dataclass(frozen=True, slots=True)
class Duplicate:
    result: bytes | None
    same_job: bool


@dataclass(frozen=True, slots=True)
class Refused:
    failure: Failure

    @classmethod
    def in_doubt(cls, key: str) -> Self:
        return cls(Failure("in_doubt", "InDoubt", _KEY_IN_DOUBT, key=key))

    @classmethod
    def because(cls, exception: str, message: str) -> Self:
        return cls(Failure("error", exception, message))


Verdict = Run | Wait | Duplicate | Refused


class RefusedError(WatchbillError):
    """A guard will not let a job, or a step in it, run. Another attempt would be refused too."""

    def __init__(self, message: str, failure: Failure | None = None) -> None:
        super().__init__(message)
        self.failure = failure or Failure("error", type(self).__name__, message)


# Stored with the failed job, which is later known for a duplicate by these words. A job that met the key in one of its
# steps is not one: it has other work to do.
DUPLICATE_IN_DOUBT = (
    "It did not run: an earlier job with its idempotency key was cut off, so the work may or may not have been done. "
    "Deciding about that job settles this one too. If that job is not in the failed list, decide about this one, "
    "or call watchbill.decide(key, happened=...)."
)
_KEY_IN_DOUBT = (
    "A job with this idempotency key was cut off, so its work may or may not have been done. Find out, then run "
    "`watchbill failed forget` if it was, or `watchbill failed retry` if it was not. "
    "For a job that is not in the failed list, call watchbill.decide(key, happened=...)."
)
MISMATCH = Refused.because("KeyMismatch", "The idempotency key has been used with other arguments.")
