"""The state of the whole system at one moment, as `status`, the checker and the dashboard see it."""

from pydantic import BaseModel

from watchbill.core.figures import seconds
from watchbill.core.fleet.roster import SupervisorState


class QueueStatus(BaseModel):
    """What is unknown is None, never 0."""

    connection: str
    queue: str
    error: str | None = None  # why this queue cannot be read, naming the key; its figures are then unknown
    depth: int | None = None  # jobs that are due and wait for a process
    wait_s: float | None = None  # age of the oldest job that is due and has not started, held ones included
    wait_exact: bool = True  # False where messages carry no time, so that wait_s is a lower bound
    threshold_s: float = 0
    running: int | None = None
    longest_running_s: float | None = None
    held: int | None = None  # jobs that are not due yet, or wait for a limit, a lock or the budget
    held_by: dict[str, int] = {}
    backlog_of: dict[str, int] = {}  # the values of `fair_by` or `per` that most of its jobs wait with, and how many
    overdue_s: float | None = None  # how long the oldest held or scheduled job has been due without release
    processes: int | None = None
    prefetched: int | None = None  # jobs that stock Celery workers have taken and not acknowledged, if any is alive
    consumers: int | None = None  # as RabbitMQ counts them: one for each stock worker, whatever its size
    busy_elsewhere: int | None = None  # stock workers of this queue that are in a job of another
    # Workers that no supervisor runs take its jobs, and so ignore a pause. None: it is paused, and some may.
    other_workers: bool | None = False
    paused: bool = False
    arrivals: float | None = None  # this and the next four: jobs in the last minute
    throughput: float | None = None  # attempts that ended, however they did
    completed: float | None = None  # those that succeeded
    failures: float | None = None
    retries: float | None = None
    runtime_ms: float | None = None
    runtime_p50_ms: float | None = None
    runtime_p95_ms: float | None = None
    runtime_p99_ms: float | None = None
    utilisation: float | None = None
    job_cost_ms: float | None = None  # how long a job has lately kept a process, with what the framework adds
    missing: int = 0  # a counter of the jobs whose record was evicted, expired or deleted before their turn


def wait_in_words(queue: QueueStatus) -> str:
    return ("" if queue.wait_exact else "at least ") + seconds(queue.wait_s or 0)


def backlog_in_words(queue: QueueStatus) -> str:
    """Whose backlog it is, if the queue goes by turns."""
    shares = ", ".join(f"{jobs:,} of {value}" for value, jobs in queue.backlog_of.items())
    return f"Most jobs waiting: {shares}." if shares else ""


class Status(BaseModel):
    at: float
    environment: str | None = None
    queues: list[QueueStatus] = []
    supervisors: list[SupervisorState] = []
    unreachable: dict[str, str] = {}  # connection name, or "store", to the error
    brokers_down: list[str] = []  # of those, the connections whose broker is not Redis and is what fails
    alarms: dict[str, str] = {}  # connection name, to why its broker takes no new jobs
    warnings: list[str] = []  # what makes this status less than complete
