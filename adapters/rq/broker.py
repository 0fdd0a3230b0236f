"""Where and how RQ keeps its queues."""

import contextlib
import json
import pickletools
import zlib
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, Any

from redis import Redis

from watchbill.core.endpoint import Endpoint
from watchbill.core.job import UNKNOWN_JOB, JobInfo, clean_name
from watchbill.core.scripts import lua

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


def function_name(data: bytes) -> str:
    """The name at the start of a job's data. Pickle's opcodes are listed, never executed."""
    with contextlib.suppress(ValueError, zlib.error):
        start = zlib.decompressobj().decompress(data, 600)
        if start.startswith(b'["'):
            return clean_name(json.JSONDecoder().raw_decode(start.decode(errors="replace"), 1)[0])
        for opcode, argument, _ in islice(pickletools.genops(start), 5):
            if "UNICODE" in opcode.name:
                return clean_name(argument)
    return UNKNOWN_JOB


@dataclass(frozen=True)
class RQBroker:
    name: str
    endpoint: Endpoint
    key_prefix: str = "rq"
    queues: tuple[str, ...] = ()

    @property
    def adapter(self) -> str:
        return "rq"

    @property
    def dialect(self) -> str:
        return lua(__package__, "dialect") + lua(__package__, "failed")

    def lists(self, queue: str) -> list[str]:
        return [f"{self.key_prefix}:queue:{queue}"]

    def reader(self, redis: Redis, namespace: str) -> "Reader":
        from watchbill.adapters.rq.reader import RQReader  # only the processes that watch need it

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
