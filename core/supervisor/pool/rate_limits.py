"""A framework's own rate limits, which count for one pool.

A job that comes too soon is held in Redis, in order with others of its name. No turn is booked ahead: the pool lets
the first through when the limit that is in force then allows it.
"""

import math
from collections.abc import Callable, Container

from watchbill.core.ledger import Claim, Holds
from watchbill.core.ledger.holds import RateLimitLine

_LATE = 0.01  # a turn that is taken this late does not delay the next, or high rates could never be reached
_RETRY = 0.05  # until a turn is offered again, since another host may have taken the job that it was for
_UNLIMITED = 500  # jobs let through at once when their limit has been lifted


class RateLimits:
    def __init__(self, holds: Holds, rate_limit: Callable[[str], float | None], queues: Container[str]) -> None:
        self._holds, self._rate_limit, self._queues = holds, rate_limit, queues
        self._last_turn: dict[str, float] = {}  # by job name
        self._lines: dict[RateLimitLine, float] = {}  # to when each may next be offered a turn

    def has_held(self, queue: str, job: str) -> bool:
        return (queue, job) in self._lines and bool(self._rate_limit(job))

    def admits(self, claim: Claim, now: float) -> bool:
        """Whether the job may start now, which takes its turn. If not, the caller holds it."""
        job, line = claim.info.name, RateLimitLine(claim.queue, claim.info.name)
        if not (rate := self._rate_limit(job)):
            return True
        turn = self._next_turn(job)
        if turn > now or (line in self._lines and claim.held_for != "rate_limit"):
            self._lines.setdefault(line, 0)
            return False
        self._last_turn[job] = turn if now - turn <= _LATE else now
        if line in self._lines and 1 / rate < _RETRY:
            self._lines[line] = 0
        return True

    def find_held(self) -> None:
        """Other pools hold jobs too, and may be gone."""
        found = (line for line in self._holds.rate_limit_lines() if line.queue in self._queues)
        self._lines = {line: self._lines.get(line, 0) for line in found}

    def due_at(self, paused: Container[str]) -> float:
        times = (max(at, self._next_turn(line.job)) for line, at in self._lines.items() if line.queue not in paused)
        return min(times, default=math.inf)

    def give_turns(self, now: float, paused: Container[str]) -> list[str]:
        """Returns the queues that may now have a job to start."""
        offered: dict[str, str] = {}  # job name to queue
        # The line that was offered a turn longest ago goes first, so that two queues share one job's limit.
        for line, at in sorted(self._lines.items(), key=lambda entry: entry[1]):
            if line.queue in paused or max(at, self._next_turn(line.job)) > now:
                continue
            if line.job in offered:
                self._lines[line] = now + _RETRY / 2
                continue
            offered[line.job] = line.queue
            self._lines[line] = now + _RETRY
            if not self._holds.give_turns(line, 1 if self._rate_limit(line.job) else _UNLIMITED):
                del self._lines[line]
        return list(offered.values())

    def _next_turn(self, job: str) -> float:
        rate = self._rate_limit(job)
        return self._last_turn.get(job, -math.inf) + 1 / rate if rate else 0
