"""Reading a job from its id and its hash, without RQ."""

import json
import zlib
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from watchbill.adapters.rq.queues.job_names import function_name
from watchbill.adapters.rq.queues.pickled import plain_values
from watchbill.core.job import JobInfo, call_of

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
class RQMessages:
    def describe(self, item: bytes, data: dict[bytes, bytes]) -> JobInfo:
        retries = data.get(RETRIES) or data.get(b"number_of_retries") or b"0"
        return JobInfo(
            id=item.decode(errors="replace"),
            name=function_name(data.get(b"data", b"")),
            enqueued_at=timestamp(data.get(b"enqueued_at")),
            retries=int(retries) if retries.isdigit() else 0,
            call=call_of(data.get(b"description", b"").decode(errors="replace") or None),
            group=data.get(b"group_id", b"").decode(errors="replace") or None,
            parent=data.get(b"dependency_id", b"").decode(errors="replace"),
        )

    def payload(self, item: bytes, data: dict[bytes, bytes]) -> dict[str, Any]:
        shown = {"description": data.get(b"description", b"").decode(errors="replace")}
        try:
            stored = zlib.decompressobj().decompress(data.get(b"data", b""), _MAX_SHOWN)
            # RQ cuts each argument of its description short.
            cut_short = stored.startswith(b"\x80") and "..." in shown["description"]
            _, _, args, kwargs = plain_values(stored) if cut_short else json.loads(stored)
        except (ValueError, TypeError, RecursionError, zlib.error):
            return shown
        return {**shown, "args": args, "kwargs": kwargs}

    def reset_attempts(self, item: bytes) -> bytes:
        return item
