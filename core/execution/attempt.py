"""One run of one job under its policy, the same on every framework and every kind of worker."""

import contextlib
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from watchbill.core.execution.attempt_end import Observed, end_attempt
from watchbill.core.execution.job_handle import JobHandle, OwnWorkerJob
from watchbill.core.execution.retry import End
from watchbill.core.execution.services import Services
from watchbill.core.job import Outcome
from watchbill.core.ledger import Failure, Terms
from watchbill.core.policies.current import running
from watchbill.core.policies.verdicts import (
    DUPLICATE_IN_DOUBT,
    Call,
    Duplicate,
    Ending,
    Refused,
    RefusedError,
    Run,
    Verdict,
    Wait,
)

MAX_SLOW_CALLS = 100


class Codec(NamedTuple):
    """How a result is stored for the job's duplicates."""

    dumps: Callable[[Any], bytes | None]
    loads: Callable[[bytes | None], Any]


class SupersededError(Exception):
    """Another host has recovered the job, so nothing more of this run may be recorded."""


def failure_of(error: BaseException, *, timed_out: bool = False) -> Failure:
    if isinstance(error, RefusedError):
        return error.failure
    lines = traceback.format_exception(error)
    # Not the last line of the traceback, which may be a note. This also copes with a __str__ that raises.
    message = str(traceback.TracebackException(type(error), error, None)).strip()
    kind = type(error)
    return Failure("timeout" if timed_out else "error", kind.__name__, message, "".join(lines), module=kind.__module__)


