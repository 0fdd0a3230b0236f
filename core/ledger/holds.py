"""Holds: the one way to say "not now". A held job is in Redis, with a reason, and never expires by itself."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from watchbill.core.errors import WatchbillError
from watchbill.core.job import HoldReason, JobInfo
from watchbill.core.ledger.ledger import Ledger


class Terms(NamedTuple):
    """Why a job is held and what ends the hold: a time, a gate, its turn, or a free process."""

    id: str
    name: str
    reason: HoldReason
    since: float | None = None  # when it began to wait; this orders a gate's line
    due: float | None = None
    gate: str | None = None
    last: bool | None = None  # it joins the end of its line, whatever its `since`
    value: str | None = None  # it takes turns with the jobs of its line that have other values
    undated: bool | None = None  # its message has no time, so it may have begun to wait before `since`

    @classmethod
    def until_due(cls, info: JobInfo) -> Self:
        return cls(info.id, info.name, "backoff" if info.retries else "countdown", due=info.due)

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in zip(self._fields, self, strict=True) if value is not None}

    def json(self) -> str:
        return json.dumps(self.given())


@dataclass(frozen=True, slots=True)
class HeldJob:
    id: str
    job: str
    queue: str
    reason: str
    since: float
    due: float | None
    gate: str | None


class HeldItem(NamedTuple):
    id: str
    item: bytes  # the framework's own list element
    cut: bool  # it has "..." in place of its middle


class RateLimitLine(NamedTuple):
    """The jobs of one name and queue that wait for their turn under the framework's own rate limit."""

    queue: str
    job: str

    @property
    def gate(self) -> str:
        return f"rate_limit:{len(self.queue.encode())}:{self.queue}:{self.job}"

    @classmethod
    def of(cls, gate: bytes) -> "RateLimitLine":
        _, length, names = gate.split(b":", 2)
        return cls(names[: int(length)].decode(), names[int(length) + 1 :].decode())


