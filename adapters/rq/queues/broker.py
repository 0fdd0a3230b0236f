"""Where and how RQ keeps its queues."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from redis import Redis

from watchbill.adapters.rq.queues.job_names import function_name as function_name
from watchbill.adapters.rq.queues.keys import Keys
from watchbill.core.job import JobInfo
from watchbill.core.redis.endpoint import Endpoint
from watchbill.core.redis.scripts import lua

if TYPE_CHECKING:
    from watchbill.core.waits.reader import Reader

# Fields that our workers add to a job's hash. RQ ignores fields that it does not know.
RETRIES = b"watchbill_retries"  # how many attempts came before this one
TRIES = b"watchbill_tries"  # present if retries_left came from a `tries` setting
CHARGED = b"watchbill_charged"  # present if this attempt follows an exception, and so draws on the retry budget
DISPATCHED_AT = b"watchbill_dispatched_at"  # for a job that repeats, when this round was scheduled

_MAX_SHOWN = 1 << 20


def timestamp(text: bytes | None) -> float | None:
    try:
        return datetime.fromisoformat(text.decode()).timestamp() if text else None
    except ValueError:
        return None


@dataclass(frozen=True)
class RQBroker:
    name: str
    endpoint: Endpoint
    key_prefix: str = "rq"
    queues: tuple[str, ...] = ()
    changed_keys: Mapping[str, str] = field(default_factory=dict, hash=False)

    @cached_property
    def keys(self) -> Keys:
        return Keys(self.key_prefix, self.changed_keys)

    @property
    def adapter(self) -> str:
        return "rq"

    @cached_property
    def dialect(self) -> str:
        return self.keys.lua + lua(__package__, "dialect") + lua(__package__, "failed")

    def lists(self, queue: str) -> list[str]:
        return [self.keys("queue", queue)]

    def reader(self, redis: Redis, namespace: str) -> "Reader":
        from watchbill.adapters.rq.queues.reader import RQReader  # only the processes that watch need it

        return RQReader(self, redis)

    def describe(self, item: bytes, data: dict[bytes, bytes]) -> JobInfo:
        retries = data.get(RETRIES) or data.get(b"number_of_retries") or b"0"
        return JobInfo(
            id=item.decode(errors="replace"),
            name=function_name(data.get(b"data", b"")),
            enqueued_at=timestamp(data.get(b"enqueued_at")),
            retries=int(retries) if retries.isdigit() else 0,
        )

    def payload(self, item: bytes, data: dict[bytes, bytes]) -> dict[str, Any]:
        shown = {"description": data.get(b"description", b"").decode(errors="replace")}
        try:
            _, _, args, kwargs = json.loads(zlib.decompressobj().decompress(data.get(b"data", b""), _MAX_SHOWN))
        except (ValueError, TypeError, RecursionError, zlib.error):
            return shown
        return {**shown, "args": args, "kwargs": kwargs}

    def afresh(self, item: bytes) -> bytes:
        return item
