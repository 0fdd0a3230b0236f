"""Traffic to replay or to send: made to a shape, rebuilt from metrics, or read from a file."""

import csv
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from watchbill.core.errors import WatchbillError
from watchbill.core.metrics import Point

MAX_JOBS = 1_000_000
MAX_DURATION_S = 86400
BULK = 20  # times the runtime, for the slow class of head-of-line
OUTAGE_RETRIES, OUTAGE_RETRY_S = 3, 1
_COLUMNS = ("at", "queue", "runtime")


class Shape(StrEnum):
    STEADY = "steady"
    BURST = "burst"
    RAMP = "ramp"
    SLOWDOWN = "slowdown"
    HEAD_OF_LINE = "head-of-line"
    OUTAGE = "outage"


class Arrival(NamedTuple):
    at: float  # this and down_until: seconds from the start
    queue: str
    runtime_s: float
    bulk: bool = False
    down_until: float | None = None  # the job fails if it ends before this


@dataclass(frozen=True)
class Recipe:
    """An incident takes the middle third of the duration, so that there is a before and an after."""

    shape: Shape
    rate: float  # per second, for each queue
    runtime_s: float
    duration_s: float
    factor: float = 10  # how many times the usual work the incident brings
    cv2: float = 0
    seed: int = 0


def _check(jobs: float, duration_s: float) -> None:
    if not jobs <= MAX_JOBS:
        raise WatchbillError(f"That traffic has over {MAX_JOBS:,} jobs, which is the limit. Take a shorter time.")
    if duration_s > MAX_DURATION_S:
        raise WatchbillError("That traffic lasts over a day, which is the limit.")


def _runtime(rng: random.Random, mean: float, cv2: float) -> float:
    return rng.gammavariate(1 / cv2, mean * cv2) if mean and cv2 > 1e-6 else mean


def synthetic(recipe: Recipe, queues: Sequence[str]) -> list[Arrival]:
    if recipe.factor < 1:
        raise WatchbillError("The factor must be 1 or more.")
    growth = {Shape.BURST: 1 / 3, Shape.RAMP: 1 / 2, Shape.HEAD_OF_LINE: 1 / 3 / BULK}.get(recipe.shape, 0)
    _check(len(queues) * recipe.rate * recipe.duration_s * (1 + growth * (recipe.factor - 1)), recipe.duration_s)
    rng = random.Random(recipe.seed)
    return sorted((arrival for queue in queues for arrival in _shaped(recipe, queue, rng)), key=lambda job: job.at)


def _shaped(recipe: Recipe, queue: str, rng: random.Random) -> Iterator[Arrival]:
    def job(at: float, times: float = 1) -> Arrival:
        return Arrival(at, queue, _runtime(rng, recipe.runtime_s * times, recipe.cv2))

    shape, third = recipe.shape, recipe.duration_s / 3
    peak = recipe.factor if shape is Shape.RAMP else 1
    at = 0.0
    while recipe.rate and (at := at + rng.expovariate(recipe.rate * peak)) < recipe.duration_s:
        if rng.random() * peak > 1 + (peak - 1) * at / recipe.duration_s:
            continue
        during = third <= at < 2 * third
        if during and shape is Shape.OUTAGE:
            yield job(at)._replace(down_until=2 * third)
        else:
            yield job(at, recipe.factor if during and shape is Shape.SLOWDOWN else 1)
    extra = (recipe.factor - 1) * recipe.rate * third
    if shape is Shape.BURST:
        yield from (job(third) for _ in range(round(extra)))
    elif shape is Shape.HEAD_OF_LINE:
        yield from (job(third, BULK)._replace(bulk=True) for _ in range(math.ceil(extra / BULK)))


def recorded(series: Mapping[str, Sequence[Point]], seed: int = 0) -> list[Arrival]:
    """Jobs with the counts, mean runtimes and spread of each queue's series, at random moments within each step."""
    rng = random.Random(seed)
    counts = {queue: [_arrived(point) for point in points] for queue, points in series.items()}
    _check(sum(map(sum, counts.values())), 0)
    jobs = []
    for queue, points in series.items():
        timed = next((point for point in reversed(points) if point.runtime_ms is not None), None)
        if timed is None:
            if any(counts[queue]):
                raise WatchbillError(f"No runtimes were recorded for {queue}, so its traffic cannot be replayed.")
            continue
        # Backwards, since the jobs that arrive in a step in which none ended are those that end next.
        for point, count in zip(reversed(points), reversed(counts[queue]), strict=True):
            timed = timed if point.runtime_ms is None else point
            mean, cv2 = (timed.runtime_ms or 0) / 1000, timed.runtime_cv2 or 0
            jobs += [
                Arrival(point.at + rng.random() * point.seconds, queue, _runtime(rng, mean, cv2)) for _ in range(count)
            ]
    return _from_zero(jobs)


def _arrived(point: Point) -> int:
    rate = point.throughput if point.arrivals is None else point.arrivals
    return round((rate or 0) * point.seconds / 60)


def read_trace(path: Path) -> list[Arrival]:
    """A CSV file with the columns at, queue and runtime; times are in seconds."""
    jobs = []
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            delimiter = max(",;\t", key=(header := file.readline()).count)
            rows = csv.DictReader(chain([header], file), restval="", delimiter=delimiter, skipinitialspace=True)
            rows.fieldnames = [name.strip().lower() for name in rows.fieldnames or ()]
            if missing := set(_COLUMNS) - set(rows.fieldnames):
                raise WatchbillError(f"{path} needs a header with at, queue and runtime; it lacks {min(missing)}.")
            for row in rows:
                if any(row[column].strip() for column in _COLUMNS):
                    jobs.append(_traced(row, f"{path}, line {rows.line_num}"))
                    _check(len(jobs), 0)
    except (OSError, UnicodeError, csv.Error) as error:
        raise WatchbillError(f"{path} cannot be read: {error}") from None
    jobs = _from_zero(jobs)
    _check(0, jobs[-1].at if jobs else 0)
    return jobs


def _traced(row: Mapping[str, str], where: str) -> Arrival:
    try:
        at, runtime = float(row["at"]), float(row["runtime"])
    except ValueError:
        at = runtime = math.nan
    if not (math.isfinite(at) and 0 <= runtime < math.inf):
        raise WatchbillError(
            f"{where}: at and runtime must be numbers of seconds, such as 1.5, and runtime not negative; "
            f"they are {row['at'][:40]!r} and {row['runtime'][:40]!r}."
        )
    return Arrival(at, row["queue"].strip(), runtime)


def _from_zero(jobs: list[Arrival]) -> list[Arrival]:
    jobs.sort(key=lambda job: job.at)
    return [job._replace(at=job.at - jobs[0].at) for job in jobs]
