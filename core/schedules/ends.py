"""How periodic jobs ended, on the way from whoever records an attempt to the watcher."""

import json
import uuid
import zlib
from collections.abc import Iterable
from typing import NamedTuple, Self
from urllib.parse import quote

from watchbill.core.job import JobRun, clean_name
from watchbill.core.redis.scripts import Script, lua
from watchbill.core.redis.store import Store

WHICH_ARE_PERIODIC = lua(__package__, "periodic")
_NOTE = Script(lua(__package__, "note_ends"))


class End(NamedTuple):
    at: float
    job: str
    call: int | None
    queue: str
    id: str
    outcome: str
    runtime_s: float | None = None
    second_hand: bool = False

    @property
    def started_at(self) -> float:
        return self.at - (self.runtime_s or 0)

    @classmethod
    def stored(cls, value: bytes) -> Self:
        at, _, text = value.partition(b" ")
        _, job, call, _, queue, id, outcome, runtime, second_hand, *_ = json.loads(text)
        return cls(float(at), job, int(call) if call else None, queue, id, outcome, runtime, second_hand)


def marked_id() -> str:
    """A random UUID that ends in a checksum of its start, so that the jobs that we send can be told from others."""
    start = str(uuid.uuid4())[:-8]
    return f"{start}{zlib.crc32(start.encode()):08x}"


def is_marked(id: str) -> bool:
    return id[-8:] == f"{zlib.crc32(id[:-8].encode()):08x}"


def note_ends(store: Store, runs: Iterable[JobRun], age: float) -> None:
    """Safe to repeat. Jobs that are not periodic are ignored."""
    rows: list[str | float] = []
    for run in runs:
        id, queue, outcome = clean_name(run.id), clean_name(run.queue), "done" if run.duplicate else run.outcome
        call, kind = "" if run.call is None else str(run.call), f"{outcome} {is_marked(id)} {queue}"
        head = quote(run.connection, safe=""), clean_name(run.job), call, kind
        rows += age + run.ended_ago, json.dumps([*head, queue, id, outcome, run.runtime_s, run.second_hand])
    if rows:
        _NOTE(store.redis, store.key("schedules", ""), *rows)
