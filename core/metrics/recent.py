"""The latest attempts, and those with a monitored tag, as `watchbill.metrics()` gives them from the history."""

from itertools import islice

from watchbill.core.errors import WatchbillError
from watchbill.core.history import Entry, History
from watchbill.core.job import clean_name
from watchbill.core.project import Project

MAX_MONITORED_TAGS = 100


class Recent:
    def __init__(self, project: Project) -> None:
        self.history = History(project.store, project.config)
        self._redis = project.store.redis
        self._prefix = project.store.key("metrics") + ":"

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
    ) -> list[Entry]:
        """The latest attempts that ended, newest first. `text` is looked for in names, ids and tags."""
        found = (
            run
            for run in self.history.latest(filter(None, [job, tag, text]))
            if (run.attempt or run.outcome == "done")  # a job in doubt that a person has marked as done
            and not run.silenced
            and connection in (None, run.connection)
            and queue in (None, run.queue)
            and job in (None, run.job)
            and tag in (None, *run.tags)
            and any((text or "").casefold() in part.casefold() for part in (run.job, run.id, *run.tags))
        )
        return list(islice(found, offset, offset + limit))

    def monitor_tag(self, tag: str) -> None:
        """From now on, keep the jobs that carry this tag for as long as failed ones."""
        if not (tag := tag.strip()) or tag != clean_name(tag):
            raise WatchbillError("A tag is text of 1 to 256 characters.")
        monitored = self.monitored_tags()
        if tag not in monitored and len(monitored) >= MAX_MONITORED_TAGS:
            raise WatchbillError(f"At most {MAX_MONITORED_TAGS} tags can be monitored. Stop monitoring one first.")
        self._redis.sadd(self._prefix + "tags", tag)

    def unmonitor_tag(self, tag: str) -> None:
        tag = clean_name(tag)
        # An earlier release stored a tag with its spaces, and kept a list for it.
        self._redis.pipeline().srem(self._prefix + "tags", tag, tag.strip()).unlink(
            f"{self._prefix}tagged:{tag}"
        ).execute()

    def monitored_tags(self) -> list[str]:
        return sorted(tag.decode() for tag in self._redis.smembers(self._prefix + "tags"))

    def tagged(self, tag: str, limit: int = 50, offset: int = 0) -> list[Entry]:
        """The attempts with a monitored tag, newest first, silenced ones included."""
        tag = clean_name(tag).strip()
        found = self.history.latest(tag=tag) if tag in self.monitored_tags() else ()
        return list(islice((run for run in found if run.attempt), offset, offset + limit))
