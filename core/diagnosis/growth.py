"""What happened to throughput when a queue with a backlog was given more processes."""

import math
from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from watchbill.core.diagnosis.baseline import onset
from watchbill.core.diagnosis.case import Case
from watchbill.core.metrics import Point
from watchbill.core.metrics.point import busy, ended, merge

MORE = 1.5  # times the processes, for a comparison to mean anything
FLAT = 1.2  # times the throughput; less is no growth
LEVEL = 1.1  # times the throughput, either way, for it to count as unchanged
MOVED = 1.35  # times the throughput, between two short periods; less may be chance
SAME_MIX = 0.25  # the share of process time that may go to other classes
ERRORS = 3  # standard errors, by which throughput must fall short of growing with the pool
LEAST_S, LEAST_JOBS = 9, 5
ENOUGH_JOBS = 40
SHORT_S, LONG_S = 10, 50  # before the growth and after it, when jobs end in waves
KEEPING_UP_S = 6  # the balancer lets jobs wait up to 5 s by default


class Growth(NamedTuple):
    fewer: Point
    more: Point


def fruitless_growth(case: Case) -> Growth | None:
    """The latest growth of the pool, if no more jobs ended just after it, and no more end now."""
    latest_first = list(takewhile(lambda point: point.running, reversed(case.points)))
    smaller = (case.queue.running or 0) / MORE
    large = list(takewhile(lambda point: (point.running or 0) > smaller, latest_first))
    # A pool that was keeping up shows what arrived and not what it could do. It may also have grown because its
    # jobs slowed, which would look just like a bottleneck. The point in which it fell behind is partly such a time.
    behind = list(takewhile(lambda point: (point.wait_s or 0) > KEEPING_UP_S, latest_first[len(large) :]))
    if len(behind) > 1 and (behind[0].running or 0) > FLAT * (behind[1].running or 0):
        del behind[0]  # the pool grew within it, so its mean is no size that the pool had
    small = _enough(behind[:-1], SHORT_S)
    if not (small and large) or (small[0].wait_s or 0) < case.queue.threshold_s - small[0].seconds:
        return None
    if _still_slowing(behind[: len(small) + 2]):
        return None
    # The pool grew within the first of these points, and its new jobs take one runtime to end.
    fewer = merge(small)
    settled = large[-1].at + max(1, (fewer.runtime_ms or 0) / 1000)
    large = [point for point in large if point.at >= settled]
    # A bottleneck holds throughput level. If it moves on a pool of one size, the jobs or their service have changed.
    first, last = merge(large[-2:]), merge(large[:2])
    low, high = sorted([first.throughput or 0, last.throughput or 0])
    if high > min(MOVED, _beyond_chance(first, last)) * low or high > MOVED * (fewer.throughput or 0):
        return None
    # Jobs tell of the time at which they began, so long ones need longer.
    if sum(point.seconds for point in large) < 2 * (last.runtime_ms or 0) / 1000:
        return None
    # Crowding slows each job. If those that end now are no slower, it is over, or the added processes hang.
    if fewer.runtime_ms and last.runtime_ms and last.runtime_ms < FLAT * fewer.runtime_ms:
        return None
    if not all(_no_gain(case, small, _enough(more, LONG_S)) for more in (large, large[::-1])):
        return None
    # Jobs that slow by themselves just as the pool grows can bring any throughput, but seldom the very same.
    # A fall counts only if they had slowed on the smaller pool too, and if it is not too steep for crowding.
    more, usual_ms = merge(_enough(large, LONG_S)), case.whole.before.runtime_ms
    gain = (more.throughput or 0) / (fewer.throughput or 1)
    crowded_before = not usual_ms or (fewer.runtime_ms or 0) >= FLAT * usual_ms
    lowest = math.sqrt((fewer.running or 0) / (more.running or 1)) if crowded_before else 1 / LEVEL
    return Growth(fewer, more) if lowest < gain < LEVEL else None


def _still_slowing(latest_first: Sequence[Point]) -> bool:
    """Jobs that were slowing before the pool grew may have gone on doing so, which would hide any gain."""
    return any(
        min(ended(earlier), ended(later)) >= ENOUGH_JOBS / 2
        and (later.running or 0) < FLAT * (earlier.running or 0)
        and (later.runtime_ms or 0) > min(MORE, _beyond_chance(earlier, later)) * (earlier.runtime_ms or math.inf)
        for later, earlier in pairwise(latest_first)
    )


def _beyond_chance(*periods: Point) -> float:
    """How many times two periods' runtimes or throughputs must differ, for it to be more than luck."""
    # Which jobs came, and whether a wave of ends fell inside the period.
    variance = sum((each.runtime_cv2 or 0) / (ended(each) or 1) for each in periods)
    return LEVEL + 2 * math.sqrt(variance) + max((each.running or 0) / (ended(each) or 1) for each in periods) / 2


def _enough(points: Sequence[Point], least_s: float) -> list[Point]:
    """The first of the points, as few as make a fair measurement."""
    found: list[Point] = []
    for point in points:
        found.append(point)
        if sum(each.seconds for each in found) >= least_s and sum(map(ended, found)) >= ENOUGH_JOBS:
            break
    return found


def _no_gain(case: Case, fewer: Sequence[Point], more: Sequence[Point]) -> bool:
    before, after = merge(fewer), merge(more)
    if min(ended(before), ended(after)) < LEAST_JOBS or min(before.seconds, after.seconds) < LEAST_S:
        return False
    if min(before.depth or 0, after.depth or 0) < 1:
        return False
    gain, growth = (after.throughput or 0) / (before.throughput or 1), (after.running or 0) / (before.running or 1)
    # How far chance would move the two counts, if throughput did grow with the pool.
    counts, cv2 = (ended(before), ended(after) * growth / gain), before.runtime_cv2
    error = math.sqrt(sum((1 if cv2 is None else cv2) / jobs + 1 / jobs**2 for jobs in counts))
    plain = growth >= MORE and gain < FLAT and math.log(growth / gain) > ERRORS * error
    return plain and _mix_moved(case, fewer, more) <= SAME_MIX


def _mix_moved(case: Case, fewer: Sequence[Point], more: Sequence[Point]) -> float:
    def shares(period: Sequence[Point]) -> list[float]:
        starts = {point.at for point in period}
        spent = [sum(busy(point) for point in points if point.at in starts) for points in case.jobs.values()]
        return [each / (sum(spent) or 1) for each in spent]

    return sum(abs(one - other) for one, other in zip(shares(fewer), shares(more), strict=True)) / 2


def slowed_as_it_grew(case: Case) -> bool:
    """A sign of a bottleneck that falls short of proof: too few jobs may have ended, or they may have changed."""
    smaller, late = (case.queue.running or 0) / MORE, case.queue.threshold_s / 2
    backlog = case.points[onset(case.points) :]
    small = {point.at for point in backlog if 0 < (point.running or 0) <= smaller and (point.wait_s or 0) > late}
    grown, took, would_take = max(small, default=math.inf), 0.0, 0.0
    # Class by class, or heavier jobs that came later would count as slowing.
    for points in case.jobs.values() or [case.points]:
        before = merge([point for point in points if point.at in small])
        now = merge([point for point in points if point.at > grown and point.at >= case.whole.now.at])
        if before.runtime_ms and now.runtime_ms:
            took, would_take = took + ended(now) * now.runtime_ms, would_take + ended(now) * before.runtime_ms
    return took >= MORE * would_take > 0
