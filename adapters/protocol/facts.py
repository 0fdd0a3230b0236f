"""What a framework tells `watchbill doctor` about an application and its workers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from watchbill.adapters.protocol.finding import Finding


@dataclass(frozen=True)
class Job:
    """A job class, with the framework's own settings for it."""

    name: str
    func: Callable[..., Any] | None = None
    queue: str | None = None  # where it is routed, if that is known
    time_limit: float | None = None
    soft_time_limit: float | None = None
    acks_late: bool = False
    retries: int = 0  # that the framework makes by itself
    longest_delay: float = 0  # before one of them
    jitter: bool = False


@dataclass(frozen=True)
class Worker:
    """A running worker that no supervisor started."""

    name: str
    queues: tuple[str, ...]
    installed: bool = False  # it has `watchbill.install` or our worker class, and so obeys the config
    pool: str = "prefork"
    prefetched: int = 0  # how many more jobs it may hold than it can run


@dataclass
class AppFacts:
    jobs: list[Job] = field(default_factory=list)
    complete: bool = False  # whether every job is among them
    workers: list[Worker] = field(default_factory=list)
    routed: list[str] = field(default_factory=list)  # queues that the application sends jobs to
    declared: list[str] = field(default_factory=list)  # queues that it only names
    default_timeout: bool = False  # whether a job that sets no timeout still has one
    stock_pool: str = "prefork"
    visibility_timeout: float | None = None
    consumer_timeout: float | None = None  # after which RabbitMQ takes back a job that is not acknowledged
    findings: list[Finding] = field(default_factory=list)  # what only this framework or broker checks
    longest_countdown: float = 0  # among the jobs that wait now
    other_brokers: int = 0  # that the application may fail over to
