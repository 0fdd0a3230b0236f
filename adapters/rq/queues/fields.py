"""Reading chosen fields of many jobs' hashes, in calls that stay short."""

from collections.abc import Sequence
from functools import cache

from redis import Redis

from watchbill.adapters.rq.queues.keys import Keys
from watchbill.adapters.rq.queues.messages import RETRIES
from watchbill.core.redis.scripts import Script, lua
from watchbill.core.waits.reader import BUDGET

# What RQMessages reads.
DESCRIBING = (b"data", b"description", b"enqueued_at", b"group_id", b"dependency_id", b"number_of_retries", RETRIES)
_FIELDS_PER_CALL = 800


@cache
def _script(keys: str) -> Script:
    return Script(BUDGET, keys, lua(__package__, "fields"))


def read_fields(redis: Redis, keys: Keys, ids: Sequence[bytes], names: Sequence[bytes]) -> list[dict[bytes, bytes]]:
    """Empty fields are left out, and long ones cut."""
    found: list[dict[bytes, bytes]] = []
    while rest := ids[len(found) : len(found) + _FIELDS_PER_CALL // len(names)]:
        flat = _script(keys.lua)(redis, len(names), *names, *rest)
        rows = (zip(names, flat[at : at + len(names)], strict=True) for at in range(0, len(flat), len(names)))
        found += [{name: value for name, value in row if value} for row in rows]
    return found
