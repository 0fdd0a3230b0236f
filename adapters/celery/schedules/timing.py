"""Asking one of Celery's schedule objects about any time, and not only about now."""

from bisect import bisect_left
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from celery import schedules

from watchbill.core.schedules.entry import every

_LIBRARIES = ("celery.", "django_celery_beat.", "redbeat.")
_CRON_FIELDS = ("minute", "hour", "day_of_month", "month_of_year", "day_of_week")


class Timing:
    def __init__(self, schedule: Any, app: Any) -> None:
        self._schedule = object.__new__(type(schedule))  # copying would go through its __reduce__, which loses parts
        vars(self._schedule).update(vars(schedule), _app=app)
        self._zone = self._schedule.now().tzinfo or app.timezone
        self.interval = isinstance(schedule, schedules.schedule)
        # The application's own rule can only be asked whether the job is due now.
        self._foreseeable = all(getattr(schedule, name).__module__.startswith(_LIBRARIES) for name in ("is_due", "now"))
        if self._foreseeable:
            self._now = 0.0
            self._schedule.nowfun = lambda: self._moment(self._now)
            if self.interval and schedule.seconds <= 0:
                raise ValueError("an interval must be longer than 0")

    @property
    def words(self) -> str:
        schedule = self._schedule
        own = "" if type(schedule).__module__.startswith(_LIBRARIES) else f", as {type(schedule).__name__} has it"
        if isinstance(schedule, schedules.crontab):
            fields = (getattr(schedule, f"_orig_{name}") for name in _CRON_FIELDS)
            return f"{' '.join(map(_cron_field, fields))} ({schedule.tz}){own}"
        if self.interval:
            return every(schedule.seconds) + ", rounded" * bool(schedule.relative) + own
        return type(schedule).__name__ if own else repr(schedule).strip("<>")

    def next_after(self, last: float) -> float | None:
        if not self._foreseeable:
            return None
        last += isinstance(self._schedule, schedules.solar)  # or it would find the same sunrise again
        # An estimate across a change of the clocks can be an hour out, so ask again at the time that it gives.
        at, early, late = last, last, None
        for _ in range(5):
            if (left := self._left(last, at)) is None:
                return None
            if abs(left) < 1e-5:
                return round(at, 6) if at > last else None
            early, late, at = (at, late, at + left) if left > 0 else (early, at, at + left)
        if late is None or late <= early:
            return None
        # In Celery 5.4, a time that the clocks skip is due as they change.
        seconds = range(int(early) + 1, int(late) + 2)
        return seconds[0] + bisect_left(seconds, True, key=lambda now: (self._left(last, now) or 0) <= 0)

    def _left(self, last: float, now: float) -> float | None:
        self._now = now
        left = self._schedule.remaining_estimate(self._moment(last))
        return None if left is None else float(left.total_seconds())

    def wait(self, last: float, now: float) -> float:
        self._now = now
        due, left = self._schedule.is_due(self._moment(last))
        return 0 if due else max(60 if left is None else float(left), 0.01)

    def _moment(self, at: float) -> datetime:
        return datetime.fromtimestamp(at, self._zone)


def _cron_field(value: object) -> str:
    many = isinstance(value, Iterable) and not isinstance(value, str)
    return ",".join(map(str, sorted(value))) if many else str(value).replace(" ", "")  # type: ignore[call-overload]
