"""Listing the jobs in RQ's scheduled registry. They count as held, but stay in RQ's own keys."""

from typing import cast

from watchbill.adapters.rq.queues.transport import RQTransport
from watchbill.core.ledger import Ledger
from watchbill.core.ledger.holds import HeldJob


def scheduled_jobs(ledger: Ledger, queue: str, offset: int, limit: int) -> list[HeldJob]:
    """Soonest first."""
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
