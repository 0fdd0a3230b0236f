"""How long a queue's oldest job has waited, where only its depth and its departures can be counted.

If fewer jobs have left since some moment than the queue held then, one of those is still there, in whatever order
they leave. So the most that can have left gives a lower bound on the wait, and the least gives an upper one.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from watchbill.core.waits.marks import Since, Track
from watchbill.core.waits.reader import QueueMemory, Reading

SHORT_GAP = 15  # seconds between samples in which a queue that cannot be counted is taken to go on as it was seen to
_MOVING_FOR = 30  # a queue whose depth has fallen is taken to be served for this long
_MOST = 0  # QueueMemory.lists has a track for the most that can have left, and then one for the least


class Departures(NamedTuple):
    """Running totals of the jobs that have left a queue."""

    source: int  # totals can be compared only while this stays the same
    least: float
    most: float
    lag: float = 0  # how many seconds old they may be


class DepthSeries(NamedTuple):
    """For a queue whose departures nobody counts: its depth, read several times in quick succession."""

    depths: Sequence[int]
    seconds: float


def follow_depth(
    reading: Reading, memory: QueueMemory, evidence: Departures | DepthSeries, now: float, last_seen: float | None
) -> None:
    """Bring the memory up to `reading.depth`, and give the reading its bounds on the wait and its arrivals."""
    counters, depth = memory.counters, reading.depth
    before = memory.lists[_MOST].end - memory.lists[_MOST].start if _MOST in memory.lists else 0
    fell, gap = max(0, before - depth), now - last_seen if last_seen else math.inf
    if isinstance(evidence, Departures) and before and depth and _is_overtaken(counters, evidence, now):
        depth, fell, least, most, lag = before, 0, 0, 0, now - counters["counted_at"]
    elif isinstance(evidence, Departures):
        counted, lag = _counted(counters, evidence, fell), evidence.lag
        counters["counted_at"] = now - lag
        least, most = counted or (0, 0 if gap <= SHORT_GAP else before)
        reading.fully_counted = least == most if counted else None
    else:
        (least, most), lag = _from_series(counters, evidence, before, gap, now), 0
        reading.fully_counted = False
    left = max(fell, most) if reading.fully_counted else fell
    reading.arrived = depth - before + left
    reading.emptied = 0 if depth or most or reading.consumers else before
    if not depth:
        memory.lists.clear()
        for name in ("filled_after_at", "fell_at", "counted_at"):
            counters.pop(name, None)
        return
    if not before and last_seen:
        counters["filled_after_at"] = last_seen
    lower, upper = (_advance(memory, track, max(fell, gone), depth, now) for track, gone in enumerate((most, least)))
    reading.waits_since(Since(min(now, lower + lag), exact=False))
    if upper < lower:
        reading.at_most = now - upper - lag


def _advance(memory: QueueMemory, index: int, left: int, depth: int, now: float) -> float:
    """Returns when the job that is now at the head was first known to be there."""
    track = memory.lists.get(index) or Track()
    start = track.start + left
    track = memory.lists[index] = track.moved(start, start + depth, None, now, most=100)
    return track.mark(start).seen


def _is_overtaken(counters: dict[str, float], totals: Departures, now: float) -> bool:
    """Whether another sampler has applied later totals, after which these would count some jobs twice."""
    is_behind = totals.source == counters.get("source") and totals.most < counters["most"]
    return is_behind and now - totals.lag < counters.get("counted_at", 0)


def _counted(counters: dict[str, float], totals: Departures, fell: int) -> tuple[int, int] | None:
    """The least and the most that have left since the last sample, or None if the totals have started afresh."""
    present = {"source": totals.source, "least": int(totals.least), "most": int(totals.most)}
    source, least, most = (value - int(counters.get(name, -1)) for name, value in present.items())
    counters.update(present)
    # A fall in depth shows before totals that lag, and must not be counted again when they catch up.
    early = int(counters.pop("early", 0))
    if source or most < 0:
        return None
    if totals.lag and (still_early := (0 if most else early) + max(0, fell - max(0, most - early))):
        counters["early"] = still_early
    return max(0, least - early), max(0, most - early)


def _from_series(
    counters: dict[str, float], series: DepthSeries, before: int, gap: float, now: float
) -> tuple[int, int]:
    """While the depth moves both ways, arrivals may hide any number of departures. While it moves one way, none."""
    counters.pop("source", None)
    steps = [later - earlier for earlier, later in pairwise([before, *series.depths])]
    if any(step < 0 for step in steps):
        counters["fell_at"] = now
    rose, served = any(step > 0 for step in steps), now - counters.get("fell_at", -math.inf) < _MOVING_FOR
    if not before or (gap <= SHORT_GAP and not (rose and served)):
        return 0, 0
    pace = sum(-step for step in steps[1:] if step < 0) / max(series.seconds, 1e-3)
    return round(min(before, pace * gap if pace else 0)), before
