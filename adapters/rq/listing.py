"""What the dashboard and the search read from RQ's own keys."""

from collections.abc import Sequence
from typing import cast

from watchbill.adapters.rq.queues.fields import DESCRIBING, read_fields
from watchbill.adapters.rq.queues.keys import Keys
from watchbill.adapters.rq.queues.messages import timestamp
from watchbill.adapters.rq.queues.transport import RQTransport
from watchbill.core.groups.progress import GroupRecord
from watchbill.core.job import JobInfo, Outcome, State, call_of
from watchbill.core.ledger import Ledger
from watchbill.core.ledger.contents import BATCH, Batches, KeptJob
from watchbill.core.project import Project
from watchbill.core.redis.store import for_each

_MOST_MEMBERS = 1000
_ENDS: dict[bytes, Outcome] = {b"finished": "done", b"failed": "failed", b"stopped": "dropped", b"canceled": "dropped"}
# By a job's status: its state, the reason of its hold, and the field that says since when.
_STATUSES: dict[bytes, tuple[State, str, bytes]] = {
    b"queued": ("waiting", "", b"enqueued_at"),
    b"ready_to_enqueue": ("waiting", "", b"created_at"),
    b"started": ("running", "", b"started_at"),
    b"scheduled": ("held", "countdown", b"created_at"),
    b"deferred": ("held", "dependency", b"created_at"),
    b"rate_limited": ("held", "rate_limit", b"created_at"),
    b"finished": ("done", "", b"ended_at"),
    b"failed": ("failed", "", b"ended_at"),
    b"stopped": ("failed", "", b"ended_at"),
    b"canceled": ("revoked", "", b"created_at"),
}
_REGISTRIES: dict[str, tuple[State, str]] = {
    "scheduled": ("held", "countdown"),
    "deferred": ("held", "dependency"),
    "canceled": ("revoked", ""),
    "failed": ("failed", ""),
}


def scheduled_jobs(ledger: Ledger, queue: str, offset: int, limit: int) -> list[KeptJob]:
    offset = max(0, offset - sum(ledger.summaries([queue])[queue].held_by.values()))
    keys = _keys(ledger)
    rows = ledger.redis.zrange(keys("scheduled", queue), offset, offset + limit - 1, withscores=True)
    ends = for_each(ledger.redis, "hget", (keys.of_job(id) for id, _ in rows), "ended_at")
    return [
        KeptJob(queue, "held", id, due=due, reason="backoff" if ended_at else "countdown")
        for (id, due), ended_at in zip(rows, ends, strict=True)
    ]


def group_record(ledger: Ledger, group: str) -> GroupRecord:
    """RQ drops a job from its group when the result expires, so this is not the size."""
    keys, key = _keys(ledger), f"{ledger.transport.key_prefix}:group:{group}"
    if (size := ledger.redis.scard(key)) > _MOST_MEMBERS:
        return GroupRecord(size, whole=False)
    ids = list(ledger.redis.smembers(key))
    statuses = zip(ids, for_each(ledger.redis, "hget", map(keys.of_job, ids), "status"), strict=True)
    return GroupRecord(members={id.decode(errors="replace"): _ENDS.get(status) for id, status in statuses if status})


def running_jobs(project: Project, connection: str, queues: list[str], limit: int) -> list[tuple[float, JobInfo]]:
    ledger = project.ledger(connection)
    keys, now = _keys(ledger), ledger.now()
    # An entry is a job's id and its execution's, and lapses if its worker is gone.
    live = (ledger.redis.zrangebyscore(keys("started", queue), now, "+inf", 0, limit) for queue in queues)
    ids = [entry.rpartition(b":")[0] or entry for entries in live for entry in entries][:limit]
    records = for_each(ledger.redis, "hmget", map(keys.of_job, ids), "description", "started_at")
    rows = [(id, (text or b"").decode(errors="replace"), at) for id, (text, at) in zip(ids, records, strict=True)]
    return [
        (timestamp(at) or now, JobInfo(id.decode(errors="replace"), text.partition("(")[0], call=call_of(text)))
        for id, text, at in rows
    ]


