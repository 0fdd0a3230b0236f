"""Jobs that wait for transactions. A rollback needs no action: what is never told of a commit is never sent."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context

from watchbill.core.errors import WatchbillError

log = logging.getLogger("watchbill")

NAMED_IN_MESSAGE = 10

Join = Callable[["Pending"], None]  # makes a dispatch wait for one transaction

sending: ContextVar[bool] = ContextVar("watchbill_sending", default=False)
_failures: ContextVar[list[tuple["Pending", Exception]] | None] = ContextVar("watchbill_unsent", default=None)


class DispatchError(WatchbillError):
    """The transaction committed, but the jobs in `job_ids` could not be sent. The others were."""

    def __init__(self, message: str, job_ids: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.job_ids = list(job_ids)


class Pending:
    """One dispatch. It is sent when the last of its transactions commits."""

    def __init__(self, jobs: dict[str, str], send: Callable[[], object], transactions: Sequence[Join]) -> None:
        self.jobs = jobs  # id to name
        self._send = send
        self._awaited = len(transactions)
        # Publish hooks read the request id or the trace from context variables.
        self._context = copy_context()
        self._context.run(sending.set, True)
        for join in transactions:
            join(self)

    def __del__(self) -> None:
        if self._awaited:  # for whoever wonders where a job went
            for job_id, name in self.jobs.items():
                log.info("Job %s[%s] was dropped: its transaction did not commit", name, job_id)

    def committed(self) -> None:
        self._awaited -= 1
        if self._awaited:
            return
        with reporting_failures() as failures:
            try:
                self._context.run(self._send)
            except Exception as error:
                for job_id, name in self.jobs.items():
                    log.error("Committed, but job %s[%s] was not sent: %s", name, job_id, type(error).__name__)
                failures.append((self, error))


@contextmanager
def reporting_failures() -> Iterator[list[tuple[Pending, Exception]]]:
    """Around a commit: every job gets its try, and then one error names those that failed."""
    failures = _failures.get()
    if failures is not None:
        yield failures
        return
    failures = []
    token = _failures.set(failures)
    try:
        yield failures
    finally:
        _failures.reset(token)
    if failures:
        jobs = {job_id: name for pending, _ in failures for job_id, name in pending.jobs.items()}
        named = ", ".join(f"{name}[{job_id}]" for job_id, name in list(jobs.items())[:NAMED_IN_MESSAGE])
        more = " and more" if len(jobs) > NAMED_IN_MESSAGE else ""
        cause = failures[0][1]
        raise DispatchError(
            f"The transaction committed, but {len(jobs)} of its jobs could not be sent"
            f" ({type(cause).__name__}): {named}{more}",
            list(jobs),
        ) from cause
