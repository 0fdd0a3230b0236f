"""The workers' side of the repository: gather in memory, and send in batches."""

import json
import logging
import os
import threading
import time
from collections import deque
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from watchbill.core.config import Config
from watchbill.core.groups import counting
from watchbill.core.history.writer import APPEND, Writer
from watchbill.core.job import UNKNOWN_JOB, UNKNOWN_QUEUE, JobRun, clean_name
from watchbill.core.metrics import cells, totals
from watchbill.core.metrics.buckets import MERGE, Buckets
from watchbill.core.metrics.cells import Cell
from watchbill.core.redis.scripts import Script, lua
from watchbill.core.redis.store import Store
from watchbill.core.schedules.ends import WHICH_ARE_PERIODIC, note_ends

log = logging.getLogger("watchbill.metrics")

MAX_BACKLOG_BYTES = 8 << 20
_BATCH_RUNS, _BATCH_CELLS = 500, 100  # so that no batch holds Redis for long
_OLDEST_COUNTED = 480  # seconds; RQ forgets a success sooner than a failure, so older ends would be mostly failures
_LONGEST = 3 * 365 * 86400  # a longer wait or runtime comes from a wrong clock
_SENDING_S = 0.25  # of one flush; after an outage the rest of the backlog goes with the next ones
_NOT_DONE = {"failed": cells.FAILED, "retried": cells.RETRIED, "dropped": cells.DROPPED}
_RECORD = Script(
    MERGE, counting.COUNT_GROUPS, totals.ADD_TOTALS, APPEND, lua(__package__, "record"), WHICH_ARE_PERIODIC
)


def _add(cell: Cell, name: str, amount: float = 1) -> None:
    cell[name] = cell.get(name, 0) + amount


def _raise_to(cell: Cell, name: str, value: float) -> None:
    cell[name] = max(cell.get(name, value), value)


def _add_runtime(cell: Cell, seconds: float) -> None:
    _add(cell, cells.bin_of(cells.RUNTIME_BINS, seconds))
    _add(cell, cells.RUNTIME, seconds)
    _add(cell, cells.RUNTIME_SQUARES, seconds**2)
    _raise_to(cell, cells.RUNTIME_MAX, seconds)
    _raise_to(cell, cells.RUNTIME_MIN_NEGATED, -seconds)


def _add_run(cell: Cell, run: JobRun) -> None:
    _add(cell, cells.ENDED)
    if run.outcome in _NOT_DONE:
        _add(cell, _NOT_DONE[run.outcome])
    if run.second_hand:
        _add(cell, cells.SECOND_HAND)
    if run.in_registry:
        _add(cell, cells.IN_REGISTRY)
    if run.runtime_s is not None:
        _add_runtime(cell, max(0, run.runtime_s))
    if run.wait_s is not None:
        _add(cell, cells.bin_of(cells.WAIT_BINS, run.wait_s))
        _raise_to(cell, cells.WAIT_MAX, max(0, run.wait_s))


def _believable(seconds: float | None) -> float | None:
    return seconds if seconds is not None and abs(seconds) < _LONGEST else None


def _counts(run: JobRun) -> bool:
    """Otherwise it is only for the history."""
    unnamed = run.second_hand and run.outcome == "dropped" and run.job == UNKNOWN_JOB
    return run.attempt > 0 and run.reason != "unseen" and run.ended_ago < _OLDEST_COUNTED and not unnamed


def _news(queue: str, total: Cell) -> float:
    """How many of these ends the sampler has no other way to count."""
    return 0 if queue == UNKNOWN_QUEUE else total[cells.ENDED] - total.get(cells.IN_REGISTRY, 0)


