"""What is known about one connection. The checks only read it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from watchbill.adapters.protocol.facts import AppFacts, Job
from watchbill.core.config import Config
from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.ledger import FailedJob
from watchbill.core.metrics.point import Point
from watchbill.core.policies.policy import Policies, Policy
from watchbill.core.status import QueueStatus


class Placed(NamedTuple):
    """A job under one supervisor that may run it, or under none."""

    job: Job
    supervisor: str | None
    settings: SupervisorSettings | None
    policy: Policy

    @property
    def limit(self) -> float | None:
        """The longest that it may run."""
        own = self.job.time_limit or self.job.soft_time_limit
        return self.policy.timeout if "timeout" in self.policy.own else own or self.policy.timeout


@dataclass
class Facts:
    config: Config
    connection: str
    framework: AppFacts
    queues: dict[str, QueueStatus]
    runs: dict[str, dict[str, Point]]  # by queue and job class, over the last hour
    failed: list[FailedJob]  # the latest
    hosts: dict[str, int]  # that run each supervisor now
    stamps_ahead: float  # how far in the future the newest waiting job says that it was sent

    @property
    def supervisors(self) -> dict[str, SupervisorSettings]:
        return self.config.supervisors_on(self.connection)

    @cached_property
    def placed(self) -> list[Placed]:
        """A job whose queue cannot be told may run under any supervisor."""
        supervisors = self.supervisors
        policies = {name: Policies(self.config, settings) for name, settings in supervisors.items()}
        bare, stock = Policies(self.config), {queue for worker in self.framework.workers for queue in worker.queues}
        found = []
        for job in self.framework.jobs:
            queues = {queue for queue, runs in self.runs.items() if job.name in runs} or {job.queue} - {None}
            names = [name for name, settings in supervisors.items() if not queues or queues & {*settings.queues}]
            for name in names:
                found.append(Placed(job, name, supervisors[name], policies[name].resolve(job.name, job.func)))
            if not names or (queues & stock if queues else stock):
                found.append(Placed(job, None, None, bare.resolve(job.name, job.func)))
        return found

    def runtime(self, job: str) -> float:
        """The 99th percentile in seconds, or 0 if it has not run of late."""
        return max((runs[job].runtime_p99_ms or 0 for runs in self.runs.values() if job in runs), default=0) / 1000
