"""Where cells are kept: in expiring buckets of ten seconds, and in snapshots that last for the retention."""

import json
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from watchbill.core.config import Config
from watchbill.core.metrics import cells
from watchbill.core.metrics.cells import Cell
from watchbill.core.redis.scripts import Script, lua
from watchbill.core.redis.store import Store, for_each

FINE_STEP = 10
_FINE_KEPT = 3600
_READS_PER_CALL = 500

MERGE = lua(__package__, "merge")
_READ = Script(lua(__package__, "read"))

Timeline = dict[int, Cell]  # by the bucket's start


class Window(NamedTuple):
    """The buckets that cover the last `span` seconds."""

    step: int
    now: float
    span: float

    @property
    def first_second(self) -> int:
        return int(self.now - self.span) + 1

    @property
    def starts(self) -> range:
        return range(self.first_second - self.first_second % self.step, int(self.now) + 1, self.step)

    def total(self, timeline: Timeline) -> Cell:
        first, into = self.starts[0], self.first_second % self.step
        return cells.combine(
            cells.from_second(cell, into, self.step) if into and start == first else cell
            for start, cell in timeline.items()
        )


class Buckets:
    def __init__(self, store: Store, config: Config) -> None:
        self.store = store
        self.retention = math.ceil(config.metrics.retention)
        snapshot = math.ceil(config.metrics.snapshot_interval)
        # A minute is always kept: the rates in `status` are read from it.
        fine_kept = self.retention if snapshot == FINE_STEP else min(_FINE_KEPT, self.retention)
        self.tiers = {FINE_STEP: max(60, fine_kept)}
        self.tiers.setdefault(snapshot, self.retention)
        self.prefix = store.key("metrics") + ":"
        self.layout = json.dumps(
            {
                "tiers": list(self.tiers.items()),
                "classes": cells.MAX_JOB_CLASSES,
                "other": cells.OTHER_JOBS,
                "by_second": cells.BY_SECOND,
                "prefix": self.prefix,
                "max_bytes": (config.metrics.max_mb or 0) * 2**20,
            }
        )
        self._key = lru_cache(maxsize=20_000)(store.key)  # quoting is slow, and every sample asks again
        self.slow_calls = self.prefix + "slow"

    def series(self, connection: str, queue: str) -> str:
        return self._key("metrics", "queue", connection, queue)

    def idle_series(self, connection: str) -> str:
        """What holds for each of a connection's idle queues, which have no cells of their own."""
        return self._key("metrics", "idle", connection)

    def window(self, span: float, now: float | None = None, step: float | None = None) -> Window:
        """In the finest buckets that reach back so far, or in snapshots if they divide `step`."""
        if not span >= 1:
            raise ValueError(f"span must be at least 1 second, not {span!r}")
        span = min(span, max(self.tiers.values()))
        reaching = [size for size, kept in self.tiers.items() if kept >= span]
        dividing = [size for size in reaching if step and step % size == 0]
        return Window(max(dividing, default=reaching[0]), self.store.now() if now is None else now, span)

    def read(self, series: Sequence[str], window: Window, job: str = cells.TOTAL) -> list[Timeline]:
        """One job class's timeline in each of the series."""
        found: list[Timeline] = [{} for _ in series]
        for index in range(0, len(window.starts), _READS_PER_CALL):
            starts = window.starts[index : index + _READS_PER_CALL]
            batch = _READS_PER_CALL // len(starts)
            for first in range(0, len(series), batch):
                text = _READ(self.store.redis, window.step, starts[0], starts[-1], job, *series[first : first + batch])
                for timeline, row in zip(found[first : first + batch], json.loads(text), strict=True):
                    timeline.update((int(start), cell) for start, cell in row.items())
        return found

    def read_queues(self, connection: str, queues: Sequence[str], window: Window) -> list[Timeline]:
        """Each queue's totals, with the times at which it was watched and idle filled in."""
        idle, *found = self.read([self.idle_series(connection), *(self.series(connection, q) for q in queues)], window)
        return [idle | timeline for timeline in found]

    def read_classes(self, series: str, window: Window) -> dict[str, Cell]:
        """Every job class of one series, summed over the window."""
        hashes = for_each(self.store.redis, "hgetall", (f"{series}:{window.step}:{start}" for start in window.starts))
        timelines: dict[str, Timeline] = {}
        for start, fields in zip(window.starts, hashes, strict=True):
            for job, text in fields.items():
                timelines.setdefault(job.decode(), {})[start] = json.loads(text)
        return {job: window.total(timeline) for job, timeline in timelines.items() if job != cells.TOTAL}

    def recorded(self, connection: str, since: float) -> list[str]:
        """The queues in which a job has ended since then."""
        key = self.store.key("metrics", "recorded", connection)
        return [queue.decode() for queue in self.store.redis.zrangebyscore(key, since, "+inf")]

    def ended_key(self, connection: str) -> str:
        return self._key("metrics", "ended", connection)
