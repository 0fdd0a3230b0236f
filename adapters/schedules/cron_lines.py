"""When a line of a crontab is due. Across a change of the clocks it does what Debian's cron does."""

from bisect import bisect_left
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from croniter import croniter

_EPOCH, _MINUTE = datetime(1970, 1, 1), timedelta(minutes=1)


def next_after(line: str, zone: ZoneInfo, last: float) -> float:
    """A fixed time runs once: at the change if the clocks skip it. A line for every hour follows the real time."""
    if line.split()[1] == "*":
        return _hourly(line, zone, int(last))
    times = croniter(line, datetime.fromtimestamp(last, zone).replace(tzinfo=None))
    while True:
        wall: datetime = times.get_next(datetime)
        while datetime.fromtimestamp(wall.replace(tzinfo=zone).timestamp(), zone).replace(tzinfo=None) != wall:
            wall += _MINUTE
        if (due := wall.replace(tzinfo=zone, fold=0).timestamp()) > last:
            return due


def _hourly(line: str, zone: ZoneInfo, last: int) -> float:
    def offset(at: int) -> timedelta:
        return datetime.fromtimestamp(at, zone).utcoffset() or timedelta()

    def first_after(at: int, shift: timedelta) -> int:
        wall: datetime = croniter(line, _EPOCH + timedelta(seconds=at) + shift).get_next(datetime)
        return int((wall - shift - _EPOCH).total_seconds())

    due = first_after(last, offset(last))
    if offset(due) == offset(last):
        return due
    change = last + bisect_left(range(last, due + 1), True, key=lambda at: offset(at) != offset(last))
    return first_after(change - 1, offset(due))
