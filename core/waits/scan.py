"""Going through a database's keys in small steps, from where the last sample stopped."""

import math
import re
import time
from collections.abc import Iterator

from redis import Redis

from watchbill.core.waits.reader import ConnectionMemory

KEYS_PER_STEP = 1000
LAP_S = 40  # in which samples go once through the keys
MAX_STEPS = 2000  # in one sample
_STEPS_PER_SECOND = 100  # about a tenth of Redis's time
_SHORT_LAP = 50


def pages(redis: Redis, memory: ConnectionMemory, kind: str, start: str, steps: int) -> Iterator[list[bytes]]:
    """Pages of the keys of one type that begin with `start`, up to the end of the database."""
    pattern = re.sub(r"([*?\[\]\\])", r"\\\1", start) + "*"
    for _ in range(steps):
        memory.cursors[kind], page = redis.scan(memory.cursors.get(kind, 0), pattern, KEYS_PER_STEP, kind)
        yield page
        if not memory.cursors[kind]:
            return


class ListSearch:
    """Finds the lists whose keys begin with `start`, at a pace that grows with the database."""

    def __init__(self, redis: Redis, start: str) -> None:
        self._redis, self._start = redis, start
        self._searched_at: float | None = None

    def step(self, memory: ConnectionMemory, thorough: bool) -> Iterator[list[bytes]]:
        lap = self._redis.dbsize() // KEYS_PER_STEP + 2
        passed = math.inf if self._searched_at is None else time.monotonic() - self._searched_at
        self._searched_at = time.monotonic()
        if lap <= MAX_STEPS and (passed >= LAP_S or lap <= (_SHORT_LAP if thorough else 3)):
            memory.cursors["list"], steps = 0, 2 * lap
        else:
            steps = math.ceil(min(passed * lap / LAP_S, passed * _STEPS_PER_SECOND, MAX_STEPS)) + 1
        from_start = not memory.cursors.get("list")
        yield from pages(self._redis, memory, "list", self._start, steps)
        memory.swept = from_start and not memory.cursors["list"]
