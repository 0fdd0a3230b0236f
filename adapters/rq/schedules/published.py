"""The entries that each running `rq cron` keeps in Redis."""

import json
import time
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from redis import Redis

from watchbill.adapters.rq.queues.messages import timestamp
from watchbill.adapters.rq.schedules.entries import call, origin_of, outcome_kept, told_apart
from watchbill.core.job import clean_name
from watchbill.core.redis.store import for_each
from watchbill.core.schedules.entry import Entry, Listing, every

MOST = 100
SILENT = 180  # seconds; a scheduler reports once a minute at least


class Published:
    def __init__(self, redis: Redis, prefix: str) -> None:
        self._redis, self._prefix = redis, prefix
        self._listing = Listing(origins=frozenset())
        self._texts: dict[str, bytes] = {}
        self._names: list[bytes] = []

    def hosts(self) -> set[str]:
        return {(host or b"").decode(errors="replace") for *_, host in self._schedulers(self._running())}

    def _running(self) -> list[bytes]:
        """One that was killed stays for a while."""
        key = f"{self._prefix}:cron_schedulers"
        return list(self._redis.zrevrangebyscore(key, "+inf", time.time() - SILENT, 0, MOST))

    def _schedulers(self, names: Iterable[bytes]) -> list[list[Any]]:
        """The start, config file, entries and host of each, oldest first."""
        keys = (f"{self._prefix}:cron_scheduler:".encode() + name for name in names)
        rows = for_each(self._redis, "hmget", keys, "created_at", "config_file", "cron_jobs", "hostname")
        return sorted((row for row in rows if row[0]), key=lambda row: row[0])

    def read(self) -> Listing:
        # One that has stopped is read once more, for the due times that follow its last jobs.
        before, self._names = self._names, self._running()
        rows = self._schedulers({*before, *self._names})
        texts = {origin_of((file or b"").decode(errors="replace")): jobs for _, file, jobs, _ in rows if jobs}
        if texts != self._texts:
            listing = Listing(origins=frozenset(texts))
            for origin, text in texts.items():
                listing.entries.update((entry.key, entry) for entry in told_apart(_entries(origin, text, listing)))
            self._listing, self._texts = listing, texts
        return self._listing


def _entries(origin: str, text: bytes, listing: Listing) -> Iterator[Entry]:
    try:
        jobs = list(json.loads(text))
    except (ValueError, TypeError):
        jobs = [None]
    for number, job in enumerate(jobs, 1):
        try:
            yield _entry(origin, job)
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            listing.broken[f"{origin}, entry {number}"] = f"It cannot be read: {type(error).__name__}."


def _entry(origin: str, job: dict[str, Any]) -> Entry:
    name, seconds = clean_name(job["func_name"]), float(job.get("interval") or 0)
    try:
        digest = call(name, json.loads(job.get("args") or "[]"), json.loads(job.get("kwargs") or "{}"))
    except ValueError:
        digest = None
    # A cron line goes by the time zone of the scheduler's host, so only the scheduler can say when it is due.
    times = [timestamp((job.get(field) or "").encode()) for field in ("latest_enqueue_time", "next_enqueue_time")]
    when = every(seconds) if seconds else str(job["cron"])
    return Entry(
        *(when, clean_name(job.get("name") or name), name, when),
        next_after=(lambda last: last + seconds) if seconds else partial(_first_after, times),
        interval=bool(seconds),
        call=digest,
        queue=job["queue_name"],
        origin=origin,
        outcome_kept=outcome_kept(job.get("result_ttl")),
    )


def _first_after(times: list[float | None], last: float) -> float | None:
    sent, following = times
    # It sends a moment after the due time, so a run that close to `last` is the same run.
    return sent if sent and sent > last + 30 else following if following and following > last else None
