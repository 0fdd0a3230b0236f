"""The kinds of value that tables share: durations, rates, names."""

import re
from typing import Annotated, NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

MAX_SECONDS = 100 * 365 * 86400
MAX_COUNT = 10**9

_UNITS = {
    word: seconds
    for words, seconds in [
        ("ms", 0.001),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86400),
        ("w week weeks", 604800),
    ]
    for word in words.split()
}
_NUMBER = r"(\d{1,15}(?:\.\d{1,15})?)"
_UNIT = f"({'|'.join(sorted(_UNITS, key=len, reverse=True))})"
_PART = re.compile(rf"{_NUMBER} ?{_UNIT} ?")
_DURATION = re.compile(rf"(?:{_PART.pattern}){{1,6}}")
_RATE = re.compile(rf"{_NUMBER} ?/ ?{_NUMBER}? ?{_UNIT}")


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
    """Seconds, from a number or from text such as "90s", "5m", "1d" or "1h30m"."""
    seconds: float = -1
    if isinstance(value, int | float) and not isinstance(value, bool):
        seconds = value
    elif isinstance(value, str) and re.fullmatch(_NUMBER, value.strip()):
        seconds = float(value)
    elif isinstance(value, str) and _DURATION.fullmatch(value.strip()):
        seconds = sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(value))
    if seconds > MAX_SECONDS:
        raise ValueError("a duration is at most 100 years")
    if not seconds >= 0:  # NaN too
        raise ValueError(f'{value!r} is not a duration; write seconds, or text such as "90s", "5m" or "1d"')
    return float(seconds)


def parse_rate(value: object) -> Rate:
    """A rate from text such as "10/s" or "100/5m"."""
    if isinstance(value, Rate):
        return value
    if isinstance(value, str) and (match := _RATE.fullmatch(value.strip())):
        rate = Rate(float(match[1]), float(match[2] or 1) * _UNITS[match[3]])
        if rate.jobs and 0 < rate.seconds <= MAX_SECONDS:
            return rate
    raise ValueError(f'{value!r} is not a rate; write text such as "10/s" or "100/5m"')


def _not_a_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f'{name!r} is not a time zone; write a name such as "Europe/Oslo"') from None
    return name


Duration = Annotated[float, BeforeValidator(parse_duration)]
PositiveDuration = Annotated[float, BeforeValidator(parse_duration), Field(gt=0)]
RateText = Annotated[Rate, BeforeValidator(parse_rate)]
Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_not_a_flag)]
Integer = Annotated[int, BeforeValidator(_not_a_flag)]
Count = Annotated[int, Field(ge=0, le=MAX_COUNT), BeforeValidator(_not_a_flag)]
PositiveCount = Annotated[int, Field(ge=1, le=MAX_COUNT), BeforeValidator(_not_a_flag)]
Name = Annotated[str, Field(min_length=1, max_length=256)]
Zone = Annotated[Name, AfterValidator(_known_zone)]
