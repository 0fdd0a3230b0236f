"""Cutting a series into the time before a backlog formed, and the present."""

from collections.abc import Sequence
from typing import NamedTuple

from watchbill.core.metrics.point import Point, ended, merge

PRESENT_S, PRESENT_JOBS = 20, 10  # the present reaches back until it holds both, or to the backlog's start
LEAST_S = 4
BASELINE_S, BASELINE_JOBS = 600, 5


class Split(NamedTuple):
    before: Point
    now: Point


def onset(whole: Sequence[Point]) -> int:
    """The index of the point in which the present backlog began."""
    waits = [point.wait_s for point in whole if point.wait_s is not None]
    # Some queues always wait a little, so calm is judged by the queue's own best.
    calm = max(1, min(2 * min(waits), max(waits[-2:]) / 4)) if waits else 0
    index = len(whole) - 1
    while index > 0 and (whole[index - 1].wait_s or 0) > calm:
        index -= 1
    return index


def split(points: Sequence[Point], whole: Sequence[Point]) -> Split:
    """Split a queue's series, or one of its classes', where the backlog began in `whole`."""
    if not whole:
        return Split(merge(()), merge(()))
    first = onset(whole)
    began = whole[first].at
    # The point in which it began is partly before and partly during, so it is used only for want of others.
    during = whole[first + 1 :] if sum(point.seconds for point in whole[first + 1 :]) >= LEAST_S else whole[first:]
    since, seconds, jobs = began, 0.0, 0.0
    for point in reversed(during):
        since, seconds, jobs = point.at, seconds + point.seconds, jobs + ended(point)
        if seconds >= PRESENT_S and jobs >= PRESENT_JOBS:
            break
    earlier = [point for point in points if point.at < began and point.at + point.seconds > began - BASELINE_S]
    if sum(map(ended, earlier)) < BASELINE_JOBS and since > began:
        earlier += [point for point in points if point.at == began]
    # Traffic began at some unknown moment of its first point, which would water the rates down.
    start = next((index for index, point in enumerate(earlier) if point.throughput), 0)
    if sum(map(ended, earlier[start + 1 :])) >= BASELINE_JOBS:
        start += 1
    return Split(merge(earlier[start:]), merge([point for point in points if point.at >= since]))
