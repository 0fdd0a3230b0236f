"""The hooks that put an RQ worker's jobs under their policies. Arguments pass through: they differ in RQ 2 and 3."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from watchbill.adapters.rq.job import JobAttempt


class Managed:
    """Goes before a worker class of RQ's."""

    _attempt: JobAttempt | None = None
    _stopped_job_id: str | None

    def perform_attempt(self, attempt: JobAttempt, *args: Any, **kwargs: Any) -> bool:
        """For an attempt that has been admitted. The arguments are those of `perform_job`."""
        job = attempt.job
        self._attempt, job.perform = attempt, partial(attempt.perform, job.perform)
        try:
            succeeded = bool(self.stock("perform_job")(*args, **kwargs))
        finally:
            self._attempt = None
            del job.perform
        attempt.close()
        return succeeded

    def stock(self, method: str) -> Any:
        return getattr(super(), method)

    def save(self, write: Callable[[], None], *, swallows_errors: bool = False) -> None:
        """Run one of RQ's writes of how a job ended."""
        write()

    def handle_job_success(self, *args: Any, **kwargs: Any) -> None:
        self.save(partial(self.stock("handle_job_success"), *args, **kwargs))

    def handle_job_retry(self, job: Any, queue: Any, retry: Any, *args: Any, **kwargs: Any) -> None:
        if self._attempt:
            self._attempt.returned(retry)
        self.save(partial(self.stock("handle_job_retry"), job, queue, retry, *args, **kwargs), swallows_errors=True)

    def handle_job_failure(self, job: Any, *args: Any, **kwargs: Any) -> None:
        attempt, stock = self._attempt, partial(self.stock("handle_job_failure"), job, *args, **kwargs)
        if attempt is None:
            stock()
            return
        if error := sys.exception():
            attempt.failed(error)
        attempt.before_failure_is_saved(stopped=self._stopped_job_id == job.id)

        def write() -> None:
            stock()
            attempt.after_failure_is_saved()

        self.save(write, swallows_errors=True)

    def cleanup_execution(self, job: Any, pipeline: Any, *args: Any, **kwargs: Any) -> None:
        if self._attempt:
            self._attempt.save_fields(pipeline)
        self.stock("cleanup_execution")(job, pipeline, *args, **kwargs)
