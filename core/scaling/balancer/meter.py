"""Estimates of one queue's rates, from the counters that a pool sees anyway."""

import math
from collections import deque

from watchbill.core.scaling.balancer.readings import Reading

HORIZON_S = 10.0  # what happened this long ago counts for about a third
RUNTIME_JOBS = 50  # so that a thousand quick jobs do not hide the slow ones that follow
MAX_MARKS = 512


class Meter:
    def __init__(self) -> None:
        self._began: float | None = None
        self._depth = 0
        self._taken = 0
        self._arrived = 0
        self._marks: deque[tuple[int, float]] = deque()  # this many jobs had arrived by this time
        self._arrivals = 0.0  # as of `_observed_at`, the recent ones counting most
        self._observed_at = 0.0
        self._finished = 0
        self._finished_at: float | None = None
        self._runtime = 0.0
        self._weight = 0.0

    def observe(self, now: float, depth: int, taken: int) -> None:
        """Note the queue's depth, and a fleet-wide counter of the jobs that left it, which may restart or dip."""
        if self._began is None:
            self._began, new = now, depth
        else:
            new = max(0, taken - self._taken + depth - self._depth)
            self._arrivals, self._observed_at = self._faded_arrivals(now) + new, now
        self._depth, self._taken = depth, taken
        if new:
            self._arrived += new
            self._marks.append((self._arrived, now))
        while self._marks and self._marks[0][0] <= self._arrived - depth:
            self._marks.popleft()
        if len(self._marks) > MAX_MARKS:
            # A dropped mark's jobs take the time of the next, so the age stays a lower bound.
            self._marks = deque(list(self._marks)[::2])

    def finished(self, now: float, runtime_s: float) -> None:
        gap = 0 if self._finished_at is None else max(0, now - self._finished_at)
        self._weight = min(RUNTIME_JOBS, self._weight * math.exp(-gap / (6 * HORIZON_S)) + 1)
        self._runtime += (runtime_s - self._runtime) / self._weight
        self._finished += 1
        self._finished_at = now

    def reading(
        self, now: float, *, running: int, processes: int, paused: bool = False, longest_running_s: float = 0
    ) -> Reading:
        watched = 0 if self._began is None else now - self._began
        faded_s = HORIZON_S * -math.expm1(-max(watched, 1) / HORIZON_S)  # that time, faded as its arrivals are
        at_least = now - self._marks[0][1] if self._marks else 0
        return Reading(
            depth=self._depth,
            oldest_s=max(0, at_least),
            arrival_rate=self._faded_arrivals(now) / faded_s if watched > 0 else None,
            runtime_s=self._runtime if self._finished else None,
            running=running,
            processes=processes,
            paused=paused,
            longest_running_s=longest_running_s,
            finished=self._finished,
            quiet_s=None if self._finished_at is None else max(0, now - self._finished_at),
        )

    def _faded_arrivals(self, now: float) -> float:
        return self._arrivals * math.exp(-max(0, now - self._observed_at) / HORIZON_S)
