"""A cell is what happened in one period, as figures that can be added up.

The names are stored in Redis, so they keep their meaning. Of a name that begins with ^ the largest is kept.
"""

import math
from collections.abc import Iterable

Cell = dict[str, float]

TOTAL = ""  # the cell of a whole queue, beside those of its job classes
OTHER_JOBS = "(other)"
MAX_JOB_CLASSES = 100
MAX_QUEUES = 5000  # of one connection

# Written by workers.
ENDED, FAILED, RETRIED = "n", "f", "t"
DROPPED = "x"  # revoked, expired, cancelled or a duplicate
SECOND_HAND = "h"  # those of ENDED that the checker heard of, which the sampler may have counted as they left
IN_REGISTRY = "g"  # those of SECOND_HAND that it has counted for certain
RUNTIME, RUNTIME_SQUARES, RUNTIME_MAX, RUNTIME_MIN_NEGATED = "rs", "rq", "^r", "^-r"
RUNTIME_BINS, WAIT_BINS, WAIT_MAX = "r:", "w:", "^w"

# Written by the sampler.
ARRIVED = "a"
UNCLASSED = "u"  # arrivals that were taken before their class could be read
DEPARTED = "d"  # jobs that ended on workers which record nothing
DEPARTED_DONE, DEPARTED_FAILED = "s", "e"  # those of them whose outcome the framework shows
VANISHED = "v"  # jobs that such workers may have run, or that may have been purged
COUNTED, UNCOUNTED = "k", "b"  # seconds in which every job was seen, and in which some may have slipped by
RECORDED = "c"  # seconds in which the queue's workers recorded their jobs
OLDEST = "^o"
# Gauges are sums over time. Each has a twin, NAME/, with the seconds for which it was known.
DEPTH, PROCESSES, RUNNING = "gd", "gp", "gr"

# In the finest buckets these are also counted by the second, as NAME@SECOND, so that a minute can slide.
BY_SECOND = (ENDED, FAILED, RETRIED, DROPPED, SECOND_HAND, ARRIVED, DEPARTED, DEPARTED_DONE, DEPARTED_FAILED)

_BINS_PER_DOUBLING = 8  # a percentile is within 4.5% of the truth
_SMALLEST = 1e-5


def bin_of(prefix: str, seconds: float) -> str:
    return f"{prefix}{round(math.log2(max(seconds, _SMALLEST)) * _BINS_PER_DOUBLING)}"


def bins(cell: Cell, prefix: str) -> list[tuple[float, float]]:
    """A histogram as (seconds, count), shortest first."""
    found = ((name.removeprefix(prefix), count) for name, count in cell.items() if name.startswith(prefix))
    return sorted((2 ** (int(index) / _BINS_PER_DOUBLING), count) for index, count in found if count)


def percentile(histogram: list[tuple[float, float]], share: float) -> float | None:
    remaining = share * sum(count for _, count in histogram)
    for seconds, count in histogram:
        remaining -= count
        if remaining <= 1e-9:
            return seconds
    return None


def combine(cells: Iterable[Cell]) -> Cell:
    total: Cell = {}
    for cell in cells:
        for name, value in cell.items():
            if name not in total:
                total[name] = value
            elif name[0] == "^":
                total[name] = max(total[name], value)
            else:
                total[name] += value
    return total


def from_second(cell: Cell, second: int, step: int) -> Cell:
    """The part of a bucket from one of its seconds on: exact where it was counted by the second, else in proportion."""
    share = 1 - second / step
    counts = {}
    for name in BY_SECOND:
        if name in cell:
            timed = [cell.get(f"{name}@{index}", 0) for index in range(step)]
            counts[name] = sum(timed[second:]) + (cell[name] - sum(timed)) * share
    ran = counts[ENDED] / cell[ENDED] if cell.get(ENDED) else 0
    arrived = counts[ARRIVED] / cell[ARRIVED] if cell.get(ARRIVED) else 0
    part = {}
    for name, value in cell.items():
        weight = ran if name.lstrip("^-")[0] in "rw" else arrived if name == UNCLASSED else share
        if weight:
            part[name] = value if name[0] == "^" else value * weight
    return part | counts
