"""The layer of a supervised worker that goes before the application's class: a job is admitted, run and closed."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from redis.client import Pipeline

from watchbill.adapters.rq.attempt.hooks import Managed
from watchbill.adapters.rq.attempt.job_attempt import JobAttempt
from watchbill.adapters.rq.worker.overrides import is_ours_or_rqs
from watchbill.adapters.rq.worker.success_in_one_call import skip_persist
from watchbill.adapters.rq.worker.supervised_base import SupervisedBase
from watchbill.core.process.forking import leave

log = logging.getLogger("watchbill.worker")


class Supervised(Managed):
    admit: Callable[[Any, Any], JobAttempt | None]  # given the job and its queue; None if it must not run

    def perform_job(self: Any, job: Any, queue: Any, *args: Any, **kwargs: Any) -> bool:
        if not (attempt := self.admit(job, queue)):
            return True
        self.recorded = succeeded = False
        self.log.info("Worker %s: %s: %s (%s)", self.name, queue.name, self.handle.info.name, job.id)
        perform = job.perform if "Job.perform" in self.overrides else skip_persist(job)
        with self.attempting(attempt, perform):
            try:
                succeeded = bool(super().perform_job(job, queue, *args, **kwargs))  # type: ignore[misc]
            except Exception:
                if attempt.failure is None or self.recorded:
                    raise
                # RQ's work horse dies of this, and its parent then records the failure.
                log.exception("An exception handler of %s %s raised", self.handle.info.name, job.id)
                self.fail_job(job, queue, attempt.failure.traceback)
        if (
            attempt.outcome == "retried"
            and not self.recorded
            and self.handle.until_answered(partial(self.is_unsaved, job))
        ):
            attempt.outcome = "failed"  # the application's class has not queued the retry, so nothing else would
        attempt.close()
        return succeeded

    def handle_execution_ended(self: Any, job: Any, *args: Any, **kwargs: Any) -> None:
        if self.handle.deadline.read()[0]:
            # Callbacks have time limits of their own.
            limit = max(job.success_callback_timeout, job.failure_callback_timeout)
            self.handle.deadline.set(limit + 30, limit)
        super().handle_execution_ended(job, *args, **kwargs)  # type: ignore[misc]

    def cleanup_execution(self: Any, job: Any, pipeline: Any, *args: Any, **kwargs: Any) -> None:
        """RQ calls this on the pipeline that records how the job ended."""
        if self._attempt and isinstance(pipeline, Pipeline):
            if not getattr(pipeline, "in_one_call", False):  # then the ledger checks the claim as it writes
                self._only_if_ours(pipeline)
            if job.origin != self.handle.queue:
                pipeline.zrem(*self.started_entry(job))
        super().cleanup_execution(job, pipeline, *args, **kwargs)

    def _only_if_ours(self: Any, pipeline: Any) -> None:
        """A host can freeze after any check. Its late write could queue the retry of a job that has since succeeded."""
        queueing = pipeline.explicit_transaction or not pipeline.watching
        pipeline.immediate_execute_command("WATCH", self.handle.taken_key)
        pipeline.explicit_transaction = queueing
        if not self.handle.confirm(ask=True):
            leave(1)  # RQ would take any exception for the job's failure


def supervised_class(worker_class: type) -> type:
    """The application's class between our two layers, so that its calls to `super()` reach the lower one."""
    stock = next(base for base in worker_class.__mro__ if is_ours_or_rqs(base.__module__))
    lower = type(stock.__name__, (SupervisedBase, stock), {})
    own = () if worker_class is stock else (worker_class,)
    return type(worker_class.__name__, (Supervised, *own, lower), {"__module__": worker_class.__module__})
