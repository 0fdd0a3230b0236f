"""What the dashboard lists from RQ's own keys."""

from typing import cast

from watchbill.adapters.rq.queues.transport import RQTransport
from watchbill.core.ledger import Ledger
from watchbill.core.ledger.holds import HeldJob


def scheduled_jobs(ledger: Ledger, queue: str, offset: int, limit: int) -> list[HeldJob]:
    offset = max(0, offset - sum(ledger.summaries([queue])[queue].held_by.values()))
    keys, fields = cast(RQTransport, ledger.transport).keys, [b"data", b"ended_at"]
    rows = ledger.redis.zrange(keys("scheduled", queue), offset, offset + limit - 1, withscores=True)
    with ledger.redis.pipeline(transaction=False) as pipe:
        for id, _ in rows:
            pipe.hmget(keys.of_job(id), fields)
        records = pipe.execute()
    found = []
    for (id, due), (data, ended_at) in zip(rows, records, strict=True):
        info = ledger.messages.describe(id, {b"data": data or b""})
        found.append(HeldJob(info.id, info.name, queue, "backoff" if ended_at else "countdown", due, due, None))
    return found


def group_size(ledger: Ledger, group: str) -> int | None:
    return int(ledger.redis.scard(f"{ledger.transport.key_prefix}:group:{group}")) or None
