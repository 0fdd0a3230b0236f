"""Sampling one connection: find its queues, read them, and work out what to store."""

from collections.abc import Iterable
from itertools import islice

from watchbill.core.ledger import Holds
from watchbill.core.metrics import cells
from watchbill.core.metrics.buckets import FINE_STEP, Buckets
from watchbill.core.metrics.cells import Cell
from watchbill.core.project import Project
from watchbill.core.status import QueueStatus
from watchbill.core.waits.flow import count_flow, is_recorded
from watchbill.core.waits.memory import CONNECTION, Change, Memories
from watchbill.core.waits.reader import ConnectionMemory, Look, QueueMemory
from watchbill.core.waits.rows import Staff, gauges, queue_row

MAX_QUEUES = 5000
_FORGET_AFTER = 86400  # an empty queue that nothing names any more
_HOLDS_EVERY = 10  # seconds between looks for queues that only the ledger knows


class ConnectionSampler:
    def __init__(self, project: Project, name: str) -> None:
        self.name = name
        self.memories = Memories(name)
        self.crowded = False  # there are more queues than we watch
        self._config, self._ledger = project.config, project.ledger(name)
        self._reader = self._ledger.broker.reader(self._ledger.redis, project.config.store.namespace)
        self._declared = {*self._ledger.broker.queues, *project.config.connections[name].queues}
        self._thresholds: dict[str, float] = {}
        self._holds_read_at = 0.0

    def blank_rows(self, staffed: Iterable[str]) -> list[QueueStatus]:
        """The queues that we know of, for when they cannot be read."""
        return [self._row(queue) for queue in sorted({*self._declared, *staffed, *self.memories.texts} - {CONNECTION})]

    def sample(
        self, staff: dict[str, Staff], recorded: dict[str, int] | None, buckets: Buckets | None, thorough: bool
    ) -> tuple[list[QueueStatus], dict[str, Change]]:
        """`recorded` and `buckets` are None while the store cannot be read."""
        texts = self.memories.texts
        own = ConnectionMemory.model_validate_json(texts.get(CONNECTION, "{}"))
        began = self._now()
        swept = not own.cursors.get("list")
        named = self._named(own, {*staff, *(recorded or ())}, began, thorough)
        queues = self._watched(named, staff)
        memories = {queue: QueueMemory.model_validate_json(texts.get(queue, "{}")) for queue in queues}
        look = Look(began, own.at, thorough, self._ledger.summaries(queues), memories, swept)
        readings = self._reader.read(look)
        now = self._now() if any(reading.oldest for reading in readings.values()) else began
        elapsed = None if own.at is None else max(1e-3, began - own.at)
        weight = min(elapsed or 1, FINE_STEP)

        rows, changes, idle_counted = [], {}, elapsed is not None
        for queue, memory in memories.items():
            row, summary, reading = self._row(queue), look.summaries[queue], readings[queue]
            queue_row(row, summary, reading, staff.get(queue) or Staff(known=recorded is not None), began, now)
            ended = int(memory.counters.get("recorded", 0)) if recorded is None else recorded.get(queue, 0)
            flow = count_flow(memory, summary, reading, ended, began, look.last_seen(queue) and elapsed)
            memory.oldest = reading.oldest.at if reading.oldest else None
            total = flow.get(cells.TOTAL, {})
            busy = row.depth or row.held or row.running or cells.ARRIVED in total or cells.DEPARTED in total
            if busy or queue not in texts:
                memory.busy_at = began - began % FINE_STEP
            if queue not in named and began - memory.busy_at > _FORGET_AFTER:
                changes[queue] = Change("")
                continue
            rows.append(row)
            change = changes[queue] = Change(memory.model_dump_json(exclude_defaults=True))
            recording = is_recorded(memory, summary, began)
            if not (recording or row.processes or began - memory.busy_at < FINE_STEP):
                idle_counted &= cells.COUNTED in total
            elif buckets:
                now_cell = gauges(row, weight) | ({cells.RECORDED: weight} if recording else {})
                change.add(buckets.series(self.name, queue), now_cell, flow, elapsed or 0)

        own.at = began
        changes[CONNECTION] = Change(own.model_dump_json())
        if buckets:
            idle: Cell = {cells.OLDEST: 0, f"{cells.DEPTH}/": weight}
            counted = {cells.TOTAL: {cells.COUNTED: elapsed}} if idle_counted and elapsed else {}
            changes[CONNECTION].add(buckets.idle_series(self.name), idle, counted, elapsed or 0)
        self.memories.keep(changes)
        return rows, changes

    def _named(self, own: ConnectionMemory, staffed: set[str], now: float, thorough: bool) -> set[str]:
        named = self._declared | staffed
        named |= self._reader.discover(own, named | set(self.memories.texts), thorough)
        if thorough or abs(now - self._holds_read_at) > _HOLDS_EVERY:
            self._holds_read_at = now
            named |= Holds(self._ledger).queues()
        return named

    def _watched(self, named: set[str], staff: dict[str, Staff]) -> list[str]:
        ranked = dict.fromkeys([*self._declared, *staff, *self.memories.texts, *named])
        ranked.pop(CONNECTION, None)
        self.crowded = len(ranked) > MAX_QUEUES
        return sorted(islice(ranked, MAX_QUEUES))

    def _now(self) -> float:
        seconds, micros = self._ledger.redis.time()
        return float(seconds + micros / 1e6)

    def _row(self, queue: str) -> QueueStatus:
        if queue not in self._thresholds:
            if len(self._thresholds) > 2 * MAX_QUEUES:
                self._thresholds.clear()
            self._thresholds[queue] = self._config.threshold(self.name, queue)
        return QueueStatus(connection=self.name, queue=queue, threshold_s=self._thresholds[queue], held_by={})
