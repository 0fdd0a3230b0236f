"""Failed jobs, kept with their payload until they are retried, forgotten or past a limit of [failed].

A crashed or in-doubt job awaits a person, and no limit removes it.
"""

import contextlib
import json
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from redis import RedisError, ResponseError

from watchbill.core.config.jobs import FailedSettings
from watchbill.core.job import FailReason, JobInfo
from watchbill.core.ledger.ledger import Ledger
from watchbill.core.ledger.preview import preview
from watchbill.core.masking.text import TextMasker

log = logging.getLogger("watchbill.failed")

MAX_ERROR = 1000
MAX_TRACEBACK = 16_000
LARGE = 256 * 1024  # of a larger payload, only the start is shown
LIMITS = ("max_mb", "max_jobs", "retention")
_BATCH = 500
_MOST_TRIMS = 100  # after one failure; `maintain` does the rest


class Failure(NamedTuple):
    reason: FailReason
    exception: str  # the type's name; failures are grouped by it
    error: str
    traceback: str = ""
    key: str | None = None  # the idempotency key that is in doubt
    module: str = ""  # the exception's, where one was raised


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
    exception_class: str  # with its module, where that is known


class Usage(NamedTuple):
    used_bytes: int
    max_bytes: int
    awaiting: int  # crashed and in-doubt jobs
    awaiting_bytes: int
    evicted: dict[str, int]  # by limit, since the list began
    evicted_at: float | None  # the last time that max_mb or max_jobs did
    missing: int  # jobs whose record was deleted from under the list

    @property
    def overfull(self) -> bool:
        """Whether the jobs that await a person leave no room for any other."""
        return self.awaiting_bytes > self.max_bytes


class Filter(NamedTuple):
    queue: str | None = None
    job: str | None = None
    reason: str | None = None
    exception: str | None = None  # a name, or with its module one class of that name
    tag: str | None = None
    text: str | None = None  # in the id, name, tags or error, in any case

    def indexes(self) -> list[str]:
        return [f"by:{name}:{value}" for name, value in self._asdict().items() if value and name != "text"] or ["all"]

    def accepts(self, job: FailedJob) -> bool:
        exact = zip(self[:3], (job.queue, job.job, job.reason), strict=True)
        text = " ".join([job.id, job.job, job.exception_class, job.error, *job.tags]).casefold()
        return (
            all(wanted in (None, actual) for wanted, actual in exact)
            and self.exception in (None, job.exception, job.exception_class)
            and (self.tag is None or self.tag in job.tags)
            and (self.text or "").casefold() in text
        )


def _storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


