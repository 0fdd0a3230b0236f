"""The hooks that put an RQ worker's jobs under their policies. Arguments pass through: they differ in RQ 2 and 3."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from watchbill.adapters.rq.attempt.job_attempt import JobAttempt


class Managed:
    """Goes before a worker class of RQ's."""

    _attempt: JobAttempt | None = None
    _stopped_job_id: str | None

    @contextlib.contextmanager
    def attempting(self, attempt: JobAttempt, perform: Callable[[], Any]) -> Iterator[None]:
        """Around `perform_job`, for an attempt that has been admitted. `perform` calls the job's function."""
        self._attempt, attempt.job.perform = attempt, partial(attempt.perform, perform)
        try:
            yield
        finally:
            self._attempt = None
            del attempt.job.perform

    def stock(self, method: str) -> Any:
        return getattr(super(), method)

    def handle_job_retry(self, job: Any, queue: Any, retry: Any, *args: Any, **kwargs: Any) -> None:
        if self._attempt:
            self._attempt.returned(retry)
        self.stock("handle_job_retry")(job, queue, retry, *args, **kwargs)

    def handle_job_failure(self, job: Any, *args: Any, **kwargs: Any) -> None:
        if isinstance(text := kwargs.get("exc_string"), str):  # RQ cannot store a lone surrogate
            kwargs["exc_string"] = text.encode(errors="backslashreplace").decode()
        if attempt := self._attempt:
            if error := sys.exception():
                attempt.failed(error)
            attempt.before_failure_is_saved(stopped=self._stopped_job_id == job.id)
        self.stock("handle_job_failure")(job, *args, **kwargs)
        if attempt:
            attempt.after_failure_is_saved()

    def cleanup_execution(self, job: Any, pipeline: Any, *args: Any, **kwargs: Any) -> None:
        if self._attempt:
            self._attempt.save_fields(pipeline)
        self.stock("cleanup_execution")(job, pipeline, *args, **kwargs)
