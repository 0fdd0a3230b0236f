"""Going through the jobs that a ledger has, with their messages, in calls that stay short."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from watchbill.core.job import State
from watchbill.core.ledger.ledger import Ledger

BATCH = 200
LONGEST = 256 * 1024  # a longer message is left unread


class KeptJob(NamedTuple):
    """A job where it is kept, in the ledger or in the framework's own keys. What only its message says is empty."""

    queue: str
    state: State
    item: bytes | None  # the framework's list element; None if it is too long
    since: float | None = None
    due: float | None = None
    reason: str = ""  # of its hold or its failure
    gate: str = ""  # or the key that a failed job has left in doubt
    id: str = ""
    job: str = ""
    tags: Sequence[str] = ()
    error: str = ""


Batches = Iterator[list[KeptJob]]


class Contents:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def running(self, queue: str) -> Batches:
        return self._through("claim:", f"running:{queue}")

    def held(self, queue: str) -> Batches:
        for line in (f"blocked:{queue}", f"due:{queue}", *(f"lane:{k}" for k in self._ledger.transport.lists(queue))):
            yield from self._through("hold:", line)

    def at_gate(self, gate: str, offset: int, limit: int) -> list[KeptJob]:
        """Next to go first."""
        return self.holds(self._ledger.redis.zrange(f"{self._ledger.prefix}gate:{gate}", offset, offset + limit - 1))

    def in_turns(self, queue: str, offset: int, limit: int) -> tuple[list[KeptJob], int]:
        """Those that wait for their turn, next to go first, and how many there are in all."""
        ids, total = list[bytes](), 0
        for key in (f"{self._ledger.prefix}turns:{key}" for key in self._ledger.transport.lists(queue)):
            if (size := self._ledger.redis.zcard(key)) and len(ids) < limit:
                start = max(0, offset - total)
                ids += self._ledger.redis.zrange(key, start, start + limit - len(ids) - 1)
            total += size
        return self.holds(ids), total

    def holds(self, ids: Sequence[str | bytes]) -> list[KeptJob]:
        return self._read("hold:", ids)

    def failed(self) -> Batches:
        return self._through("failed:job:", "failed:all")

    def with_id(self, id: str) -> list[KeptJob]:
        """A claim cannot be found by its job's id."""
        return [*self.holds([id]), *self._read("failed:job:", [id])]

    def _through(self, kind: str, index: str) -> Batches:
        """From the last, since jobs leave at the other end."""
        key, offset = self._ledger.prefix + index, 0
        while ids := self._ledger.redis.zrevrange(key, offset, offset + BATCH - 1):
            yield self._read(kind, ids)
            offset += BATCH

    def _read(self, kind: str, ids: Sequence[str | bytes]) -> list[KeptJob]:
        found = []
        while ids:
            reply = self._ledger.ask("contents", kind, LONGEST, *ids[:BATCH])
            found += [_kept(row, reply.blob(row["item"]) if "item" in row else None) for row in reply["records"]]
            ids = ids[reply["read"] :]
        return found


def _kept(row: dict[str, Any], item: bytes | None) -> KeptJob:
    if "record" in row:
        failed = json.loads(row["record"])
        told = {name: failed[name] for name in ("reason", "job", "tags")}
        told["gate"] = failed["key"] or ""
        error = f"{failed['exception']}: {failed['error']}"
        return KeptJob(failed["queue"], "failed", item, float(row["at"]), id=row["key"], error=error, **told)
    if "reason" in row:
        terms = {"reason": row["reason"], "gate": row["gate"], "job": row["name"]}
        due = float(row["due"]) if "due" in row else None
        return KeptJob(row["queue"], "held", item, float(row["since"]), due, id="" if item else row["key"], **terms)
    named = {"id": row.get("id", ""), "job": row.get("name", ""), "tags": json.loads(row.get("tags", "[]"))}
    return KeptJob(row["queue"], "running", item, float(row["started"]) if "started" in row else None, **named)
