"""The kinds of value that tables share: durations, rates, names."""

import math
import re
from typing import Annotated, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION = re.compile(r"(\d+(?:\.\d+)?)\s*(ms|[smhdw])?")


class Table(BaseModel):
    """A table of the config file. Unknown keys are errors, so that a typo is never silently off."""

    model_config = ConfigDict(extra="forbid", frozen=True, populate_by_name=True, defer_build=True)


class Rate(NamedTuple):
    jobs: float
    seconds: float

    @property
    def per_second(self) -> float:
        return self.jobs / self.seconds


def parse_duration(value: object) -> float:
    """Seconds, from a number or from text such as "90s", "5m" or "1d"."""
    if isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value) and value >= 0:
        return float(value)
    if isinstance(value, str) and (match := _DURATION.fullmatch(value.strip())):
        return float(match[1]) * _UNITS[match[2] or "s"]
    raise ValueError(f'{value!r} is not a duration; write seconds, or text such as "90s", "5m" or "1d"')


def parse_rate(value: object) -> Rate:
    """A rate from text such as "10/s" or "100/5m"."""
    if isinstance(value, Rate):
        return value
    if isinstance(value, str) and (match := re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*/\s*(\d*)\s*([smhd])\s*", value)):
        rate = Rate(float(match[1]), int(match[2] or 1) * _UNITS[match[3]])
        if rate.jobs and rate.seconds:
            return rate
    raise ValueError(f'{value!r} is not a rate; write text such as "10/s" or "100/5m"')


Duration = Annotated[float, BeforeValidator(parse_duration)]
PositiveDuration = Annotated[float, BeforeValidator(parse_duration), Field(gt=0)]
RateText = Annotated[Rate, BeforeValidator(parse_rate)]
Count = Annotated[int, Field(ge=0)]
PositiveCount = Annotated[int, Field(ge=1)]
Name = Annotated[str, Field(min_length=1, max_length=256)]
