"""The last minute's rates and runtimes of one connection's queues."""

from typing import NamedTuple

from watchbill.core.metrics import cells
from watchbill.core.metrics.buckets import Buckets, Timeline, Window
from watchbill.core.metrics.cells import Cell
from watchbill.core.metrics.point import Point, ended, point
from watchbill.core.status import QueueStatus

RECENT_S = 15  # the period that `job_cost_ms` is first given
_LEAST_JOBS = 5  # to say what a job costs
_COUNTS = ("arrivals", "throughput", "completed", "failures", "retries")
_OTHERS = ("utilisation", "runtime_ms", "runtime_p50_ms", "runtime_p95_ms", "runtime_p99_ms")


class Sampled(NamedTuple):
    row: QueueStatus
    version: object  # equal at two samples only if the queue's figures have not changed between them
    coverage: Cell | None  # COUNTED and RECORDED, as far as they hold now; None if this is the first look


class Rates:
    """A queue in which nothing happens is not read again."""

    def __init__(self, connection: str) -> None:
        self._connection = connection
        self._read: dict[str, tuple[object, Timeline]] = {}

    def add(self, buckets: Buckets, window: Window, queues: list[Sampled]) -> None:
        versions = {one.row.queue: one.version for one in queues}
        read = {queue: kept for queue, kept in self._read.items() if versions.get(queue) == kept[0]}
        stale = [queue for queue in versions if queue not in read]
        series = [buckets.idle_series(self._connection), *(buckets.series(self._connection, q) for q in stale)]
        idle, *found = buckets.read(series, window)
        self._read = read | {queue: (versions[queue], own) for queue, own in zip(stale, found, strict=True)}
        starts, last, figures = window.starts, None, {}
        for row, _, coverage in queues:
            own = {start: cell for start, cell in self._read[row.queue][1].items() if start in starts}
            if (own, coverage) != last:  # idle queues are all alike
                last, figures = (own, coverage), _figures(window, idle | own, coverage)
            for name, value in figures.items():
                setattr(row, name, value)
            if not row.depth:
                row.job_cost_ms = None


def _figures(window: Window, timeline: Timeline, coverage: Cell | None) -> dict[str, float]:
    minute = point(window.now - window.span, window.span, (coverage or {}) | window.total(timeline))
    recent = window._replace(span=RECENT_S)
    cell = recent.total({start: cell for start, cell in timeline.items() if start in recent.starts})
    figures = {name: getattr(minute, name) for name in (*_COUNTS, *_OTHERS)}
    figures["job_cost_ms"] = job_cost_ms(point(window.now - RECENT_S, RECENT_S, cell), minute)
    # That nothing happened while jobs could be counted says nothing of now, when they cannot.
    uncounted = coverage is not None and cells.COUNTED not in coverage
    return {
        name: value
        for name, value in figures.items()
        if value is not None and not (uncounted and name in _COUNTS and not value and not figures["throughput"])
    }


def job_cost_ms(recent: Point, minute: Point) -> float | None:
    """How long a job keeps a process, with what the framework adds. Lately, if enough jobs have ended lately."""
    point = recent if ended(recent) >= _LEAST_JOBS else minute
    # Samples of the running jobs say little unless the processes were kept busy.
    if ended(point) < _LEAST_JOBS or not point.running or (point.depth or 0) < 1:
        return point.runtime_ms
    return round(max(point.runtime_ms or 0, 1000 * point.running * point.seconds / ended(point)), 3)
