"""The tables that change how jobs run: [jobs], [retry_budget], [downstreams], [outgoing] and [failed]."""

import re
from string import Formatter
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from watchbill.core.config.values import (
    Count,
    Duration,
    Name,
    Number,
    PositiveCount,
    PositiveDuration,
    RateText,
    Table,
    parse_duration,
)


def _names_an_argument(template: str) -> str:
    """Without one, all jobs would have the same value, and the setting would do nothing."""
    names = [name for _, name, _, _ in Formatter().parse(template) if name is not None]
    if not names or not all(re.match(r"[^\W\d]\w*($|[.\[])", name) for name in names):
        raise ValueError('it must name an argument of the job in braces, as in "{customer_id}"')
    return template


Template = Annotated[str, AfterValidator(_names_an_argument)]


class Backoff(Table):
    """Exponential, with jitter."""

    base: PositiveDuration = 1
    max: PositiveDuration = 600

    @model_validator(mode="after")
    def _base_fits(self) -> Self:
        if self.base > self.max:
            raise ValueError(f"base ({self.base:g} s) is above max ({self.max:g} s)")
        return self


class RetrySettings(Table):
    """What a supervisor may set as a default and a job may set for itself. None is "not set here"."""

    tries: PositiveCount | None = None
    backoff: Backoff | Duration | tuple[Duration, ...] | None = None
    dont_retry_on: tuple[Name, ...] | None = None
    timeout: PositiveDuration | None = None
    fail_on_timeout: bool | None = None
    max_crashes: Count | None = None

    @field_validator("backoff", mode="before")
    @classmethod
    def _one_form(cls, value: object) -> object:
        """Choose the form by its type, so that a mistake gets one error and not one for each form."""
        if value is None or isinstance(value, Backoff):
            return value
        if isinstance(value, dict):
            return Backoff.model_validate(value)
        if not isinstance(value, list | tuple):
            return parse_duration(value)
        if not value:
            raise ValueError("a list of delays needs at least one")
        return tuple(parse_duration(delay) for delay in value)


class JobSettings(RetrySettings):
    idempotency_key: str | None = None
    idempotency_ttl: PositiveDuration | None = None
    on_doubt: Literal["fail", "rerun"] | None = None
    on_mismatch: Literal["ignore", "fail"] | None = None
    without_overlapping: str | None = None
    fair_by: Template | None = None
    uses: tuple[Name, ...] | None = None
    tags: tuple[str, ...] | None = None
    silenced: bool | None = None


class RetryBudget(Table):
    ratio: Number = Field(default=0.2, ge=0, le=100)
    min_per_second: Number = Field(default=1, ge=0, le=1e6)
    when_spent: Literal["hold", "fail"] = "hold"
    max_hold: PositiveDuration = 86400


class Downstream(Table):
    concurrency: PositiveCount | None = None
    rate: RateText | None = None
    per: Template | None = None
    retry_budget: RetryBudget | None = None

    @model_validator(mode="after")
    def _per_has_a_limit(self) -> Self:
        if self.per and not (self.concurrency or self.rate):
            raise ValueError("per needs a concurrency or a rate to apply to each value")
        return self


class Outgoing(Table):
    slow: Duration = 1
    connect_timeout: PositiveDuration = 10
    timeout: PositiveDuration = 30


class FailedSettings(Table):
    retention: PositiveDuration = 30 * 86400
    max_jobs: PositiveCount = 100_000
    max_mb: Number | None = Field(default=None, gt=0, le=1e6)  # unset: 256, or a tenth of maxmemory if that is less
