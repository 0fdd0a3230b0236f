"""The [schedules.NAME] tables."""

import re
from datetime import datetime
from typing import Self

from pydantic import Field, field_validator, model_validator

from watchbill.core.config.values import Duration, Name, PositiveDuration, Table, Zone

_WORDS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|sun|mon|tue|wed|thu|fri|sat"
_FIELD = re.compile(rf"(?:[0-9*,/#?lw-]|{_WORDS})+")
_SHORT = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


class ScheduleSettings(Table):
    job: Name
    connection: Name | None = None
    cron: Name | None = None
    every: Duration | None = Field(default=None, ge=0.1)
    timezone: Zone | None = None
    grace: PositiveDuration | None = None

    @field_validator("job")
    @classmethod
    def _is_a_name(cls, name: str) -> str:
        if not name.strip() or not name.isprintable() or "*" in name:
            raise ValueError(f"{name!r} is not the name of one job")
        return name.strip()

    @field_validator("cron")
    @classmethod
    def _is_a_cron_line(cls, text: str) -> str:
        from croniter import croniter  # only a config that has a cron line pays for the import

        line = " ".join(text.lower().split())
        fields = (line := _SHORT.get(line, line)).split()
        if len(fields) != 5 or not all(map(_FIELD.fullmatch, fields)) or not croniter.is_valid(line):
            raise ValueError(f'{text!r} is not a cron line; write minute, hour, day, month and weekday: "0 3 * * *"')
        try:
            croniter(line, datetime(2000, 1, 1)).get_next()
        except ValueError:
            raise ValueError(f"{text!r} names a date that never comes") from None
        return line

    @model_validator(mode="after")
    def _says_when_once(self) -> Self:
        if self.cron and self.every:
            raise ValueError("has both cron and every; keep one")
        if self.timezone and not (self.cron or self.every):
            raise ValueError("timezone is for cron; the application's entry has its own")
        return self
