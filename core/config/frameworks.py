"""What the config allows for each framework. adapters/registry.py finds the code that goes with each name."""

from typing import Literal, NamedTuple

# What an application would say, for a Celery connection that has only a URL.
CELERY_LAYOUT = ("sep", "priority_steps", "unacked_key", "unacked_index_key")


class Framework(NamedTuple):
    title: str
    own_keys: tuple[str, ...]  # of a connection's table
    # We use its internals, so `run` refuses other releases: the oldest, the first that is too new, and that in words.
    releases: tuple[tuple[int, int], tuple[int, int], str]
    schedule_key: str  # the one of `own_keys` that names its periodic jobs
    processes_only: bool = False  # it has no pool of threads or greenlets
    # Its worker's flags that would undo what the supervisor decides, and the key that says the same.
    reserved_flags: tuple[tuple[tuple[str, ...], str], ...] = ()
    prefix_variable: str | None = None  # the environment variable from which it reads its key prefix on import
    prefix_punctuation: str | None = None  # what it allows in that prefix beside letters and digits, if not everything


Adapter = Literal["celery", "rq"]  # also the names of their Python packages
FRAMEWORKS = {
    "celery": Framework(
        "Celery",
        ("app", "timezone", "acks_late", "events", "management_url", "beat_scheduler", *CELERY_LAYOUT),
        ((5, 4), (5, 8), "5.4 to 5.7"),
        "app",
        reserved_flags=(
            (("-P", "--pool"), "pool"),
            (("-Q", "--queues", "-X", "--exclude-queues"), "queues"),
            (("-c", "--concurrency", "--autoscale"), "min_processes and max_processes"),
        ),
    ),
    "rq": Framework(
        "RQ",
        ("serializer", "job_class", "queue_class", "worker_class", "exception_handlers", "cron"),
        ((2, 0), (4, 0), "2 and 3"),
        "cron",
        processes_only=True,
        prefix_variable="RQ_KEY_PREFIX",
        prefix_punctuation="_.:/-{}",
    ),
}
