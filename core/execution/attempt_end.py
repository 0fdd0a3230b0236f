"""The end of an attempt, however it came about: one event, for the failed list and the metrics."""

from typing import NamedTuple, Protocol

from watchbill.core.execution.services import Services
from watchbill.core.job import JobInfo, JobRun, Outcome, SlowCalls
from watchbill.core.ledger import Failure


class EndingJob(Protocol):
    queue: str
    info: JobInfo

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


def end_attempt(
    services: Services,
    job: EndingJob,
    outcome: Outcome,
    failure: Failure | None = None,
    tags: tuple[str, ...] = (),
    observed: Observed | None = None,
) -> None:
    if failure and outcome == "failed":
        job.fail(failure, tags)
    else:
        job.finish()
    info = job.info
    seen = observed or Observed(None, None, services.policies.resolve(info.name, None).silenced)
    run = JobRun(
        *(services.connection, job.queue, info.name, info.id, outcome, seen.runtime_s, seen.wait_s),
        *(info.retries + 1, tags, seen.silenced, info.group, info.group_role),
        call=info.call,
        duplicate=seen.duplicate,
    )
    job.record(run, seen.slow_calls)
