"""What the dashboard lists from RQ's own keys."""

from typing import cast

from watchbill.adapters.rq.queues.messages import timestamp
from watchbill.adapters.rq.queues.transport import RQTransport
from watchbill.core.groups import GroupRecord
from watchbill.core.job import JobInfo, Outcome, call_of
from watchbill.core.ledger import Ledger
from watchbill.core.ledger.holds import HeldJob
from watchbill.core.project import Project

_MOST_MEMBERS = 1000
_ENDS: dict[bytes, Outcome] = {b"finished": "done", b"failed": "failed", b"stopped": "dropped", b"canceled": "dropped"}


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


def group_record(ledger: Ledger, group: str) -> GroupRecord:
    """RQ drops a job from its group when the result expires, so this is not the size."""
    keys, key = cast(RQTransport, ledger.transport).keys, f"{ledger.transport.key_prefix}:group:{group}"
    if (size := ledger.redis.scard(key)) > _MOST_MEMBERS:
        return GroupRecord(size, whole=False)
    ids = list(ledger.redis.smembers(key))
    with ledger.redis.pipeline(transaction=False) as pipe:
        for id in ids:
            pipe.hget(keys.of_job(id), "status")
        statuses = zip(ids, pipe.execute(), strict=True)
    return GroupRecord(members={id.decode(errors="replace"): _ENDS.get(status) for id, status in statuses if status})


def running_jobs(project: Project, connection: str, queues: list[str], limit: int) -> list[tuple[float, JobInfo]]:
    ledger = project.ledger(connection)
    keys, now = cast(RQTransport, ledger.transport).keys, ledger.now()
    # An entry is a job's id and its execution's, and lapses if its worker is gone.
    live = (ledger.redis.zrangebyscore(keys("started", queue), now, "+inf", 0, limit) for queue in queues)
    ids = [entry.rpartition(b":")[0] or entry for entries in live for entry in entries][:limit]
    with ledger.redis.pipeline(transaction=False) as pipe:
        for id in ids:
            pipe.hmget(keys.of_job(id), "description", "started_at")
        rows = [
            (id, (text or b"").decode(errors="replace"), at) for id, (text, at) in zip(ids, pipe.execute(), strict=True)
        ]
    return [
        (timestamp(at) or now, JobInfo(id.decode(errors="replace"), text.partition("(")[0], call=call_of(text)))
        for id, text, at in rows
    ]