class Attempt:
    """An adapter calls `admit`, then `run` around the job's function, and `close` once the framework is done."""

    def __init__(
        self,
        services: Services,
        handle: JobHandle,
        func: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        *,
        dispatched_at: float | None,
        charged: bool,
        shown: Mapping[str, Any],
    ) -> None:
        """`shown` is the call as its sender lets it be seen, in the shape of `MessageFormat.payload`."""
        self.services, self.handle = services, handle
        info = handle.info
        self.policy = policy = services.policies.resolve(info.name, func)
        if policy.fair_by or handle.held_for.startswith(("turn", "downstream")):
            services.sorting_needed.set()
        self.tags = policy.tags_for(func, args, kwargs, dispatched_at) if policy.tags else ()
        self._arguments = services.arguments(info.name, shown, func)  # before the job can change them
        self._call = Call(
            *(handle.token, handle.owner, info.id, info.name, policy, func, args, kwargs),
            *(dispatched_at, info.retries, charged, handle.since, handle.gate, services.waiting_at),
            receipt=handle.receipt(policy, self.tags) if isinstance(handle, OwnWorkerJob) else None,
            lease=services.lease,
        )
        self.verdict: Verdict | None = None
        self.timed_out = False
        self.doubt: str | None = None
        self._unsettled = self._began = False
        self._ending: tuple[Ending, bytes | None] | None = None
        self._runtime: float | None = None
        self._slow_calls: list[tuple[str, str, float]] = []

    @property
    def end(self) -> End:
        """How it ended, if it raised."""
        return "in_doubt" if self.doubt else "timeout" if self.timed_out else "error"

    def waive_guards(self) -> None:
        """For a job that cannot be loaded, and so will fail without doing anything."""
        self.verdict = Run()

    def admit(self) -> bool:
        """False if the job had to be held. Without Redis it waits here: it never runs unguarded."""
        if self.verdict is None:
            needed = self.policy.guarded or self.services.project.config.retry_budget is not None
            self._unsettled = True  # already, since a timeout may strike between the script and its reply
            self.verdict = (
                self.handle.until_answered(lambda: self.services.guards.admit(self._call)) if needed else Run()
            )
            self._unsettled = isinstance(self.verdict, Run)
            if isinstance(wait := self.verdict, Wait):
                info = self.handle.info
                self.handle.hold(Terms(info.id, info.name, wait.reason, wait.since, gate=wait.gate, value=wait.value))
                if wait.reason in ("downstream", "overlap"):
                    self.services.sorting_needed.set()
        return not isinstance(self.verdict, Wait)

    def run(
        self,
        body: Callable[[], Any],
        ending_of: Callable[[Any, BaseException | None], Ending],
        codec: Codec,
        *,
        continues: bool = False,
        stores: bool = False,
    ) -> Any:
        """Call the job. `continues`: the framework sends more jobs after it. `stores`: it saves the result."""
        if isinstance(self.verdict, Refused):
            failure = self.verdict.failure
            failure = failure._replace(error=DUPLICATE_IN_DOUBT) if failure.reason == "in_doubt" else failure
            raise RefusedError(failure.error, failure)
        if isinstance(self.verdict, Duplicate):
            self._confirm(continues, stores)
            return codec.loads(self.verdict.result)
        assert isinstance(self.verdict, Run)
        watching = self.services.watching(self._slow_call) if self.services.watching else contextlib.nullcontext()
        began, self._began = time.monotonic(), True
        try:
            with running(self.services.guards, self._call, self.verdict.key), watching:
                result = body()
        except BaseException as error:
            self._runtime = time.monotonic() - began
            self._settle(ending_of(None, error) if isinstance(error, Exception) else "cut_off")
            self._confirm(False, stores)
            raise
        self._runtime = time.monotonic() - began
        try:
            # In this order, a crash in between can never send the next step of a chain twice.
            self._confirm(continues, stores)
        finally:
            ending = ending_of(result, None)
            self._settle(ending, codec.dumps(result) if self.verdict.key and ending == "success" else None)
        return result

    def close(
        self, outcome: Outcome, failure: Failure | None = None, *, requeue: Callable[[], None] | None = None
    ) -> None:
        # If it was admitted and never ran, or a timeout struck just as it ended.
        self._settle("cut_off" if self._began else "error")
        if outcome == "done" and self.doubt:  # it hid its timeout from the framework, as with Celery's Ignore
            outcome, failure = "failed", Refused.in_doubt(self.doubt).failure
        if duplicate := outcome == "done" and isinstance(self.verdict, Duplicate):
            outcome = "dropped"
        failure = failure and self._without_secrets(failure)
        if requeue:
            requeue()
        elif failure and outcome == "failed":
            failure = failure._replace(reason="in_doubt", key=self.doubt) if self.doubt else failure
        handle = self.handle
        wait = None if handle.since is None else max(0, handle.at - handle.since)
        observed = Observed(
            *(self._runtime, wait, self.policy.silenced, tuple(self._slow_calls), duplicate, self._arguments),
            *(self._call.dispatched_at, handle.held_for),
        )
        end_attempt(self.services, handle, outcome, failure, self.tags, observed)

    def _without_secrets(self, failure: Failure) -> Failure:
        """An error can quote a secret argument."""
        call, hide = self._call, self.policy.masker.without_arguments
        try:
            error, trace = (
                hide(text, call.func, call.args, call.kwargs) for text in (failure.error, failure.traceback)
            )
        except Exception:  # an argument's own code has raised
            return failure._replace(error="", traceback="")
        return failure._replace(error=error, traceback=trace)

    def _confirm(self, continues: bool, stores: bool) -> None:
        if not self.handle.confirm(last_run=continues, ask=stores):
            raise SupersededError

    def _settle(self, ending: Ending, kept: bytes | None = None) -> None:
        """The first ending stands. If a timeout interrupts its recording, the next call finishes that."""
        if not self._unsettled:
            return
        first = self._ending = self._ending or (ending, kept)
        # Any job that is cut off may have been inside a `once` step.
        if self.policy.guarded or self._call.charged or first[0] == "cut_off":
            self.doubt = self.handle.until_answered(lambda: self.services.guards.settle(self._call, *first))
        self._unsettled = False

    def _slow_call(self, host: str, path: str, seconds: float) -> None:
        if len(self._slow_calls) < MAX_SLOW_CALLS:
            self._slow_calls.append((host, path, seconds))
