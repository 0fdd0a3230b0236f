"""The figures of one period, worked out from its cells."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from watchbill.core.metrics import cells
from watchbill.core.metrics.cells import Cell

_NEGLIGIBLE = 0.1  # the share of a count that may be in doubt before it is unknown


@dataclass(frozen=True, slots=True)
class Point:
    """What is unknown is None. Rates are per minute."""

    at: float  # the start of the period, by the Redis clock
    seconds: float
    arrivals: float | None = None
    throughput: float | None = None  # every attempt that ended
    failures: float | None = None  # attempts that failed for good
    retries: float | None = None  # attempts that failed and will run again
    runtime_ms: float | None = None
    runtime_p50_ms: float | None = None
    runtime_p95_ms: float | None = None
    runtime_p99_ms: float | None = None
    runtime_cv2: float | None = None  # variance over the squared mean
    wait_s: float | None = None  # the greatest age of the oldest waiting job
    wait_p95_s: float | None = None  # of the jobs that started
    depth: float | None = None  # this and the next two are means
    processes: float | None = None
    running: float | None = None
    utilisation: float | None = None  # for a job class, its share of the queue's process time
    completed: float | None = None  # attempts that succeeded


def _gauge(cell: Cell, name: str) -> float | None:
    known = cell.get(f"{name}/")
    return round(cell.get(name, 0) / known, 3) if known else None


def _runtimes(cell: Cell) -> dict[str, float]:
    histogram = cells.bins(cell, cells.RUNTIME_BINS)
    if not histogram:
        return {}
    count = sum(count for _, count in histogram)
    mean = cell[cells.RUNTIME] / count
    found = {"runtime_ms": round(mean * 1000, 3)}
    found["runtime_cv2"] = round(max(0, cell[cells.RUNTIME_SQUARES] / count / mean**2 - 1), 4) if mean else 0
    for rank in (50, 95, 99):
        seconds = max(cells.percentile(histogram, rank / 100) or 0, -cell[cells.RUNTIME_MIN_NEGATED])
        found[f"runtime_p{rank}_ms"] = round(min(seconds, cell[cells.RUNTIME_MAX]) * 1000, 3)
    return found


def _counted_once(total: Cell) -> Cell:
    left = total.get(cells.DEPARTED, 0) + total.get(cells.VANISHED, 0)
    if not (left and total.get(cells.SECOND_HAND)):
        return total
    share = max(0, 1 - total[cells.SECOND_HAND] / left)
    departures = (cells.DEPARTED, cells.DEPARTED_DONE, cells.DEPARTED_FAILED, cells.VANISHED)
    return total | {name: total.get(name, 0) * share for name in departures}


def _counts(total: Cell, job: Cell | None) -> dict[str, float]:
    total = _counted_once(total)
    own = total if job is None else job
    departed = total.get(cells.DEPARTED, 0)
    found = {}
    if total.get(cells.ENDED) or (total.get(cells.RECORDED) and not departed):
        found["throughput"] = own.get(cells.ENDED, 0)
        found["failures"], found["retries"] = own.get(cells.FAILED, 0), own.get(cells.RETRIED, 0)
        if own.get(cells.IN_REGISTRY):
            del found["retries"]  # an attempt that will be retried enters no registry
    counted = total.get(cells.COUNTED, 0)
    if (counted or total.get(cells.ARRIVED)) and counted >= total.get(cells.UNCOUNTED, 0):
        found["arrivals"] = own.get(cells.ARRIVED, 0)
        if job is None and counted:
            found["throughput"] = total.get(cells.ENDED, 0) + departed
        elif job and total.get(cells.ENDED):
            # Jobs that were taken before a sample saw them soon end, and so show their classes.
            found["arrivals"] += total.get(cells.UNCLASSED, 0) * job.get(cells.ENDED, 0) / total[cells.ENDED]
    if total.get(cells.VANISHED, 0) > _NEGLIGIBLE * found.get("throughput", 0):
        found.pop("throughput", None)
    untold = own.get(cells.DEPARTED, 0) - own.get(cells.DEPARTED_DONE, 0) - own.get(cells.DEPARTED_FAILED, 0)
    if "throughput" in found and untold <= _NEGLIGIBLE * found["throughput"]:
        unsuccessful = sum(own.get(name, 0) for name in (cells.FAILED, cells.RETRIED, cells.DROPPED))
        found["completed"] = max(0, own.get(cells.ENDED, 0) - unsuccessful) + own.get(cells.DEPARTED_DONE, 0)
    return found


def point(at: float, seconds: float, total: Cell, job: Cell | None = None) -> Point:
    """A queue's point from its cell, or with `job` that of one of its classes."""
    own = total if job is None else job
    figures: dict[str, float | None] = {
        name: round(count * 60 / seconds, 2) for name, count in _counts(total, job).items()
    }
    figures |= _runtimes(own)
    if waits := cells.bins(own, cells.WAIT_BINS):
        figures["wait_p95_s"] = round(min(cells.percentile(waits, 0.95) or 0, own[cells.WAIT_MAX]), 3)
    processes, running = _gauge(total, cells.PROCESSES), _gauge(total, cells.RUNNING)
    if job is None:
        figures |= {"wait_s": total.get(cells.OLDEST), "depth": _gauge(total, cells.DEPTH)}
        figures |= {"processes": processes, "running": running}
    if processes and running is not None:
        share = 1.0 if job is None else own.get(cells.RUNTIME, 0) / (total.get(cells.RUNTIME) or 1)
        figures["utilisation"] = round(min(1, running / processes) * share, 3)
    return Point(at, seconds, **figures)


def ended(point: Point) -> float:
    return (point.throughput or 0) * point.seconds / 60


def busy(point: Point) -> float:
    """How many processes the jobs that ended had kept busy, on average."""
    return (point.throughput or 0) / 60 * (point.runtime_ms or 0) / 1000


def merge(points: Sequence[Point]) -> Point:
    """One point for several. Its median is the median of theirs, and its p99 the greatest."""

    def mean(name: str, weights: Sequence[float]) -> float | None:
        pairs = zip((getattr(point, name) for point in points), weights, strict=True)
        known = [(value, weight) for value, weight in pairs if value is not None and weight]
        return statistics.fmean(*zip(*known, strict=True)) if known else None

    seconds, jobs = [point.seconds for point in points], [ended(point) for point in points]
    medians = [point.runtime_p50_ms for point in points if point.runtime_p50_ms is not None]
    timed = ("arrivals", "throughput", "failures", "retries", "depth", "processes", "running")
    return Point(
        at=points[0].at if points else 0,
        seconds=sum(seconds),
        **{name: mean(name, seconds) for name in timed},
        runtime_ms=mean("runtime_ms", jobs),
        runtime_cv2=mean("runtime_cv2", jobs),
        runtime_p50_ms=statistics.median_low(medians) if medians else None,
        runtime_p99_ms=max((point.runtime_p99_ms for point in points if point.runtime_p99_ms), default=None),
    )
