"""The [supervisors.NAME] table."""

from collections import Counter
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from watchbill.core.config.jobs import RetrySettings
from watchbill.core.config.values import Count, Duration, Integer, Name, PositiveCount, PositiveDuration

MAX_PROCESSES = 1000
MAX_QUEUES = 1000


class SupervisorSettings(RetrySettings):
    connection: Name | None = None
    queues: tuple[Name, ...] = Field(min_length=1)
    balance: Literal["auto", "simple", False] = "auto"
    strategy: Literal["wait", "time", "size"] = "wait"
    wait_target: PositiveDuration = 5
    min_processes: Count = 1
    max_processes: Integer = Field(default=10, ge=1, le=MAX_PROCESSES)
    fleet_max_processes: PositiveCount | None = None
    balance_max_shift: PositiveCount | None = None
    balance_cooldown: Duration | None = None
    fast_lane: bool = False
    timeout_grace: Duration = 3
    shutdown_grace: Duration | None = None
    max_jobs: PositiveCount | None = None
    max_memory_mb: PositiveCount | None = None
    max_age: PositiveDuration | None = None
    nice: Integer = Field(default=0, ge=-20, le=19)
    reuse_processes: bool = False
    pool: Literal["prefork", "threads", "gevent"] = "prefork"
    worker_args: tuple[str, ...] = ()

    @field_validator("balance", mode="before")
    @classmethod
    def _false_as_text(cls, value: object) -> object:
        """A variable can only give text."""
        return False if value == "false" else value

    @field_validator("queues")
    @classmethod
    def _each_once(cls, queues: tuple[str, ...]) -> tuple[str, ...]:
        if len(queues) > MAX_QUEUES:
            raise ValueError(f"a supervisor serves at most {MAX_QUEUES:,} queues, not {len(queues):,}. Split it in two")
        [(queue, count)] = Counter(queues).most_common(1)
        if count > 1:
            raise ValueError(f'"{queue}" is listed more than once')
        return queues

    @property
    def floor(self) -> int:
        """The fewest processes that it runs on one host."""
        return self.min_processes * (1 if self.balance is False else len(self.queues))

    @model_validator(mode="after")
    def _floors_fit(self) -> Self:
        count = len(self.queues)
        floor = f"min_processes = {self.min_processes}"
        if self.floor != self.min_processes:
            floor += f" for each of {count} queues makes {self.floor}, which"
        for key, ceiling in [("max_processes", self.max_processes), ("fleet_max_processes", self.fleet_max_processes)]:
            if ceiling is not None and self.floor > ceiling:
                raise ValueError(f"{floor} is above {key} = {ceiling}")
            if ceiling is not None and self.balance == "simple" and count > ceiling:
                raise ValueError(f'balance = "simple" cannot split {key} = {ceiling} among {count} queues')
        return self
