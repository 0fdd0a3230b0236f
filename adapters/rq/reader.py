"""Reading RQ's queues with plain Redis commands: RQ's own accessors clean up as they count."""

import json
from collections.abc import Iterator
from typing import Any

from redis import Redis

from watchbill.adapters.rq.broker import RQBroker, function_name, timestamp
from watchbill.core.scripts import Script, lua
from watchbill.core.waits.lists import Move, follow
from watchbill.core.waits.marks import Mark, Since
from watchbill.core.waits.reader import ConnectionMemory, Look, Reading, Stored
from watchbill.core.waits.scan import STEPS, scan

_LOOK, _NEWEST, _LIMITED = (Script(lua(__package__, name)) for name in ("look", "newest", "limited"))
_QUEUES_PER_CALL = 50
_IDS_CHECKED = 1000  # at the fronts of all the lists together, but 10 to 100 of each
_LIMIT_PAGES = 20
_THOROUGH_STEPS = 20


def _time(text: str) -> float | None:
    return timestamp(text.encode())


def _parse(reply: bytes) -> Any:
    return json.loads(reply.decode(errors="replace"))


class RQReader:
    def __init__(self, broker: RQBroker, redis: Redis) -> None:
        self._broker, self._redis, self._prefix = broker, redis, broker.key_prefix

    def discover(self, memory: ConnectionMemory, known: set[str], thorough: bool) -> set[str]:
        start = f"{self._prefix}:queue:"
        keys = list(self._redis.sscan_iter(f"{self._prefix}:queues", count=1000))
        # RQ 2.0's `enqueue_many` leaves its queue out of that set.
        for page in scan(self._redis, memory, "list", start, _THOROUGH_STEPS if thorough else STEPS):
            keys += (key for key in page if not key.endswith(b":intermediate"))
        names = (key.decode(errors="replace") for key in keys)
        return {name.removeprefix(start) for name in names if name.startswith(start)}

    def read(self, look: Look) -> dict[str, Reading]:
        moves = follow(self._redis, self._broker, "right", look)
        readings = {}
        for queue, suspended, row in self._rows(look):
            move = moves[queue].get(0)
            reading = readings[queue] = Reading(
                depth=row["length"] - row["gone"],
                suspended=suspended,
                stock_processes=row["workers"],
                running=row["running"],
                busy_elsewhere=max(0, row["busy"] - row["running"]),
                running_since=min(filter(None, map(_time, row["started"])), default=None),
                # Jobs that came since the lists were followed are the next sample's arrivals.
                level=min(row["length"], move.length if move else 0) + row["running"],
            )
            counters = look.memories[queue].counters
            reading.ended = max(0, row["ended"] - int(counters.get("ended", 0)))
            counters.update(ended=row["ended_next"], ended_from=row["ended_from"])
            self._add_list(reading, row, move, look)
            _add_scheduled(reading, row)
        self._add_limited(readings, look)
        return readings

    def waiting(self, queue: str, offset: int, limit: int) -> list[Stored]:
        ids = self._redis.lrange(self._broker.lists(queue)[0], offset, offset + limit - 1)
        with self._redis.pipeline(transaction=False) as pipe:
            for id in ids:
                pipe.hgetall(f"{self._prefix}:job:".encode() + id)
            return [(id, data) for id, data in zip(ids, pipe.execute(), strict=True) if data]

    def _rows(self, look: Look) -> Iterator[tuple[str, bool, dict[str, Any]]]:
        queues, done = list(look.memories), 0
        # Of a queue that is new to us, only what has yet to expire can have ended since the last sample.
        default = int(look.now)
        filled = sum(1 for summary in look.summaries.values() if summary.listed)
        window = min(100, max(10, _IDS_CHECKED // (filled or 1)))
        while batch := queues[done : done + _QUEUES_PER_CALL]:
            asked = (part for q in batch for part in (q, int(look.memories[q].counters.get("ended_from", default))))
            suspended, rows = _parse(_LOOK(self._redis, self._prefix, window, *asked))
            yield from ((queue, suspended, row) for queue, row in zip(batch, rows, strict=False))
            done += len(rows)

    def _add_list(self, reading: Reading, row: dict[str, Any], move: Move | None, look: Look) -> None:
        for index, stamp in filter(None, row["jobs"]):
            # A job that came since the lists were followed has hardly waited.
            mark = move.track.mark(move.track.start + index) if move and move.length else Mark(0, look.now, look.now)
            reading.waits_since(mark.since(_time(stamp)))
        if move and move.arrived and look.previous is not None:
            reading.arrived = move.arrived
            if (at_back := move.track.end - move.before.end) > 0:
                starts = _NEWEST(self._redis, self._prefix, move.key, look.to_class(at_back))
                reading.classes.update(map(function_name, starts))

    def _add_limited(self, readings: dict[str, Reading], look: Look) -> None:
        cursor, limits = "0", {}
        for _ in range(_LIMIT_PAGES):
            cursor, page = _parse(_LIMITED(self._redis, self._prefix, cursor))
            limits.update(page)
            if cursor == "0":
                break
        for queue, jobs, since in (row for rows in limits.values() for row in rows):
            if queue in readings:
                readings[queue].held_by["rate_limit"] += jobs
                readings[queue].waits_since(Since(min(since, look.now), exact=True))


def _add_scheduled(reading: Reading, row: dict[str, Any]) -> None:
    if later := row["scheduled"] - row["due"]:
        reading.held_by["countdown"] = later
    reading.depth += row["due"]
    # A job that was scheduled for the past has waited only since it was made.
    if overdue := [max(due, _time(created) or 0) for due, created in row.get("overdue", ())]:
        reading.overdue_since = min(overdue)
        reading.waits_since(Since(reading.overdue_since, exact=True))
