"""Reading what has been counted of each group."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from watchbill.core.groups.counting import COUNT_GROUPS, changes, member_field
from watchbill.core.job import JobRun, Outcome, clean_name
from watchbill.core.redis.scripts import Script
from watchbill.core.redis.store import Store, for_each

_COUNTS = ("done", "failed", "dropped", "open", "least")
_FIELDS = ("connection", "job", "first_at", "callback", "callback_id", "callback_outcome", *_COUNTS)
_COUNT = Script(COUNT_GROUPS, "count_groups(ARGV[1], cjson.decode(ARGV[2]), ARGV[3], ARGV[4])")


class GroupRecord(NamedTuple):
    """What the framework itself has stored about a group."""

    size: int | None = None
    whole: bool = True  # False if `size` is only a lower bound
    members: Mapping[str, Outcome | None] | None = None  # all that it still has, by id; None for one that has not ended


class Callback(NamedTuple):
    job: str
    id: str | None  # these two are None until an attempt at it has ended
    outcome: str | None


@dataclass(frozen=True, slots=True)
class GroupProgress:
    id: str
    connection: str
    job: str  # the class of its latest member
    done: int
    failed: int
    dropped: int  # revoked, cancelled or expired
    retrying: int  # begun, with another attempt or step to come
    least_size: int
    callback: Callback | None  # a chord's
    first_at: float
    last_at: float

    @property
    def ended(self) -> int:
        return self.done + self.failed + self.dropped


class Groups:
    def __init__(self, store: Store) -> None:
        self._store, self._redis = store, store.redis
        self._prefix = store.key("metrics") + ":"

    def latest(self, limit: int = 50, offset: int = 0) -> list[GroupProgress]:
        rows = self._redis.zrevrange(self._prefix + "groups", 0, -1, withscores=True)[offset : offset + limit]
        return self._read([(id.decode(), at) for id, at in rows])

    def get(self, id: str) -> GroupProgress | None:
        id = clean_name(id)
        at = self._redis.zscore(self._prefix + "groups", id)
        return None if at is None else next(iter(self._read([(id, at)])), None)

    def with_members(self, group: GroupProgress, members: Mapping[str, Outcome | None]) -> GroupProgress:
        """Add what the framework's own whole list of members shows: their number, and ends that no worker reported."""
        counted = self._redis.hmget(self._key(group.id), [*map(member_field, members)]) if members else []
        news = Counter(end for end, state in zip(members.values(), counted, strict=True) if state in (None, b"open"))
        deleted = max(0, group.retrying - counted.count(b"open"))
        return replace(
            group,
            done=group.done + news["done"],
            failed=group.failed + news["failed"],
            dropped=group.dropped + news["dropped"] + deleted,
            least_size=group.least_size + counted.count(None),
        )

    def correct(self, run: JobRun) -> None:
        """Count an end that no worker saw, such as a person's decision, in a group that is still kept."""
        if run.group and (kept_for := self._redis.ttl(self._key(run.group))) > 0:
            retention = max(kept_for, self._redis.ttl(self._prefix + "groups"))
            _COUNT(self._redis, self._prefix, json.dumps(changes([run])), self._store.now(), retention)

    def _key(self, id: str) -> str:
        return f"{self._prefix}group:{clean_name(id)}"

    def _read(self, rows: list[tuple[str, float]]) -> list[GroupProgress]:
        records = [
            {name: value.decode() for name, value in zip(_FIELDS, values, strict=True) if value is not None}
            for values in for_each(self._redis, "hmget", (self._key(id) for id, _ in rows), _FIELDS)
        ]
        return [_progress(id, at, record) for (id, at), record in zip(rows, records, strict=True) if record]


def _progress(id: str, last_at: float, record: dict[str, str]) -> GroupProgress:
    *counts, least = (int(record.get(name, 0)) for name in _COUNTS)
    done, failed, dropped, retrying = counts
    callback = None
    if "callback" in record:
        callback = Callback(record["callback"], record.get("callback_id"), record.get("callback_outcome"))
    return GroupProgress(
        *(id, record["connection"], record["job"], done, failed, dropped, retrying),
        *(max(least, sum(counts)), callback, float(record["first_at"]), last_at),
    )
