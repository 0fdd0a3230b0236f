"""Reading RQ's queues with plain Redis commands: RQ's own accessors clean up as they count."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from redis import Redis, ResponseError

from watchbill.adapters.rq.queues.idle_queues import QuietQueues, Row
from watchbill.adapters.rq.queues.job_names import function_name
from watchbill.adapters.rq.queues.messages import timestamp
from watchbill.adapters.rq.queues.transport import RQTransport
from watchbill.core.ledger.reply import pairs
from watchbill.core.metrics.cells import MAX_QUEUES
from watchbill.core.redis.scripts import Script, lua
from watchbill.core.waits.lists import Move, add_losses, follow
from watchbill.core.waits.marks import LONGEST_WAIT, Mark, Since
from watchbill.core.waits.reader import BUDGET, CUT_FROM, ConnectionMemory, Look, Reading, Stored
from watchbill.core.waits.scan import ListSearch

_EXCERPT = Script(BUDGET, lua(__package__, "excerpt"))
_QUEUES_PER_CALL = 50
_IDS_CHECKED = 1000  # at the fronts of all the lists together, but 10 to 100 of each
_LIMIT_PAGES = 20


def _time(text: str) -> float | None:
    return timestamp(text.encode())


def _parse(reply: bytes) -> Any:
    return json.loads(reply.decode(errors="replace"))


class RQReader:
    def __init__(self, transport: RQTransport, redis: Redis, namespace: str) -> None:
        self._transport, self._redis, self._keys = transport, redis, transport.keys
        self._look, self._limited = (Script(transport.keys.lua, lua(__package__, name)) for name in ("look", "limited"))
        self._newest = Script(BUDGET, transport.keys.lua, lua(__package__, "newest"))
        self._lists = ListSearch(redis, transport.keys.around("queue")[0])
        self._quiet = QuietQueues(redis, transport.keys)

    def discover(self, memory: ConnectionMemory, known: set[str], thorough: bool) -> set[str]:
        keys: list[bytes] = []
        with suppress(ResponseError):  # something else has taken the set's key
            keys += islice(self._redis.sscan_iter(self._keys("queues"), count=1000), 4 * MAX_QUEUES)
        # RQ 2.0's `enqueue_many` leaves its queue out of that set.
        for page in self._lists.step(memory, thorough):
            keys += (key for key in page if not key.endswith(b":intermediate"))
        return {name for key in keys if (name := self._keys.name_in("queue", key.decode(errors="replace")))}

    def read(self, look: Look) -> dict[str, Reading]:
        moves = follow(self._redis, self._transport, "right", look)
        suspended, fresh = self._read_rows(look)
        readings = {}
        for queue, row in self._quiet.rows.items():
            if "wrong_key" in row:
                error = (
                    f'The key "{row["wrong_key"][:400]}" is a {row["wrong_type"]}, which is not what RQ keeps there.'
                )
                readings[queue] = Reading(look.now, error=error)
                continue
            move = moves[queue].get(0)
            reading = readings[queue] = Reading(
                look.now,
                ended=0,
                depth=row["length"] - row["gone"],
                suspended=suspended,
                stock_processes=row["workers"],
                running=row["running"],
                busy_elsewhere=max(0, row["busy"] - row["running"]),
                running_since=min(filter(None, map(_time, row["start_times"])), default=None),
                # Jobs that came since the lists were followed are the next sample's arrivals.
                level=min(row["length"], move.length if move else 0) + row["running"],
            )
            if queue in fresh:
                _add_ended(reading, row, look.memories[queue].counters)
            add_losses(reading, moves[queue].values())
            self._add_list(reading, row, move, look)
            _add_scheduled(reading, row)
        self._add_limited(readings, look)
        return readings

    def has_unseen_workers(self) -> bool:
        return False

    def waiting(self, queue: str, offset: int, limit: int) -> list[Stored]:
        key = self._transport.lists(queue)[0]
        ids = self._redis.lrange(key, offset, offset + limit - 1) if self._redis.type(key) == b"list" else []
        return [(id, data) for id, data in zip(ids, self._excerpts(ids), strict=True) if data]

    def _excerpts(self, ids: list[bytes]) -> list[dict[bytes, bytes]]:
        keys = [self._keys.of_job(id) for id in ids]
        found: list[dict[bytes, bytes]] = []
        while rest := keys[len(found) : len(found) + 100]:
            rows = _EXCERPT(self._redis, *rest)
            found += [pairs(flat) | ({CUT_FROM: b"%d" % size} if size else {}) for size, flat in rows]
        return found

    def _read_rows(self, look: Look) -> tuple[bool, set[str]]:
        """Whether RQ is suspended, and which queues were read."""
        queues, done, suspended = self._quiet.due(look), 0, False
        filled = sum(1 for summary in look.summaries.values() if summary.listed)
        window = min(100, max(10, _IDS_CHECKED // (filled or 1)))
        earliest = f"{datetime.fromtimestamp(max(0, look.now - LONGEST_WAIT), UTC):%Y-%m-%d}"
        while batch := queues[done : done + _QUEUES_PER_CALL]:
            asked = (part for queue in batch for part in (queue, _ended_from(look.memories[queue].counters, look.now)))
            suspended, rows = _parse(self._look(self._redis, window, earliest, *asked))
            for queue, row in zip(batch, rows, strict=False):
                self._quiet.note(queue, row)
            done += len(rows)
        return suspended, set(queues)

    def _add_list(self, reading: Reading, row: Row, move: Move | None, look: Look) -> None:
        for index, stamp in filter(None, row["jobs"]):
            if move and move.length:
                reading.waits_since(move.track.since(move.track.start + index, _time(stamp)))
            else:  # it came since the lists were followed, and has hardly waited
                reading.waits_since(Mark(0, look.now, look.now).since(_time(stamp)))
        if move and move.arrived and look.previous is not None:
            reading.arrived = move.arrived
            if (at_back := move.track.end - move.before.end) > 0:
                starts = self._newest(self._redis, move.key, look.to_class(at_back))
                reading.classes.update(map(function_name, starts))

    def _add_limited(self, readings: dict[str, Reading], look: Look) -> None:
        cursor, limits = "0", {}
        for _ in range(_LIMIT_PAGES):
            cursor, page = _parse(self._limited(self._redis, self._transport.key_prefix, cursor))
            limits.update(page)
            if cursor == "0":
                break
        for queue, jobs, since in (row for rows in limits.values() for row in rows):
            if queue in readings:
                readings[queue].held_by["rate_limit"] += jobs
                readings[queue].waits_since(Since(min(since, look.now), exact=True))


def _ended_from(counters: dict[str, float], now: float) -> int:
    """Of a queue that is new to us, only what has yet to expire can have ended since the last sample."""
    return int(min(counters.get("ended_from", now), now))


def _add_ended(reading: Reading, row: Row, counters: dict[str, float]) -> None:
    ended, failed = int(counters.get("ended", 0)), int(counters.get("failed", 0))
    if counters.get("ended_from", 0) > reading.now:  # the clock was put back, so the counts do not compare
        ended, failed = row["finished"] + row["failed"], row["failed"]
    elif ended and "failed" not in counters:  # an earlier release counted them together
        failed = min(ended, row["failed"])
    reading.failed = max(0, row["failed"] - failed)
    reading.ended = row["moved"] = max(0, row["finished"] - (ended - failed)) + reading.failed
    counters.update(
        ended=row["finished_next"] + row["failed_next"], failed=row["failed_next"], ended_from=row["ended_from"]
    )


def _add_scheduled(reading: Reading, row: Row) -> None:
    if later := row["scheduled"] - row["due"]:
        reading.held_by["countdown"] = later
    reading.depth += row["due"]
    # A job that was scheduled for the past has waited only since it was made.
    overdue = [max(due, _time(created) or 0) for due, created in row.get("overdue", ())]
    for since in overdue:
        # One that seems to come from the future says as little as one from the year 1.
        reading.waits_since(Since(since if since < reading.now + 60 else 0, exact=True))
    reading.overdue_since = min((since for since in overdue if since > reading.now - LONGEST_WAIT), default=None)
