"""What a pool needs from a framework. Adapters supply it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.execution.retry import End
from watchbill.core.execution.services import Services
from watchbill.core.job import JobInfo
from watchbill.core.ledger import Failure
from watchbill.core.masking.arguments import Job
from watchbill.core.supervisor.link import Link
from watchbill.core.supervisor.worker.supervised_job import SupervisedJob

# "forking" and "stopping" are sent in the pool, and "serving" in a worker that has booted to take jobs.
# "sorting" is sent in a new sorter.
Event = Literal["forking", "serving", "sorting", "stopping"]
JobCall = tuple[JobInfo, Job, Sequence[Any], Mapping[str, Any]]  # with its function, args and kwargs


class CutOff(NamedTuple):
    """Why a job's process is gone, when the job will not simply be run again."""

    how: Literal["crash", "timeout", "stop"]
    failure: Failure
    limit: float | None = None  # the timeout that it passed
    tags: tuple[str, ...] = ()

    @property
    def end(self) -> End:
        if self.failure.key:
            return "in_doubt"
        return "host_lost" if self.how == "crash" and self.failure.exception != "WorkerLost" else self.how


class Runner(Protocol):
    """Built in the pool's process, with the application imported, and inherited by what the pool forks."""

    settings: SupervisorSettings  # the supervisor's, completed by what the application itself sets
    fork_per_job: bool
    can_start_ahead: bool  # every job that `run` gets reaches `handle.start`, or is ended with the reason
    max_jobs: int | None  # the framework's own recycling settings, which the supervisor's override
    max_memory_mb: float | None
    declarations: Mapping[str, Any]  # by queue: what a broker outside Redis needs to make it, known after `prepare`

    def prepare(self, services: Services) -> None:
        """In the pool, before the first fork, and again if it raises a RedisError.

        Raises a WatchbillError if the jobs cannot be run as configured.
        """

    def rate_limit(self, job: str) -> float | None:
        """In the pool: the framework's own limit on starts a second, for one job name."""

    def apply(self, note: object) -> None:
        """In the pool and in each worker: take a setting that `serve_remote_control` passed on."""

    def boot(self, index: int, name: str) -> None:
        """In a new worker."""

    def notify(self, event: Event) -> None:
        """Call the application's hooks for this moment. "stopping" returns at once."""

    def around_fork(self, handle: SupervisedJob, fork: Callable[[], None]) -> bool:
        """In a worker, if `fork_per_job`: call `fork`, whose child calls `run`. False if it ended the claim itself."""

    def run(self, handle: SupervisedJob) -> None:
        """In a worker: run a job, and end its claim through the handle."""

    def read_call(self, queue: str, item: bytes, data: dict[bytes, bytes]) -> JobCall:
        """In the sorter: decode a waiting job as a worker would, and call no hook. Raises if it cannot."""

    def record_loss(self, handle: SupervisedJob, cut_off: CutOff) -> None:
        """In a worker forked for the purpose: do what the framework does for a lost job, and end its claim."""

    def shutdown(self) -> None:
        """In a worker that is about to exit."""

    def close(self) -> None:
        """In the pool, once its workers and its sidecar have gone."""

    def serve_remote_control(self, link: Link) -> None:
        """In the sidecar: answer the framework's own tools until SIGTERM."""
