"""One attempt at a Celery task: its timeouts, and our retries on the same counter as Celery's own."""

import contextlib
import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import Any

from celery.backends.base import DisabledBackend
from celery.exceptions import Ignore, Reject, Retry, SoftTimeLimitExceeded

from watchbill.adapters.celery.attempt.results import ResultSerializer
from watchbill.adapters.celery.attempt.stamps import polling
from watchbill.adapters.celery.messages import DISPATCHED_AT, POLLING, RETRIED_BY_HAND, as_shown
from watchbill.adapters.celery.routes import way_back
from watchbill.adapters.workers.results import codec
from watchbill.core.execution.attempt import Attempt, Codec, SupersededError, failure_of
from watchbill.core.execution.job_handle import JobHandle
from watchbill.core.execution.retry import FrameworkRules, decide, tries_of
from watchbill.core.execution.services import Services
from watchbill.core.execution.soft_timeout import Alarm, signal_alarm
from watchbill.core.job import Outcome
from watchbill.core.ledger import Failure
from watchbill.core.policies.verdicts import Duplicate, Ending, ending_of

current_job: ContextVar["TaskRun | None"] = ContextVar("watchbill_celery_job", default=None)


@lru_cache(8)
def _codec(app: Any) -> Codec:
    return codec(ResultSerializer(app))


def _sets_itself(task: Any, setting: str) -> bool:
    classes = (kind for kind in type(task).__mro__ if not kind.__module__.startswith("celery."))
    return setting in vars(task) or any(setting in vars(kind) for kind in classes)


