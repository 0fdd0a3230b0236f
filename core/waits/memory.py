"""Keeping one connection's memories in the store, with a copy here that serves while the store does not."""

import json
from dataclasses import dataclass, field
from typing import Any

from watchbill.core.metrics.buckets import FINE_STEP, MERGE, Buckets
from watchbill.core.metrics.cells import Cell
from watchbill.core.redis.scripts import Script, lua

CONNECTION = ""  # the field of the connection's own memory; the others are queues
KEPT = 7 * 86400
_SPREAD_OVER = 5  # seconds between samples beyond which what happened is spread over the gap
_LONGEST_GAP = 3600
_CELLS_PER_CALL = 60
_SAVE = Script(MERGE, lua(__package__, "save"))


@dataclass(slots=True)
class Change:
    text: str  # the memory as JSON, or "" to forget it
    entries: list[dict[str, Any]] = field(default_factory=list)

    def add(self, series: str, gauges: Cell, flow: dict[str, Cell], elapsed: float) -> None:
        """Gauges hold for now. The flow happened at some time since the last sample."""
        if elapsed <= _SPREAD_OVER:
            self.entries.append(_entry(series, 0, flow | {"": flow.get("", {}) | gauges}, exact=True))
            return
        self.entries.append(_entry(series, 0, {"": gauges}, exact=True))
        if any(flow.values()):
            covered = min(elapsed, _LONGEST_GAP)
            # By the second as far back as the sliding minute reaches.
            fine = min(int(covered), 60)
            slices = [(ago, 1.0) for ago in range(fine - 1)]
            slices += [(ago, min(FINE_STEP, covered - ago)) for ago in range(fine - 1, int(covered), FINE_STEP)]
            for ago, seconds in slices:
                part = {job: {name: n * seconds / elapsed for name, n in cell.items()} for job, cell in flow.items()}
                self.entries.append(_entry(series, ago, part, exact=seconds < 2))


def _entry(series: str, ago: float, cells: dict[str, Cell], *, exact: bool) -> dict[str, Any]:
    return {"series": series, "ago": ago, "cells": cells, "exact": exact}


class Memories:
    def __init__(self, connection: str) -> None:
        self._connection = connection
        self.texts: dict[str, str] = {}
        self._stored: dict[str, str] | None = None  # what the store holds, if we know

    def load(self, buckets: Buckets) -> dict[str, int]:
        """Catch up with other samplers. Returns the workers' counts of ended attempts, by queue."""
        redis, key = buckets.store.redis, buckets.store.key("waits", self._connection)
        pipe = redis.pipeline(transaction=False).hget(key, CONNECTION).hgetall(buckets.ended_key(self._connection))
        last, ended = pipe.execute()
        if self._stored is None or self._stored.get(CONNECTION, "") != (last or b"").decode():
            self._stored = {name.decode(): text.decode() for name, text in redis.hscan_iter(key, count=200)}
            # A store that has lost everything must not make us forget how long jobs have waited.
            self.texts = dict(self._stored or self.texts)
        return {queue.decode(): int(count) for queue, count in ended.items()}

    def keep(self, changes: dict[str, Change]) -> None:
        self.texts = {name: change.text for name, change in changes.items() if change.text}

    def save(self, buckets: Buckets, changes: dict[str, Change]) -> None:
        """The connection's own memory must come last: it tells other samplers that there is news."""
        stored = self._stored or {}
        batches: list[list[dict[str, Any]]] = [[]]
        size = 0
        for name, change in changes.items():
            was = stored.get(name, "")
            if change.entries or change.text != was:
                if size >= _CELLS_PER_CALL:
                    batches.append([])
                    size = 0
                batches[-1].append({"field": name, "was": was, "becomes": change.text, "entries": change.entries})
                size += 1 + len(was) // 2000 + sum(len(entry["cells"]) for entry in change.entries)
        key = buckets.store.key("waits", self._connection)
        lost = sum(_SAVE(buckets.store.redis, buckets.layout, key, KEPT, json.dumps(batch)) for batch in batches)
        self._stored = None if lost else dict(self.texts)