class Recorder:
    """Safe to share between threads. After a fork the child starts empty."""

    def __init__(self, store: Store, config: Config) -> None:
        self._buckets, self._config = Buckets(store, config), config
        self._reset()

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._gathering, self._sending = threading.Lock(), threading.Lock()
        self._runs: list[JobRun] = []
        self._cells: dict[tuple[str, str, int, str], Cell] = {}  # by connection, queue, seconds ago and job
        self._history = Writer(self._buckets.store, self._config)
        self._slow: dict[str, Cell] = {}
        self._backlog: deque[tuple[float, str, list[JobRun]]] = deque()
        self._backlog_bytes = 0
        self._resume_at = 0.0
        self._failing = False

    def add(self, run: JobRun) -> None:
        self._notice_fork()
        if (run.wait_s, run.runtime_s) != (believed := (_believable(run.wait_s), _believable(run.runtime_s))):
            run = replace(run, wait_s=believed[0], runtime_s=believed[1])
        with self._gathering:
            self._history.add(run)
            if _counts(run):
                _add_run(self._cells.setdefault((run.connection, run.queue, int(run.ended_ago), run.job), {}), run)
                self._runs.append(run)
            self._close_if_full()

    def add_slow_call(self, connection: str, queue: str, job: str, host: str, path: str, seconds: float) -> None:
        """Calls are summed by job class and host. The path is not stored: it can hold ids and secrets."""
        self._notice_fork()
        with self._gathering:
            cell = self._slow.setdefault(json.dumps([clean_name(job), clean_name(host)]), {})
            _add(cell, cells.ENDED)
            _add_runtime(cell, seconds)
            self._close_if_full()

    def flush(self) -> bool:
        """True if all is stored. Never raises: what is not goes with a later flush, under the time when it happened."""
        self._notice_fork()
        began = time.monotonic()
        try:
            with self._gathering:
                self._close()
            if began >= self._resume_at:
                with self._sending:
                    self._send()
        except Exception as error:
            # A Redis that hangs may have a tenth of a worker's time, and no more.
            lost = time.monotonic() - began
            self._resume_at = began + 10 * lost if lost > 0.5 else 0
            if not self._failing:
                log.warning("Metrics cannot be stored for now: %s", error)
            self._failing = True
        return not self._backlog

    def _notice_fork(self) -> None:
        if self._pid != os.getpid():
            self._reset()

    def _close_if_full(self) -> None:
        cells_full = len(self._cells) + len(self._slow) >= _BATCH_CELLS
        if len(self._runs) >= _BATCH_RUNS or cells_full or self._history.full:
            self._close()

    def _close(self) -> None:
        """Turn what has been gathered into a batch at the end of the backlog."""
        if not (self._runs or self._slow) and self._history.empty:
            return
        runs, gathered, slow = self._runs, self._cells, self._slow
        self._runs, self._cells, self._slow = [], {}, {}
        by_queue: dict[tuple[str, str, int], dict[str, Cell]] = {}
        for (connection, queue, ago, job), cell in gathered.items():
            classes = by_queue.setdefault((connection, clean_name(queue), ago), {})
            for name in (clean_name(job) or UNKNOWN_JOB, cells.TOTAL):
                classes[name] = cells.combine([classes.get(name, {}), cell])
        entries: list[dict[str, Any]] = [
            {"series": self._buckets.series(connection, queue), "cells": classes, "ago": ago, "exact": True}
            | {"connection": quote(connection, safe=""), "queue": queue, "ended": _news(queue, classes[cells.TOTAL])}
            for (connection, queue, ago), classes in by_queue.items()
        ]
        if slow:
            entries.append({"series": self._buckets.slow_calls, "cells": slow, "ago": 0, "exact": True})
        limits = {"retention": self._buckets.retention, "queues": cells.MAX_QUEUES}
        parts = {"groups": counting.changes(runs), "totals": totals.changes(runs), "history": self._history.close()}
        head = {"id": os.urandom(8).hex(), "periodic": self._buckets.store.key("schedules", "jobs", "")}
        text = json.dumps({**head, "entries": entries, **limits, **parts})
        self._backlog.append((time.monotonic(), text, runs))
        self._backlog_bytes += len(text)
        while self._backlog_bytes > MAX_BACKLOG_BYTES:
            self._backlog_bytes -= len(self._backlog.popleft()[1])

    def _send(self) -> None:
        buckets = self._buckets
        with self._gathering:
            left = len(self._backlog)
        deadline = time.monotonic() + _SENDING_S
        for _ in range(left):
            with self._gathering:
                if not self._backlog or time.monotonic() > deadline:
                    return
                batch = self._backlog[0]
            age = time.monotonic() - batch[0]
            periodic = _RECORD(buckets.store.redis, buckets.layout, buckets.prefix, age, batch[1])
            if periodic != []:  # None for a batch that was stored before, whose reply was lost
                ends = (run for run in batch[2] if periodic is None or clean_name(run.job).encode() in periodic)
                note_ends(buckets.store, ends, age)
            self._failing = False
            with self._gathering:
                if self._backlog and self._backlog[0] is batch:
                    self._backlog_bytes -= len(self._backlog.popleft()[1])