class Holds:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._redis, self._prefix = ledger.redis, ledger.prefix

    def add(self, queue: str, key: str, item: bytes, terms: Terms, once: str = "") -> None:
        """Hold a job that one of the framework's own workers has taken. A repeat with the same `once` does nothing."""
        self.ledger.run("hold", once, "", terms.json(), queue, key, item)

    def queues(self) -> set[str]:
        """The queues that have holds."""
        return {field.decode().partition(":")[2] for field in self._redis.hkeys(f"{self._prefix}held")}

    def unserved(self, among: Iterable[str] | None = None) -> list[str]:
        """The queues that no pool serves, by default among those that have holds."""
        queues = list(self.queues() if among is None else among)
        until, now = (self._redis.zmscore(f"{self._prefix}served", queues), self.ledger.now()) if queues else ([], 0)
        return [queue for queue, at in zip(queues, until, strict=True) if (at or 0) <= now]

    def gates(self, limit: int = 100) -> list[tuple[str, float]]:
        """The gates that have jobs waiting, with the time at which each is worth a look, soonest first."""
        found = self._redis.zrange(f"{self._prefix}gates", 0, limit - 1, withscores=True)
        return [(gate.decode(), at) for gate, at in found]

    def waiting_at(self, gate: str) -> tuple[int, float | None]:
        """How many jobs wait at a gate, and since when the first of them has."""
        key = f"{self._prefix}gate:{gate}"
        count, first = self._redis.pipeline(transaction=False).zcard(key).zrange(key, 0, 0, withscores=True).execute()
        if not first:
            return count, None
        # A line that goes by turns has no times in it.
        since, value = self._redis.hmget(f"{self._prefix}hold:".encode() + first[0][0], "since", "value")
        return count, first[0][1] if value is None else float(since)

    def counts_at(self, gates: Collection[str]) -> dict[str, int]:
        with self._redis.pipeline(transaction=False) as pipe:
            for gate in gates:
                pipe.zcard(f"{self._prefix}gate:{gate}")
            return dict(zip(gates, pipe.execute(), strict=True))

    def held_since(self, gate: str, moment: float) -> int:
        return int(self._redis.zcount(f"{self._prefix}gate:{gate}", "-inf", moment))

    def wake(self, gate: str, room: int, check_in: float) -> int:
        """Let up to `room` jobs through a gate, oldest first, less those that are already on their way."""
        return int(self.ledger.ask("wake", gate, room, check_in)["woken"])

    def rate_limit_lines(self) -> list[RateLimitLine]:
        return [RateLimitLine.of(gate) for gate in self._redis.zrange(f"{self._prefix}paced", 0, -1)]

    def give_turns(self, line: RateLimitLine, turns: int) -> bool:
        """Returns whether more jobs wait in the line."""
        return bool(self.ledger.ask("wake", line.gate, turns, 0)["more"])

    def promote(self, queue: str) -> tuple[int, float | None]:
        """Push due holds to the framework's lists, unless a supervisor will claim them where they are."""
        reply = self.ledger.ask("promote", queue, *self.ledger.transport.lists(queue))
        return reply["moved"], reply.get("due_in")

    def revoke(self, ids: Sequence[str], seconds: float) -> None:
        for start in range(0, len(ids), 500):
            self.ledger.run("revoke", seconds, *ids[start : start + 500])

    def revoked(self, limit: int) -> list[str]:
        """The revocations that lapse last."""
        found = self._redis.zrevrangebyscore(f"{self._prefix}revoked", "+inf", self.ledger.now(), 0, limit)
        return [id.decode() for id in found]

    def is_revoked(self, id: str) -> bool:
        return self._redis.zscore(f"{self._prefix}revoked", id) is not None

    def page(self, queue: str, offset: int = 0, limit: int = 50) -> list[HeldJob]:
        """A queue's holds: the lane, then those that wait for a turn or at a gate, then timed ones by due time."""
        found: list[tuple[bytes, float | None]] = []
        # All of a lane that goes by turns is in `blocked` too.
        lanes = [lane for lane in self._lanes(queue) if not self._redis.exists(f"{self._prefix}rounds:{lane}")]
        for line in [*lanes, f"blocked:{queue}", f"due:{queue}"]:
            if len(found) < limit:
                rows = self._redis.zrange(self._prefix + line, offset, offset + limit - len(found) - 1, withscores=True)
                found += [(id, at if line.startswith("due:") else None) for id, at in rows]
                offset = max(0, offset - self._redis.zcard(self._prefix + line))
        with self._redis.pipeline(transaction=False) as pipe:
            for id, _ in found:
                pipe.hmget(f"{self._prefix}hold:{id.decode()}", "name", "reason", "since", "gate")
            records = pipe.execute()
        return [
            HeldJob(id.decode(), name.decode(), queue, reason.decode(), float(since), due, gate.decode() or None)
            for (id, due), (name, reason, since, gate) in zip(found, records, strict=True)
            if reason and (gate or due or reason != b"rate_limit")  # format 1 has a rate-limited job in two lines
        ]

    def items(self, ids: Sequence[str], longest: int = 0) -> Iterator[HeldItem]:
        """Those of the jobs that are held, about a megabyte at a time. An element over `longest` bytes is cut."""
        while ids:
            reply = self.ledger.ask("hold_items", longest, *ids[:100])
            yield from (HeldItem(ids[job["place"]], reply.blob(job["item"]), job["cut"]) for job in reply["jobs"])
            ids = ids[reply["read"] :]

    def hand_back(self) -> int:
        """Give every held job to the framework, with its due time and in its order."""
        # Lanes are found by their keys, since a ledger that is known only by its URL may have other priority steps.
        pattern = "".join(f"\\{char}" if char in "*?[]\\" else char for char in self._prefix) + "lane:*"
        lanes = [key.decode().removeprefix(self._prefix) for key in self._redis.scan_iter(pattern, 1000)]
        # Each line goes to the front, so the lines that should run first go last.
        lines = [(queue, line) for queue in self.queues() for line in self._lines(queue)]
        known = {line for _, line in lines}
        return sum(self._empty(*each) for each in [*(("", lane) for lane in lanes if lane not in known), *lines])

    def hand_back_pool_holds(self, queue: str) -> int:
        """Give back the jobs that wait only for a pool: for their turn, beside the fast lane, or under a rate limit."""
        return sum(self._empty(queue, line) for line in self._pool_lines(queue))

    def size(self, queue: str) -> int:
        """How many jobs `clear` would drop."""
        summary = self.ledger.summaries([queue])[queue]
        waiting = summary.listed + (self.ledger.broker.depth(queue) if self.ledger.broker else 0)
        return waiting + sum(summary.held_by.values()) + int(self.ledger.run("clear_scheduled", queue, 0))

    def clear(self, queue: str) -> int:
        """Drop a queue's waiting, held and scheduled jobs. Running ones are left alone."""
        dropped = self.ledger.broker.purge(queue) if self.ledger.broker else 0
        dropped += sum(self._empty(queue, line, "drop") for line in self._lines(queue))
        # Bounded by the length now, so that a busy producer cannot keep us here.
        left = self.ledger.summaries([queue])[queue].listed
        for key in self.ledger.transport.lists(queue):
            while count := self.ledger.run("clear", queue, key, left):
                dropped, left = dropped + count, left - count
        scheduled = int(self.ledger.run("clear_scheduled", queue, 0))
        for _ in range(0, scheduled, 500):
            self.ledger.run("clear_scheduled", queue, 500)
        return dropped + scheduled

    def _lanes(self, queue: str) -> list[str]:
        return [f"lane:{key}" for key in self.ledger.transport.lists(queue)]

    def _pool_lines(self, queue: str) -> list[str]:
        turns = [f"turns:{key}" for key in self.ledger.transport.lists(queue)]
        rate_limited = [f"gate:{line.gate}" for line in self.rate_limit_lines() if line.queue == queue]
        return [*turns, *self._lanes(queue), *rate_limited]

    def _lines(self, queue: str) -> list[str]:
        return [*self._pool_lines(queue), f"blocked:{queue}", f"due:{queue}"]

    def _empty(self, queue: str, line: str, mode: str = "") -> int:
        total, more = 0, True
        while more:
            reply = self.ledger.ask("hand_back", queue, line, mode)
            total, more = total + reply["moved"], reply.get("more", False)
            if key := reply.get("refused"):
                raise WatchbillError(f'The key "{key}" is not a list, so the jobs that are held for it stay held.')
        return total
