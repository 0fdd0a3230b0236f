"""What the dashboard lists from Celery's own keys."""

import json

from watchbill.core.groups import GroupRecord
from watchbill.core.job import JobInfo
from watchbill.core.ledger import Ledger
from watchbill.core.ledger.holds import HeldJob
from watchbill.core.project import Project

_MAX_SAVED_BYTES = 1 << 20


def running_jobs(
    project: Project, connection: str, queues: list[str], limit: int
) -> list[tuple[float, JobInfo]] | None:
    return None


def scheduled_jobs(ledger: Ledger, queue: str, offset: int, limit: int) -> list[HeldJob]:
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
