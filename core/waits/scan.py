"""Going through a database's keys in small steps, from where the last sample stopped."""

import re
from collections.abc import Iterator

from redis import Redis

from watchbill.core.waits.reader import ConnectionMemory

KEYS_PER_STEP = 1000
STEPS = 2  # in an ordinary sample


def scan(redis: Redis, memory: ConnectionMemory, kind: str, start: str, steps: int) -> Iterator[list[bytes]]:
    """Pages of the keys of one type that begin with `start`. With many steps, go once round if they allow it."""
    pattern = re.sub(r"([*?\[\]\\])", r"\\\1", start) + "*"
    cursor = memory.cursors.get(kind, 0)
    laps = 2 if cursor and steps > STEPS else 1
    for _ in range(steps):
        cursor, page = redis.scan(cursor, pattern, KEYS_PER_STEP, kind)
        memory.cursors[kind] = cursor
        yield page
        laps -= not cursor
        if not laps:
            return
