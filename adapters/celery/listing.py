"""What the dashboard and the search read from Celery's own keys."""

import json
from collections.abc import Sequence

from watchbill.adapters.celery.transports.redis.excerpts import CUT
from watchbill.adapters.celery.transports.redis.transport import CeleryTransport
from watchbill.adapters.celery.transports.redis.unacked import Taken, Unacked
from watchbill.adapters.search.kept import HEADERS_ONLY
from watchbill.core.groups.progress import GroupRecord
from watchbill.core.history.started import started_jobs
from watchbill.core.job import JobInfo
from watchbill.core.ledger import Ledger
from watchbill.core.ledger.contents import BATCH, LONGEST, Batches, KeptJob
from watchbill.core.project import Project
from watchbill.core.redis.scripts import Script, lua
from watchbill.core.redis.store import for_each
from watchbill.core.waits.lists import NARROW

_MAX_SAVED_BYTES = 1 << 20
_WAITING = Script(CUT, lua(__package__, "waiting"))


def running_jobs(
    project: Project, connection: str, queues: list[str], limit: int
) -> list[tuple[float, JobInfo]] | None:
    started = started_jobs(project.store, connection)
    return None if started is None else [(job.started_at, JobInfo(job.id, job.job, call=job.call)) for job in started]


def scheduled_jobs(ledger: Ledger, queue: str, offset: int, limit: int) -> list[KeptJob]:
    return []  # Celery has no list of them: they wait in a queue or in a worker


def group_record(ledger: Ledger, group: str) -> GroupRecord:
    # Celery's result backend has a prefix of its own; projects that set one mostly use the broker's.
    for prefix in dict.fromkeys(["", ledger.transport.key_prefix]):
        key = f"{prefix}celery-taskset-meta-{group}"
        chord_size, saved = (
            ledger.redis.pipeline(transaction=False).get(f"{key}.s").getrange(key, 0, _MAX_SAVED_BYTES).execute()
        )
        try:
            return GroupRecord(int(chord_size) if chord_size else len(json.loads(saved)["result"][1]))
        except (ValueError, LookupError, TypeError, RecursionError):
            continue  # never saved, too large, or not JSON
    return GroupRecord()


def places(ledger: Ledger, queues: Sequence[str]) -> list[tuple[str, Batches]]:
    lists = [(queue, key) for queue in queues for key in ledger.transport.lists(queue)]
    sizes = for_each(ledger.redis, "llen", (key for _, key in lists))
    filled = [each for each, size in zip(lists, sizes, strict=True) if size]
    found = [(f"the waiting jobs of {queue}", _waiting(ledger, queue, key)) for queue, key in filled]
    if isinstance(ledger.transport, CeleryTransport):
        found.append(("the jobs that stock workers have taken", _taken(ledger, ledger.transport)))
    return found


def with_id(ledger: Ledger, id: str) -> list[KeptJob]:
    return []  # Celery keeps nothing under a job's id until it has a result


def texts(ledger: Ledger, items: Sequence[bytes]) -> list[str | None]:
    """The body is encoded, but a header repeats the arguments, unless it is missing, cut short or has escapes."""
    return [
        None
        if b"..." in item or b"\\u" in item or b'"argsrepr": "' not in item
        else item.lower().decode(errors="replace")
        for item in items
    ]


def load(ledger: Ledger, items: Sequence[bytes]) -> list[dict[bytes, bytes] | None]:
    return [{} for _ in items]


def _waiting(ledger: Ledger, queue: str, key: str) -> Batches:
    """From the newest, since jobs leave at the other end."""
    offset = 0
    while flat := _WAITING(ledger.redis, key, offset, BATCH, NARROW, LONGEST):
        rows = zip(flat[::2], flat[1::2], strict=True)
        yield [KeptJob(queue, "waiting", item, reason=HEADERS_ONLY * (size > LONGEST)) for size, item in rows]
        offset += len(flat) // 2


def _taken(ledger: Ledger, transport: CeleryTransport) -> Batches:
    key = transport.key_prefix + transport.unacked_key

    def whole(taken: Taken, item: bytes) -> KeptJob:
        if b'"body": ""' in item:  # a page leaves out the large ones
            if ledger.redis.hstrlen(key, taken.tag) > LONGEST:
                return KeptJob(taken.queue, "waiting", item, reason=HEADERS_ONLY)
            if text := ledger.redis.hget(key, taken.tag):
                item = json.dumps(json.loads(text)[0]).encode()
        return KeptJob(taken.queue, "waiting", item)

    for page in Unacked(transport, ledger.redis).pages(BATCH):
        yield [whole(*each) for each in page]