class TaskRun:
    def __init__(self, services: Services, handle: JobHandle, task: Any, headers: Any, args: Any, kwargs: Any) -> None:
        nested = headers.get("headers") or {}  # where protocol 1 has them
        dispatched_at = headers.get(DISPATCHED_AT) or nested.get(DISPATCHED_AT)
        polls = headers.get(POLLING) or nested.get(POLLING)
        self._retried_by_hand = headers.get(RETRIED_BY_HAND) or nested.get(RETRIED_BY_HAND)
        self.task = task
        self.attempt = Attempt(
            *(services, handle, task.run, args, kwargs),
            dispatched_at=dispatched_at if isinstance(dispatched_at, int | float) else None,
            charged=handle.info.retries > 0 and not polls,
            shown=as_shown(args, kwargs, headers.get("argsrepr"), headers.get("kwargsrepr")),
        )
        self.policy = self.attempt.policy
        self.soft_limit: float | None = None
        self.alarm: Alarm = signal_alarm
        self.soft_error: Callable[[], BaseException] = SoftTimeLimitExceeded
        self.entered = self.retried = False
        self.failure: Failure | None = None
        self._retried_after: BaseException | None = None
        self._gave_up = False
        self._clock: contextlib.ExitStack | None = None

    @property
    def rules(self) -> FrameworkRules:
        task = self.task
        has_retry = bool(getattr(task, "autoretry_for", None))
        # Only a policy's tries are weighed against it, and the search costs time.
        is_set = self.policy.tries and (has_retry or _sets_itself(task, "max_retries"))
        max_retries = (
            int(min(float(task.max_retries), sys.maxsize)) if is_set and task.max_retries is not None else None
        )
        # Celery redelivers a late-acked task whose worker is gone, and fails one whose process it sees die.
        # Its own retry comes first, and is sent when the loss is recorded.
        requeues = task.reject_on_worker_lost and not getattr(task, "retry_on_worker_lost", False)
        redelivers: Any = "never" if not task.acks_late else "any_crash" if requeues else "host_lost"
        return FrameworkRules(has_retry, max_retries, redelivers=redelivers, retries_after=("crash",))

    @property
    def tries(self) -> int:
        return tries_of(self.policy, self.rules) or 0

    def call(self, body: Callable[[], Any]) -> Any:
        self.entered = True
        request, verdict = self.task.request, self.attempt.verdict
        if isinstance(verdict, Duplicate) and verdict.same_job and not self._retried_by_hand:
            # This very message has been run before, and that run sent whatever follows it.
            request.chain = request.callbacks = request.chord = None
        continues = bool(request.chain or request.callbacks or request.chord)
        stores = bool(request.errbacks) or not (
            self.task.ignore_result or isinstance(self.task.backend, DisabledBackend)
        )
        try:
            timed, kept = partial(self.timed, body), _codec(self.task.app)
            return self.attempt.run(timed, self._ending, kept, continues=continues, stores=stores)
        except SupersededError:
            raise Ignore from None
        except (Retry, Ignore, Reject):
            raise
        except Exception as error:
            again, delay = decide(self.policy, self.rules, request.retries + 1, self.attempt.end, error)
            if again == "yes" and not self._gave_up:
                self.task.retry(exc=error, countdown=delay, max_retries=self.tries - 1)
            self.failure = failure_of(error, timed_out=self.attempt.timed_out)
            raise

    def retry(self, publish: Callable[..., Any], options: dict[str, Any]) -> Any:
        """Every retry comes through here: `self.retry`, `autoretry_for` and our own."""
        error = self._retried_after = options.get("exc") or sys.exception()
        if error is not None:
            self._apply_policy(error, options)
        if not options.keys() & {"queue", "exchange", "routing_key"}:
            options.update(way_back(self.task.app, self.attempt.handle.queue))
        limit = self.task.max_retries if options.get("max_retries") is None else options["max_retries"]
        if limit is None or self.task.request.retries < limit:  # else Celery refuses, and the task may catch that
            if self._clock:
                self._clock.close()
            # Once the retry is out, a crash must not bring this attempt back beside it.
            if not self.attempt.handle.confirm(last_run=True):
                self.retried = True  # by its new owner; this Ignore must not count as a success
                raise Ignore
        mark, had_override = polling.set(error is None), hasattr(self.task, "override_max_retries")
        try:
            answer = publish(**options)
        except Retry:
            self.retried = True
            raise
        except Exception:
            self._gave_up = True
            raise
        finally:
            polling.reset(mark)
            if not had_override and "max_retries" in options and self.tries - 1 == options["max_retries"]:
                vars(self.task).pop("override_max_retries", None)  # or Celery keeps our limit for later jobs
        self.retried = True
        return answer

    def outcome(self, error: BaseException | None) -> tuple[Outcome, Failure | None]:
        if self.retried or isinstance(error, Retry):
            cause = self._retried_after if isinstance(self._retried_after, BaseException) else None  # or any text
            return "retried", failure_of(cause, timed_out=self.attempt.timed_out) if cause is not None else None
        if error is None or isinstance(error, Ignore):
            return "done", None
        return "failed", self.failure or failure_of(error)

    def _apply_policy(self, error: BaseException, options: dict[str, Any]) -> None:
        self.attempt.timed_out |= ending_of(error) == "cut_off"
        task, rules = self.task, self.rules
        limited = rules.has_retry or options.get("max_retries") is not None or _sets_itself(task, "max_retries")
        paced = options.get("countdown") is not None or options.get("eta") or _sets_itself(task, "default_retry_delay")
        rules = rules._replace(has_retry=limited, delay="chosen" if paced else "default")
        again, delay = decide(self.policy, rules, task.request.retries + 1, self.attempt.end, error)
        if again == "never":
            self._gave_up = True
            raise error
        if tries := tries_of(self.policy, rules):
            options["max_retries"] = tries - 1
        if delay is not None:
            options.update(countdown=delay, eta=None)

    def timed(self, body: Callable[[], Any]) -> Any:
        if not self.soft_limit:
            return body()
        with contextlib.ExitStack() as self._clock:
            self._clock.enter_context(self.alarm(self.soft_limit, self.soft_error))
            return body()

    def _ending(self, result: Any, error: BaseException | None) -> Ending:
        ending = ending_of(error) if error else "success"
        self.attempt.timed_out |= ending == "cut_off"
        if self.attempt.timed_out:
            return "cut_off"
        return "error" if self.retried else ending
