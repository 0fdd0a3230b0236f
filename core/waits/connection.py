"""Sampling one connection: find its queues, read them, and work out what to store."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from watchbill.core.config import Config
from watchbill.core.figures import count
from watchbill.core.ledger import Holds
from watchbill.core.ledger.ledger import OWN_WORKER_SEEN_S
from watchbill.core.metrics import cells
from watchbill.core.metrics.buckets import FINE_STEP, Buckets
from watchbill.core.metrics.cells import MAX_QUEUES, Cell
from watchbill.core.policies.values import as_shown
from watchbill.core.project import Project
from watchbill.core.status import QueueStatus
from watchbill.core.waits.clock import Clock, carried_over
from watchbill.core.waits.flow import count_flow, is_recorded
from watchbill.core.waits.memory import CONNECTION, Change, Memories
from watchbill.core.waits.rates import Rates, Sampled
from watchbill.core.waits.reader import ConnectionMemory, Look, QueueMemory, Reading, open_reader
from watchbill.core.waits.rows import Supervision, gauges, queue_row

MAX_NAME = 256  # of a queue
_FORGET_AFTER = 86400  # an empty queue that nothing names any more
_HOLDS_EVERY = 10  # seconds between looks for queues that only the ledger knows
_WORKERS_EVERY = 5  # and between looks for other workers, while a queue is paused
_IDLE_CHARTED = 12  # idle queues, the latest to be busy, that have cells of their own; the others share one


@dataclass(slots=True)
class Sample:
    rows: list[QueueStatus] = field(default_factory=list)
    read: list[Sampled] = field(default_factory=list)  # those of them that have no error
    changes: dict[str, Change] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    alarm: str | None = None


class ConnectionSampler:
    def __init__(self, project: Project, name: str) -> None:
        self.name = name
        self.memories, self.rates = Memories(name), Rates(name)
        self._config, self._ledger = project.config, project.ledger(name)
        self._reader = open_reader(project.connections[name], self._ledger.redis, project.config.store.namespace)
        self._clock = Clock(self._ledger.redis)
        self._declared = {*self._ledger.transport.queues, *project.config.connections[name].queues}
        # A broker outside Redis may be unable to list its queues, and is then asked about each that might be its own.
        self._possible = _named_in_alerts(project.config, name) if project.connections[name].broker else set()
        self._thresholds: dict[str, float] = {}
        self._holds_read_at = self._workers_read_at = -math.inf
        self._unseen_workers = False

    def blank_rows(self, staffed: Iterable[str]) -> list[QueueStatus]:
        """The queues that we know of, for when they cannot be read."""
        return [self._row(queue) for queue in sorted({*self._declared, *staffed, *self.memories.texts} - {CONNECTION})]

    def sample(
        self,
        supervision: dict[str, Supervision],
        recorded: dict[str, int] | None,
        buckets: Buckets | None,
        thorough: bool,
    ) -> Sample:
        """`recorded` and `buckets` are None while the store cannot be read."""
        sample, texts = Sample(), self.memories.texts
        own = ConnectionMemory.model_validate_json(texts.get(CONNECTION, "{}"))
        began, adjust = self._clock.begin(own)
        swept, retimed = own.swept, partial(carried_over, own.jumps)
        named = self._named(own, {*supervision, *(recorded or ())}, thorough)
        queues = self._watched(named, supervision, sample.warnings)
        look = Look(began, own.at, thorough, self._ledger.summaries(queues), {}, swept)
        memories = {queue: QueueMemory.model_validate_json(texts.get(queue, "{}")) for queue in queues}
        for memory in memories.values():
            adjust(memory)
        ended = _include(look, memories, recorded)
        readings = self._reader.read(look)
        self._forget_recording(look, readings)
        sample.warnings, sample.alarm = [*sample.warnings, *look.warnings], look.alarm
        now = self._clock.now() if any(reading.oldest for reading in readings.values()) else began
        elapsed = None if own.at is None else max(1e-3, began - retimed(own.at))
        weight, bucket = min(elapsed or 1, FINE_STEP), began - began % FINE_STEP
        charted = self._charted(look, readings, supervision, bucket)

        idle_counted = elapsed is not None
        for queue, memory in memories.items():
            row, summary = self._row(queue), look.summaries[queue]
            if error := summary.error or readings[queue].error:
                row.error, idle_counted = error, False
                sample.rows.append(row)
                sample.changes[queue] = Change(memory.model_dump_json(exclude_defaults=True))
                continue
            reading = readings[queue]
            queue_row(
                row,
                summary,
                reading,
                supervision.get(queue) or Supervision(known=recorded is not None),
                memory,
                now,
                retimed,
            )
            if summary.backlog_of and not self._config.dashboard.hide_arguments:
                row.backlog_of = as_shown(summary.backlog_of)
            flow = count_flow(memory, summary, reading, ended[queue], look.last_seen(queue) and elapsed)
            total = flow.get(cells.TOTAL, {})
            active = row.depth != 0 or row.wait_s or row.running or total.keys() - {cells.COUNTED}
            if active:
                memory.busy_at = bucket
            elif queue not in texts or (row.held and not 0 <= bucket - memory.busy_at < _FORGET_AFTER / 2):
                memory.busy_at = bucket - FINE_STEP
            if queue not in named and began - retimed(memory.busy_at) > _FORGET_AFTER:
                sample.changes[queue] = Change("")
                continue
            change = sample.changes[queue] = Change(memory.model_dump_json(exclude_defaults=True))
            recording = {cells.RECORDED: weight} if is_recorded(memory, summary, began) else {}
            if not (active or queue in charted):
                idle_counted &= cells.COUNTED in total
            elif buckets:
                change.add(buckets.series(self.name, queue), gauges(row, weight) | recording, flow, elapsed or 0)
            version = began if active else (change.text, queue in charted and bucket)
            coverage = recording | ({cells.COUNTED: weight} if cells.COUNTED in total else {})
            sample.rows.append(row)
            sample.read.append(Sampled(row, version, coverage if flow else None))

        if unknown := [one.row.queue for one in sample.read if one.row.wait_s is None]:
            reason = readings[unknown[0]].unread or readings[unknown[0]].doubt
            sample.warnings.append(f"The wait is not known in {_some(unknown)} of {self.name}: {reason}.")
        self._doubt_pauses(sample.rows, thorough)
        own.at = began
        sample.changes[CONNECTION] = Change(own.model_dump_json(exclude_defaults=True))
        if buckets:
            idle: Cell = {cells.OLDEST: 0, f"{cells.DEPTH}/": weight}
            counted = {cells.TOTAL: {cells.COUNTED: elapsed}} if idle_counted and elapsed else {}
            sample.changes[CONNECTION].add(buckets.idle_series(self.name), idle, counted, elapsed or 0)
        self.memories.keep(sample.changes)
        self._clock.end()
        return sample

    def _forget_recording(self, look: Look, readings: dict[str, Reading]) -> None:
        """Once Watchbill is taken out of the workers, that no job is recorded no longer means that none ran."""
        quiet = [
            memory
            for queue, memory in look.memories.items()
            if readings[queue].stock_processes is None
            and look.now - memory.counters.get("recorded_at", look.now) > OWN_WORKER_SEEN_S
        ]
        for memory in quiet if quiet and not self._ledger.has_own_workers() else ():
            del memory.counters["recorded_at"]

    def _doubt_pauses(self, rows: list[QueueStatus], thorough: bool) -> None:
        paused = [row for row in rows if row.paused and not row.other_workers]
        if paused and (thorough or time.monotonic() - self._workers_read_at > _WORKERS_EVERY):
            self._workers_read_at, self._unseen_workers = time.monotonic(), self._reader.has_unseen_workers()
        for row in paused if self._unseen_workers else ():
            row.other_workers = None

    def _named(self, own: ConnectionMemory, staffed: set[str], thorough: bool) -> set[str]:
        named = self._declared | staffed
        named |= self._reader.discover(own, named | self._possible | set(self.memories.texts), thorough)
        if thorough or time.monotonic() - self._holds_read_at > _HOLDS_EVERY:
            self._holds_read_at = time.monotonic()
            named |= Holds(self._ledger).queues()
        return named

    def _watched(self, named: set[str], supervision: dict[str, Supervision], warnings: list[str]) -> list[str]:
        if long := sorted(queue for queue in named if len(queue) > MAX_NAME):
            warnings.append(f"{self.name} does not watch {_some(long)}: a name has at most {MAX_NAME} characters.")
        ranked = dict.fromkeys([*sorted(self._declared), *supervision, *self.memories.texts, *sorted(named)])
        queues = [queue for queue in ranked if queue != CONNECTION and len(queue) <= MAX_NAME]
        if rest := queues[MAX_QUEUES:]:
            warnings.append(f"{self.name} has more than {MAX_QUEUES:,} queues, and does not watch {_some(rest)}.")
        return sorted(queues[:MAX_QUEUES])

    @staticmethod
    def _charted(
        look: Look, readings: dict[str, Reading], supervision: dict[str, Supervision], bucket: float
    ) -> set[str]:
        """The queues that get cells even if they are idle, since the shared cell would say too little of them."""
        differing = (
            queue
            for queue, memory in look.memories.items()
            if memory.busy_at == bucket
            or queue in supervision
            or readings[queue].stock_processes
            or is_recorded(memory, look.summaries[queue], look.now)
        )
        return set(sorted(differing, key=lambda queue: -look.memories[queue].busy_at)[:_IDLE_CHARTED])

    def _row(self, queue: str) -> QueueStatus:
        if queue not in self._thresholds:
            if len(self._thresholds) > 2 * MAX_QUEUES:
                self._thresholds.clear()
            self._thresholds[queue] = self._config.threshold(self.name, queue)
        return QueueStatus(connection=self.name, queue=queue, threshold_s=self._thresholds[queue], held_by={})


def _named_in_alerts(config: Config, connection: str) -> set[str]:
    alerts = config.alerts
    names = [*config.waits, *config.connections[connection].waits, *alerts.expect_traffic]
    names += [*(rule.queue for rule in alerts.rules), *(name for route in alerts.routes for name in route.queue)]
    return {name for name in names if not set(name) & set("*?[")}


def _include(look: Look, memories: dict[str, QueueMemory], recorded: dict[str, int] | None) -> dict[str, int]:
    """Put the queues that can be read into the look. Returns how many attempts of each have been recorded."""
    ended = {}
    for queue, memory in memories.items():
        summary, before = look.summaries[queue], int(memory.counters.get("recorded", 0))
        ended[queue] = before if recorded is None else recorded.get(queue, 0)
        if summary.running or summary.pulled != memory.counters.get("pulled") or ended[queue] != before:
            look.touched.add(queue)
        if not summary.error:
            look.memories[queue] = memory
    return ended


def _some(queues: list[str]) -> str:
    named = ", ".join(repr(queue[:60]) for queue in queues[:3])
    return f"{count(len(queues), 'queue')} ({named}{', ...' if queues[3:] else ''})"