class FailedJobs:
    def __init__(
        self, ledger: Ledger, settings: FailedSettings, connection: str, secret_names: Sequence[str] = ()
    ) -> None:
        self.ledger, self.connection = ledger, connection
        self._max_bytes = "" if settings.max_mb is None else round(settings.max_mb * 2**20)
        self._limits = settings.retention, settings.max_jobs, self._max_bytes
        self._mask = TextMasker(secret_names).text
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
        """Add a job, and end its `claim` (lease, token) in the same step. False if another host has taken it."""
        exception, tags = _storable(failure.exception[:256]), tuple(map(_storable, tags))
        named = {"queue": queue, "job": info.name, "reason": failure.reason, "exception": exception}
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
        # Not in the record, which earlier releases read strictly.
        exception_class = _storable(f"{failure.module[:256]}.{exception}") if failure.module else ""
        if exception_class:
            indexes.append(f"by:exception:{exception_class}")
        traceback = _storable(failure.traceback[-MAX_TRACEBACK:])
        # Redis cannot read part of a hash's value, so the start is kept apart.
        start = json.dumps(preview(self.ledger.messages.payload(item, {}))) if len(item) > LARGE else ""
        entry = json.dumps(record), traceback, key, item, start, json.dumps(indexes)
        answer = self.ledger.run("fail", *claim, *entry, *self._limits, exception_class)
        if answer == b"over":
            with contextlib.suppress(RedisError):
                all(self._trim_some() for _ in range(_MOST_TRIMS))
        return bool(answer != b"taken")

    def usage(self) -> Usage:
        reply = self.ledger.ask("failed_usage", self._max_bytes)
        totals = {name: float(value) for name, value in reply["totals"].items()}
        used, kept, missing = (max(0, int(totals.get(name, 0))) for name in ("bytes", "awaiting_bytes", "missing"))
        evicted = {limit: int(totals.get(limit, 0)) for limit in LIMITS}
        return Usage(used, int(reply["max_bytes"]), reply["awaiting"], kept, evicted, totals.get("evicted_at"), missing)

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
                self._prefix + index, f"({before:.6f}" if before else "+inf", "-inf", 0, batch, withscores=True
            )
            for job in filter(where.accepts, self._read([id.decode() for id, _ in rows], index)):
                # What is masked must not be found, or a search could spell it out.
                if where.text and not where.accepts(replace(job, error=self._mask(job.error))):
                    continue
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
        """The commonest exceptions, with their counts. One that has a module is counted under that."""
        found = self._redis.zrevrange(f"{self._prefix}exceptions", 0, limit - 1, withscores=True)
        counts = Counter({name.decode(): int(count) for name, count in found})
        classes = [name.decode() for name in self._redis.zrange(f"{self._prefix}classes", 0, -1)]
        classes = [name for name in classes if name.rpartition(".")[2] in counts]
        with self._redis.pipeline(transaction=False) as pipe:
            for name in classes:
                pipe.zcard(f"{self._prefix}by:exception:{name}")
            for name, count in zip(classes, pipe.execute(), strict=True):
                counts[name] = min(count, counts[name.rpartition(".")[2]])
                counts[name.rpartition(".")[2]] -= counts[name]
        return (+counts).most_common(limit)

    def get(self, id: str) -> FailedJob | None:
        return next(iter(self._read([id], "all")), None)

    def details(self, id: str, *, whole: bool = False) -> tuple[str, dict[str, Any]] | None:
        """The traceback and the payload. A large payload is cut to its start unless `whole`, and has `truncated`."""
        reply = self.ledger.ask("failed_read", id, 0 if whole else LARGE)
        if not reply:
            return None
        if "preview" in reply:
            return reply["traceback"], json.loads(reply["preview"])
        payload = self.ledger.messages.payload(*reply.job(reply))
        return reply["traceback"], preview(payload) if reply["cut"] else payload

    def describe(self, id: str) -> JobInfo | None:
        reply = self.ledger.ask("failed_read", id, 0)
        return self.ledger.messages.describe(*reply.job(reply)) if reply else None

    def retry(self, id: str) -> bool:
        """Queue the job again, with its attempts counted from zero. False if it is gone or already queued."""
        item = self._redis.hget(f"{self._prefix}job:{id}", "item")
        return item is not None and bool(self.ledger.run("failed_retry", id, self.ledger.messages.reset_attempts(item)))

    def forget(self, id: str) -> bool:
        return bool(self.ledger.run("failed_forget", id))

    def maintain(self) -> bool:
        """One short step of checking the list and keeping it within its limits. True if more is due at once."""
        reply = self.ledger.ask("failed_audit")
        if reply["gone"]:
            log.warning(
                "%d failed jobs of %s are gone from Redis: evicted by its maxmemory-policy, or deleted.",
                *(reply["gone"], self.connection),
            )
        return self._trim_some() or bool(reply["mismatch"])

    def _trim_some(self) -> bool:
        return bool(self.ledger.run("failed_trim", *self._limits))

    def _narrowest(self, where: Filter) -> tuple[int, str]:
        return min((int(self._redis.zcard(self._prefix + index)), index) for index in where.indexes())

    def _read(self, ids: list[str], index: str) -> list[FailedJob]:
        """Entries of `index` whose job is no longer in Redis are dropped on the way."""
        with self._redis.pipeline(transaction=False) as pipe:
            for id in ids:
                pipe.hmget(f"{self._prefix}job:{id}", "record", "at", "refers", "class")
            rows = {id: row for id, row in zip(ids, pipe.execute(), strict=True) if row[0]}
            referring = [id for id, row in rows.items() if row[2]]
            for id in referring:
                pipe.exists(rows[id][2])
            for id, exists in zip(referring, pipe.execute(), strict=True):
                if not exists:
                    del rows[id]
        if gone := [id for id in ids if id not in rows]:
            with contextlib.suppress(ResponseError):  # a reader may have no right to write
                self.ledger.run("failed_drop", index, *gone)
        jobs = []
        for id, (record, at, _, exception_class) in rows.items():
            fields = {**json.loads(record), "id": id, "connection": self.connection, "failed_at": float(at)}
            jobs.append(FailedJob(**fields, exception_class=(exception_class or b"").decode() or fields["exception"]))
        return jobs
