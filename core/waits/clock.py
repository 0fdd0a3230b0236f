"""Redis's clock, by which waits are measured, and what to do when somebody sets it."""

import time
from collections.abc import Callable

from redis import Redis

from watchbill.core.waits.marks import Mark, Since
from watchbill.core.waits.reader import ConnectionMemory, QueueMemory

_LEAST_STEP = 2.0
_DRIFT = 0.001  # between two clocks that nobody sets
_JUMPS_KEPT = 5


def carried_over(jumps: list[tuple[float, float]], moment: float) -> float:
    """A time from before the clock was put forward, as the clock would show it now."""
    for old, new in jumps:
        moment = moment + new - old if moment <= old else max(moment, new)
    return moment


class Clock:
    """Notices a step by comparing Redis's clock with this process's monotonic one."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._last: tuple[float, float] | None = None  # Redis's time, and the monotonic time just before it
        self._pending: tuple[float, float] | None = None

    def now(self) -> float:
        seconds, micros = self._redis.time()
        return float(seconds + micros / 1e6)

    def begin(self, own: ConnectionMemory) -> tuple[float, Callable[[QueueMemory], None]]:
        """The time at which a sample begins, and what brings a queue's memory into line with the clock."""
        asked, now = time.monotonic(), self.now()
        last, last_asked = self._last or (now, asked)
        passed = time.monotonic() - last_asked
        step = now - last - passed
        if step > _LEAST_STEP + passed * _DRIFT and not any(new > last for _, new in own.jumps):
            own.jumps = [*own.jumps[1 - _JUMPS_KEPT :], (last, last + step)]
        self._pending = now, asked
        if own.at is None or own.at - now < _LEAST_STEP:
            return now, lambda _: None
        jumps, back = own.jumps, min(step, now - own.at)
        own.at, own.jumps = own.at + back, []

        def put_back(memory: QueueMemory) -> None:
            # Another sampler may have done it already.
            if max(memory.busy_at, *(track.marks[-1].seen for track in memory.lists.values()), 0) > now + _LEAST_STEP:
                _retime(memory, lambda moment: min(now, carried_over(jumps, moment) + back))

        return now, put_back

    def end(self) -> None:
        """The sample is complete. One that fails keeps nothing, so the next must see the same step."""
        self._last = self._pending


def _retime(memory: QueueMemory, moved: Callable[[float], float]) -> None:
    memory.busy_at, memory.oldest = moved(memory.busy_at), memory.oldest and moved(memory.oldest)
    memory.taken = {tag: Since(moved(since.at), since.exact) for tag, since in memory.taken.items()}
    memory.counters |= {name: moved(value) for name, value in memory.counters.items() if name.endswith("_at")}
    for track in memory.lists.values():
        track.stamps_moved += moved(track.marks[0].seen) - track.marks[0].seen
        track.marks = [Mark(mark.end, mark.after and moved(mark.after), moved(mark.seen)) for mark in track.marks]
        track.oldest = track.oldest and Since(moved(track.oldest.at), track.oldest.exact)
        track.read_to, track.runs = track.start, []
