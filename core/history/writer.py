"""Gathering entries for lua/append.lua, which is part of the call that stores the metrics."""

import json
import logging
import time
from itertools import accumulate
from typing import Any

from watchbill.core.config import Config
from watchbill.core.history.entry import STORED_STATES, Entry, job_key
from watchbill.core.job import JobRun, clean_name
from watchbill.core.redis.scripts import lua
from watchbill.core.redis.store import Store

log = logging.getLogger("watchbill.metrics")

APPEND = lua(__package__, "append")
MAX_TAGS, MAX_TAG_BYTES = 20, 1000  # kept for one job
_BATCH_BYTES = 64_000


def _rounded(seconds: float | None, digits: int = 3) -> float | None:
    return None if seconds is None or not abs(seconds) < 1e12 else round(seconds, digits)


class Writer:
    """Its caller does the locking."""

    def __init__(self, store: Store, config: Config) -> None:
        settings = config.history
        self._on = settings.max_mb != 0
        self._layout = {"prefix": store.key("history") + ":", "monitored": store.key("metrics", "tags")}
        self._limits = {"retention": settings.retention, "max_bytes": (settings.max_mb or 0) * 2**20}
        self._rows: list[tuple[float, Entry, str]] = []
        self._bytes = 0
        self._cut_tags = False

    @property
    def empty(self) -> bool:
        return not self._rows

    @property
    def full(self) -> bool:
        return self._bytes >= _BATCH_BYTES

    def add(self, run: JobRun) -> None:
        if not self._on:
            return
        reason = "duplicate" if run.duplicate else run.reason
        tags = self._tags(run) if run.tags else []
        entry = Entry(
            *(0, run.connection, clean_name(run.queue), run.outcome, run.attempt),
            *(_rounded(run.runtime_s, 6), _rounded(run.wait_s), run.silenced, reason, run.host),
            *(_rounded(run.sent_at), _rounded(run.due_at), _rounded(run.started_at), run.held_for),
            *(clean_name(run.id), clean_name(run.job)),
            tags,
            *(run.arguments, run.error),
            *(clean_name(run.parent), clean_name(run.group or "")),
        )
        line = entry.without_time()
        self._rows.append((time.monotonic() - run.ended_ago, entry, line))
        self._bytes += len(line)

    def close(self) -> dict[str, Any]:
        """What has been gathered, as the script takes it."""
        rows, now, self._rows, self._bytes = self._rows, time.monotonic(), [], 0
        tagged: dict[str, list[int]] = {}
        for number, (_, entry, _) in enumerate(rows, 1):
            for tag in entry.tags:
                tagged.setdefault(tag, []).append(number)
        return {
            **self._layout,
            **self._limits,
            "jobs": [job_key(entry.connection, entry.id) for _, entry, _ in rows],
            "rows": [
                [line, round(now - at, 4), STORED_STATES.index(entry.state), entry.attempt] for at, entry, line in rows
            ],
            "tagged": tagged,
        }

    def _tags(self, run: JobRun) -> list[str]:
        tags = [clean_name(tag) for tag in run.tags[:MAX_TAGS]]
        sizes = accumulate(len(json.dumps(tag, ensure_ascii=False).encode()) for tag in tags)
        kept = [tag for tag, size in zip(tags, sizes, strict=True) if size <= MAX_TAG_BYTES]
        if len(kept) < len(run.tags) and not self._cut_tags:
            self._cut_tags = True
            log.warning("%s has more tags than are listed: %d, of %d bytes in all.", run.job, MAX_TAGS, MAX_TAG_BYTES)
        return kept
