"""Which of many quiet RQ queues to read in this sample.

Reading one takes eight commands. A queue with jobs is always read, so only rates and worker counts can lag.
"""

import math
from collections.abc import Iterator
from typing import Any

from redis import Redis

from watchbill.adapters.rq.queues.keys import Keys
from watchbill.core.waits.reader import Look

Row = dict[str, Any]  # from lua/look.lua

_FEW = 20  # so many quiet queues are all read
_LATEST, _IN_TURN, _TURN_SAMPLES = 5, 10, 40
_KEYS_PER_CALL = 500


class QuietQueues:
    def __init__(self, redis: Redis, keys: Keys) -> None:
        self._redis, self._keys = redis, keys
        self.rows: dict[str, Row] = {}  # as they were last read, the least recently first

    def due(self, look: Look) -> list[str]:
        """The queues to read now. For the others, `rows` still holds."""
        self.rows = {queue: row for queue, row in self.rows.items() if queue in look.memories}
        quiet = [queue for queue, row in self.rows.items() if _is_quiet(queue, row, look)]
        if look.thorough or len(quiet) <= _FEW:
            return list(look.memories)
        skipped = set(quiet[max(_IN_TURN, len(quiet) // _TURN_SAMPLES) :])
        skipped -= set(sorted(skipped, key=lambda queue: (look.memories[queue].busy_at, queue))[-_LATEST:])
        absent = {
            self._keys(kind, queue): queue
            for queue in skipped
            for kind in ("started", "scheduled")
            if not self.rows[queue][kind]
        }
        keys = list(absent)
        for start in range(0, len(keys), _KEYS_PER_CALL):
            skipped -= {absent[key] for key in self._existing(keys[start : start + _KEYS_PER_CALL])}
        return [queue for queue in look.memories if queue not in skipped]

    def note(self, queue: str, row: Row) -> None:
        self.rows.pop(queue, None)
        self.rows[queue] = row

    def _existing(self, keys: list[str]) -> Iterator[str]:
        found = self._redis.exists(*keys)
        if found == len(keys):
            yield from keys
        elif found:
            yield from self._existing(keys[: len(keys) // 2])
            yield from self._existing(keys[len(keys) // 2 :])


def _is_quiet(queue: str, row: Row, look: Look) -> bool:
    if "wrong_key" in row or row["length"] or row["running"] or row.get("moved"):
        return False
    due = row.get("next_due", math.inf) <= look.now + 1
    return not (due or look.summaries[queue].listed or queue in look.touched)
