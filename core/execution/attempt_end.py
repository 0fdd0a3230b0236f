"""The end of an attempt, however it came about: one event, for the failed list, the metrics and the history."""

from typing import NamedTuple, Protocol

from watchbill.core.execution.services import Services
from watchbill.core.job import MAX_ERROR, JobInfo, JobRun, Outcome, SlowCalls
from watchbill.core.ledger import Failure
from watchbill.core.ledger.contents import LONGEST


class EndingJob(Protocol):
    queue: str
    info: JobInfo
    at: float  # when a worker took it; 0 if that worker is gone and had not started it
    host: str  # of that worker, if it is known

    def message(self) -> tuple[bytes, dict[bytes, bytes]]:
        """Its list element, and what the framework keeps beside it."""

    def finish(self) -> None: ...
    def fail(self, failure: Failure, tags: tuple[str, ...] = ()) -> None: ...
    def record(self, run: JobRun, slow_calls: SlowCalls = ()) -> None: ...


class Observed(NamedTuple):
    """What only the process that ran the job knows."""

    runtime_s: float | None
    wait_s: float | None
    silenced: bool
    slow_calls: SlowCalls = ()
    duplicate: bool = False
    arguments: str = ""
    sent_at: float | None = None
    held_for: str = ""


def end_attempt(
    services: Services,
    job: EndingJob,
    outcome: Outcome,
    failure: Failure | None = None,
    tags: tuple[str, ...] = (),
    observed: Observed | None = None,
) -> None:
    """`failure` is also given for an attempt that will be retried."""
    if failure and outcome == "failed":
        job.fail(failure, tags)
    else:
        job.finish()
    seen, failure = observed or _from_message(services, job), failure if outcome in ("failed", "retried") else None
    error = services.policies.masker.text(f"{failure.exception}: {failure.error}"[:2000]) if failure else ""
    run = JobRun.of(
        *(services.connection, job.queue, job.info, outcome),
        runtime_s=seen.runtime_s,
        wait_s=seen.wait_s,
        tags=tags,
        silenced=seen.silenced,
        duplicate=seen.duplicate,
        reason=failure.reason if failure else "",
        error=error.removesuffix(": ")[:MAX_ERROR],
        arguments=seen.arguments,
        host=job.host,
        sent_at=seen.sent_at or job.info.enqueued_at,
        held_for=seen.held_for,
        started_at=job.at or None,
    )
    job.record(run, seen.slow_calls)


def _from_message(services: Services, job: EndingJob) -> Observed:
    name, (item, data) = job.info.name, job.message()
    payload = services.ledger.messages.payload(item, data) if len(item) <= LONGEST else {}
    arguments = services.arguments(name, payload, services.functions.get(name))
    return Observed(None, None, services.policies.resolve(name, None).silenced, arguments=arguments)
