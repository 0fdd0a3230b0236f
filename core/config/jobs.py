"""The tables that change how jobs run: [jobs], [retry_budget], [downstreams], [outgoing] and [failed]."""

from typing import Literal

from pydantic import Field

from watchbill.core.config.values import Count, Duration, Name, PositiveCount, PositiveDuration, RateText, Table


class Backoff(Table):
    """Exponential, with jitter."""

    base: PositiveDuration = 1
    max: PositiveDuration = 600


class RetrySettings(Table):
    """What a supervisor may set as a default and a job may set for itself. None is "not set here"."""

    tries: PositiveCount | None = None
    backoff: Backoff | Duration | tuple[Duration, ...] | None = None
    dont_retry_on: tuple[Name, ...] | None = None
    timeout: PositiveDuration | None = None
    fail_on_timeout: bool | None = None
    max_crashes: Count | None = None


class JobSettings(RetrySettings):
    idempotency_key: str | None = None
    idempotency_ttl: PositiveDuration | None = None
    on_doubt: Literal["fail", "rerun"] | None = None
    on_mismatch: Literal["ignore", "fail"] | None = None
    without_overlapping: str | None = None
    uses: tuple[Name, ...] | None = None
    tags: tuple[str, ...] | None = None
    silenced: bool | None = None


class RetryBudget(Table):
    ratio: float = Field(default=0.2, ge=0, le=100)
    min_per_second: float = Field(default=1, ge=0, le=1e6)
    when_spent: Literal["hold", "fail"] = "hold"
    max_hold: PositiveDuration = 86400


class Downstream(Table):
    concurrency: PositiveCount | None = None
    rate: RateText | None = None
    retry_budget: RetryBudget | None = None


class Outgoing(Table):
    slow: Duration = 1
    connect_timeout: PositiveDuration = 10
    timeout: PositiveDuration = 30


class FailedSettings(Table):
    retention: PositiveDuration = 30 * 86400
    max_jobs: PositiveCount = 100_000
