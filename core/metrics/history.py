"""Single jobs that have finished: the latest ones, and those with a monitored tag."""

import json
from dataclasses import dataclass, fields

from watchbill.core.errors import WatchbillError
from watchbill.core.job import Outcome, clean_name
from watchbill.core.redis.store import Store

MAX_LISTED = 1000  # recent jobs, and jobs of each monitored tag
MAX_MONITORED_TAGS = 100


@dataclass(frozen=True, slots=True)
class FinishedJob:
    at: float
    connection: str
    queue: str
    job: str
    id: str
    outcome: Outcome
    runtime_s: float | None
    wait_s: float | None
    attempt: int
    tags: list[str]


class History:
    def __init__(self, store: Store) -> None:
        self._redis = store.redis
        self._prefix = store.key("metrics") + ":"

    def recent(
        self,
        limit: int = 50,
        offset: int = 0,
        *,
        connection: str | None = None,
        queue: str | None = None,
        job: str | None = None,
        tag: str | None = None,
        text: str | None = None,
    ) -> list[FinishedJob]:
        """The latest attempts that ended, newest first. `text` is looked for in names, ids and tags."""
        found = [
            run
            for run in self._listed("recent")
            if connection in (None, run.connection)
            and queue in (None, run.queue)
            and job in (None, run.job)
            and tag in (None, *run.tags)
            and any((text or "").casefold() in part.casefold() for part in (run.job, run.id, *run.tags))
        ]
        return found[offset : offset + limit]

    def monitor_tag(self, tag: str) -> None:
        """From now on, keep a list of the jobs that carry this tag."""
        if not tag or tag != clean_name(tag):
            raise WatchbillError("A tag is text of 1 to 256 characters.")
        monitored = self.monitored_tags()
        if tag not in monitored and len(monitored) >= MAX_MONITORED_TAGS:
            raise WatchbillError(f"At most {MAX_MONITORED_TAGS} tags can be monitored. Stop monitoring one first.")
        self._redis.sadd(self._prefix + "tags", tag)

    def unmonitor_tag(self, tag: str) -> None:
        tag = clean_name(tag)
        self._redis.pipeline().srem(self._prefix + "tags", tag).unlink(f"{self._prefix}tagged:{tag}").execute()

    def monitored_tags(self) -> list[str]:
        return sorted(tag.decode() for tag in self._redis.smembers(self._prefix + "tags"))

    def tagged(self, tag: str, limit: int = 50, offset: int = 0) -> list[FinishedJob]:
        """The attempts with a monitored tag, newest first, silenced ones included."""
        return self._listed(f"tagged:{clean_name(tag)}")[offset : offset + limit]

    def _listed(self, name: str) -> list[FinishedJob]:
        names = [field.name for field in fields(FinishedJob)]
        rows = map(json.loads, self._redis.lrange(self._prefix + name, 0, -1))
        return [FinishedJob(*(row[name] for name in names)) for row in rows]
