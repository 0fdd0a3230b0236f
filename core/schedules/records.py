"""One connection's records in the store. The files in lua/ list the keys."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from watchbill.core.redis.full_redis import Command
from watchbill.core.redis.scripts import Script, lua
from watchbill.core.redis.store import Store
from watchbill.core.schedules.record import Record

KEPT = 30 * 86400  # after the last watcher has stopped
_SAVE = Script(lua(__package__, "save"))


class Summary(NamedTuple):
    version: str = ""
    seen_at: float | None = None  # when a watcher last looked
    problem: str | None = None  # why it could not list the entries


class Records:
    def __init__(self, store: Store, connection: str) -> None:
        self._redis = store.redis
        self._records, self._summary, self._jobs, self._ends = (
            store.key("schedules", kind, connection) for kind in ("records", "summary", "jobs", "ends")
        )

    def summary(self) -> Summary:
        version, seen_at, problem = self._redis.hmget(self._summary, "version", "seen_at", "problem")
        return Summary((version or b"").decode(), seen_at and float(seen_at), problem.decode() if problem else None)

    def late(self) -> bytes | None:
        """A value that changes with the set of late entries."""
        return self._redis.hget(self._summary, "late")  # type: ignore[no-any-return]

    def any(self) -> bool:
        return bool(self._redis.exists(self._records))

    def all(self) -> dict[str, Record]:
        found = (Record.model_validate_json(text) for _, text in self._redis.hscan_iter(self._records, count=500))
        return {record.key: record for record in found}

    def ends(self) -> dict[bytes, bytes]:
        return dict(self._redis.hscan_iter(self._ends, count=500))

    def forget(self, keys: list[str]) -> None:
        self._redis.pipeline().hdel(self._records, *keys).hset(self._summary, "version", os.urandom(8).hex()).execute()

    def save(
        self,
        read: Summary,
        now: float,
        *,
        changed: Iterable[Record],
        removed: Iterable[str],
        counted: dict[bytes, bytes],
        watched: set[str] | None,
        late: int,
        problem: str | None,
    ) -> str | None:
        """Returns the new version, or None if another watcher came first. `watched` is None if it is as before."""
        version = os.urandom(8).hex()
        commands: list[Command] = [
            *(("HSET", self._records, each.key, each.model_dump_json(exclude_defaults=True)) for each in changed),
            *(("HDEL", self._records, key) for key in removed),
            *(("HDEL_IF", self._ends, *pair) for pair in counted.items()),
            *([] if watched is None else [("DEL", self._jobs), *(("SADD", self._jobs, each) for each in watched)]),
            ("HSET", self._summary, "version", version, "seen_at", now, "late", late, "problem", problem or ""),
            *(("EXPIRE", key, KEPT) for key in (self._records, self._summary, self._jobs)),
        ]
        words = (word for command in commands for word in (len(command), *command))
        return version if _SAVE(self._redis, self._summary, read.version, *words) else None
