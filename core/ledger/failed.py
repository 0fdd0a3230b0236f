"""Failed jobs, kept with their payload until they are retried, forgotten or past their retention."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from watchbill.core.config.jobs import FailedSettings
from watchbill.core.job import FailReason, JobInfo
from watchbill.core.ledger.ledger import Ledger, pairs

MAX_ERROR = 1000
MAX_TRACEBACK = 16_000
_BATCH = 500


class Failure(NamedTuple):
    reason: FailReason
    exception: str  # the type's name; failures are grouped by it
    error: str
    traceback: str = ""
    key: str | None = None  # the idempotency key that is in doubt


@dataclass(frozen=True, slots=True)
class FailedJob:
    id: str
    connection: str
    queue: str
    job: str
    reason: str
    exception: str
    error: str
    attempts: int
    tags: list[str]
    key: str | None
    failed_at: float


class Filter(NamedTuple):
    queue: str | None = None
    job: str | None = None
    reason: str | None = None
    exception: str | None = None
    tag: str | None = None
    text: str | None = None  # in the id, name, tags or error, in any case

    def indexes(self) -> list[str]:
        return [f"by:{name}:{value}" for name, value in self._asdict().items() if value and name != "text"] or ["all"]

    def accepts(self, job: FailedJob) -> bool:
        exact = zip(self[:4], (job.queue, job.job, job.reason, job.exception), strict=True)
        text = " ".join([job.id, job.job, job.exception, job.error, *job.tags]).casefold()
        return (
            all(wanted in (None, actual) for wanted, actual in exact)
            and (self.tag is None or self.tag in job.tags)
            and (self.text or "").casefold() in text
        )


def _storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


class FailedJobs:
    def __init__(self, ledger: Ledger, settings: FailedSettings) -> None:
        self.ledger = ledger
        self._limits = settings.retention, settings.max_jobs
        self._redis, self._prefix = ledger.redis, f"{ledger.prefix}failed:"

    def add(
        self,
        queue: str,
        key: str,
        item: bytes,
        info: JobInfo,
        failure: Failure,
        tags: tuple[str, ...] = (),
        claim: tuple[str, str] = ("", ""),
    ) -> bool:
        """List a job, and end its `claim` (lease, token) in the same step. False if another host has taken it."""
        named = {"queue": queue, "job": info.name, "reason": failure.reason, "exception": failure.exception}
        error = _storable(failure.error[:MAX_ERROR])
        record = {
            **named,
            "id": info.id,
            "error": error,
            "attempts": info.retries + 1,
            "tags": tags,
            "key": failure.key,
        }
        indexes = ["all", *(f"by:{name}:{value}" for name, value in named.items()), *(f"by:tag:{tag}" for tag in tags)]
        if failure.reason != "in_doubt":
            indexes.append("expiring")
        traceback = _storable(failure.traceback[-MAX_TRACEBACK:])
        answer = self.ledger.run(
            "fail", *claim, json.dumps(record), traceback, key, item, json.dumps(indexes), *self._limits
        )
        return bool(answer == b"ok")

    def count(self, where: Filter) -> int:
        """How many match: exact for one field, and an upper bound for several or for `text`."""
        return self._narrowest(where)[0]

    def page(
        self, where: Filter, before: float | None = None, limit: int = 50, scan: int = 5000
    ) -> tuple[list[FailedJob], float | None]:
        """Matching jobs, newest first, looking at no more than `scan`. Also returns `before` for the next page."""
        index, found = self._narrowest(where)[1], list[FailedJob]()
        batch = limit + 1 if where.text is None and len(where.indexes()) == 1 else _BATCH
        for _ in range(0, scan, batch):
            rows = self._redis.zrevrangebyscore(
                index, f"({before:.6f}" if before else "+inf", "-inf", 0, batch, withscores=True
            )
            for job in filter(where.accepts, self._read([id.decode() for id, _ in rows])):
                if len(found) == limit:
                    return found, found[-1].failed_at
                found.append(job)
            if len(rows) < batch:
                return found, None
            before = rows[-1][1]
        return found, before

    def matching(self, where: Filter) -> Iterator[FailedJob]:
        """Every match, newest first. Jobs that fail meanwhile are not included."""
        jobs, before = self.page(where, None, _BATCH)
        yield from jobs
        while before is not None:
            jobs, before = self.page(where, before, _BATCH)
            yield from jobs

    def exceptions(self, limit: int = 50) -> list[tuple[str, int]]:
        """The commonest exceptions, with their counts."""
        found = self._redis.zrevrange(f"{self._prefix}exceptions", 0, limit - 1, withscores=True)
        return [(name.decode(), int(count)) for name, count in found]

    def get(self, id: str) -> FailedJob | None:
        return next(iter(self._read([id])), None)

    def details(self, id: str) -> tuple[str, dict[str, Any]] | None:
        """The traceback and the payload."""
        found = self.ledger.run("failed_read", id)
        return found and (found[0].decode(), self.ledger.broker.payload(found[1], pairs(found[2])))

    def retry(self, id: str) -> bool:
        """Queue the job again with all its attempts. False if it is not listed, or was requeued some other way."""
        item = self._redis.hget(f"{self._prefix}job:{id}", "item")
        return item is not None and bool(self.ledger.run("failed_retry", id, self.ledger.broker.afresh(item)))

    def forget(self, id: str, *, entry_only: bool = False) -> bool:
        return bool(self.ledger.run("failed_forget", id, "entry" if entry_only else ""))

    def trim(self) -> None:
        while self.ledger.run("failed_trim", *self._limits):
            pass

    def _narrowest(self, where: Filter) -> tuple[int, str]:
        return min((int(self._redis.zcard(self._prefix + index)), self._prefix + index) for index in where.indexes())

    def _read(self, ids: list[str]) -> list[FailedJob]:
        with self._redis.pipeline(transaction=False) as pipe:
            for id in ids:
                pipe.hmget(f"{self._prefix}job:{id}", "record", "at")
            rows = pipe.execute()
        return [
            FailedJob(**{**json.loads(record), "id": id}, connection=self.ledger.broker.name, failed_at=float(at))
            for id, (record, at) in zip(ids, rows, strict=True)
            if record
        ]