def places(ledger: Ledger, queues: Sequence[str]) -> list[tuple[str, Batches]]:
    keys, kinds = _keys(ledger), [(kind, queue) for kind in ("started", "queue", *_REGISTRIES) for queue in queues]
    with ledger.redis.pipeline(transaction=False) as pipe:
        for kind, queue in kinds:
            (pipe.llen if kind == "queue" else pipe.zcard)(keys(kind, queue))
        sizes = pipe.execute()
    names = {"started": "running", "queue": "waiting"}
    found = [
        (f"the {names.get(kind, kind)} jobs of {queue}", _through(ledger, kind, queue))
        for (kind, queue), size in zip(kinds, sizes, strict=True)
        if size
    ]
    return found + [("the rate-limited jobs", _rate_limited(ledger))] * ledger.redis.exists(f"{keys.prefix}:rl-keys")


def with_id(ledger: Ledger, id: str) -> list[KeptJob]:
    return _by_status(ledger, [id.encode(errors="replace")])


def texts(ledger: Ledger, items: Sequence[bytes]) -> list[str | None]:
    found: list[str | None] = []
    rows = read_fields(ledger.redis, _keys(ledger), items, (b"description", b"group_id", b"dependency_id"))
    for id, row in zip(items, rows, strict=True):
        name, bracket, arguments = row.get(b"description", b"").partition(b"(")
        # Else its data may have more: a method's class, or arguments that were cut short or written with escapes.
        whole = bracket and b"." in name and b" " not in name and b"..." not in arguments and b"\\" not in arguments
        found.append(b" ".join([id, *row.values()]).decode(errors="replace").casefold() if whole else None)
    return found


def load(ledger: Ledger, items: Sequence[bytes]) -> list[dict[bytes, bytes] | None]:
    return [row or None for row in read_fields(ledger.redis, _keys(ledger), items, DESCRIBING)]


def _keys(ledger: Ledger) -> Keys:
    return cast(RQTransport, ledger.transport).keys


def _through(ledger: Ledger, kind: str, queue: str) -> Batches:
    """From the newest, since jobs leave at the other end."""
    key, offset = _keys(ledger)(kind, queue), 0
    while kind == "queue" and (ids := ledger.redis.lrange(key, -offset - BATCH, -offset - 1)):
        yield [KeptJob(queue, "waiting", id) for id in reversed(ids)]
        offset += BATCH
    while kind != "queue" and (rows := ledger.redis.zrevrange(key, offset, offset + BATCH - 1, withscores=True)):
        if kind == "started":  # a member is the id and an execution
            yield _by_status(ledger, [member.rpartition(b":")[0] or member for member, _ in rows])
        else:
            state, reason = _REGISTRIES[kind]
            yield [KeptJob(queue, state, id, None, due if kind == "scheduled" else None, reason) for id, due in rows]
        offset += BATCH


def _rate_limited(ledger: Ledger) -> Batches:
    prefix = _keys(ledger).prefix.encode()
    for name in ledger.redis.sscan_iter(prefix + b":rl-keys"):
        key, offset = prefix + b":rl:" + name + b":rate_limited", 0
        while ids := ledger.redis.zrevrange(key, offset, offset + BATCH - 1):
            yield _by_status(ledger, ids)
            offset += BATCH


def _by_status(ledger: Ledger, ids: Sequence[bytes]) -> list[KeptJob]:
    names, found = (b"status", b"origin", b"created_at", b"enqueued_at", b"started_at", b"ended_at"), []
    for id, row in zip(ids, read_fields(ledger.redis, _keys(ledger), ids, names), strict=True):
        if status := _STATUSES.get(row.get(b"status", b"")):
            state, reason, since = status
            queue = row.get(b"origin", b"").decode(errors="replace")
            found.append(KeptJob(queue, state, id, timestamp(row.get(since)), reason=reason))
    return found
