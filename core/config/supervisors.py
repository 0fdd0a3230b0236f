"""The [supervisors.NAME] table."""

from typing import Literal, Self

from pydantic import Field, model_validator

from watchbill.core.config.jobs import RetrySettings
from watchbill.core.config.values import Count, Duration, Name, PositiveCount, PositiveDuration

MAX_PROCESSES = 1000


class SupervisorSettings(RetrySettings):
    connection: Name | None = None
    queues: tuple[Name, ...] = Field(min_length=1, max_length=1000)
    balance: Literal["auto", "simple", False] = "auto"
    strategy: Literal["wait", "time", "size"] = "wait"
    wait_target: PositiveDuration = 5
    min_processes: Count = 1
    max_processes: int = Field(default=10, ge=1, le=MAX_PROCESSES)
    fleet_max_processes: PositiveCount | None = None
    balance_max_shift: PositiveCount | None = None
    balance_cooldown: Duration | None = None
    fast_lane: bool = False
    timeout_grace: Duration = 3
    shutdown_grace: Duration | None = None
    max_jobs: PositiveCount | None = None
    max_memory_mb: PositiveCount | None = None
    max_age: PositiveDuration | None = None
    nice: int = Field(default=0, ge=-20, le=19)
    reuse_processes: bool = False
    pool: Literal["prefork", "threads", "gevent"] = "prefork"
    worker_args: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _floors_fit(self) -> Self:
        floors = self.min_processes * (1 if self.balance is False else len(self.queues))
        if floors > self.max_processes:
            raise ValueError(f"min_processes adds up to {floors}, which is above max_processes = {self.max_processes}")
        return self
