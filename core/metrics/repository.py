"""Reading the recorded metrics, and the latest attempts."""

import json
import math
from dataclasses import dataclass
from itertools import islice

from watchbill.core.errors import WatchbillError
from watchbill.core.groups.progress import GroupProgress, Groups
from watchbill.core.history import Entry, History
from watchbill.core.job import clean_name
from watchbill.core.metrics import cells
from watchbill.core.metrics.buckets import Buckets, Timeline
from watchbill.core.metrics.point import Point, point
from watchbill.core.project import Project

MAX_MONITORED_TAGS = 100
_MAX_POINTS = 400  # in a series whose step is left to us


@dataclass(frozen=True, slots=True)
class SlowCalls:
    job: str
    host: str
    count: int
    mean_s: float
    max_s: float


class Metrics:
    """Rates are per minute, over the last `span` seconds. What is unknown is None.

    `connection` is needed only for a queue name that more than one connection has.
    """

    def __init__(self, project: Project) -> None:
        self._project, self._redis = project, project.store.redis
        self.history = History(project.store, project.config)
        self._buckets = Buckets(project.store, project.config)

    def throughput_for_queue(self, queue: str, *, connection: str | None = None, span: float = 60) -> float | None:
        return self.for_queue(queue, connection=connection, span=span).throughput

    def arrivals_for_queue(self, queue: str, *, connection: str | None = None, span: float = 60) -> float | None:
        return self.for_queue(queue, connection=connection, span=span).arrivals

    def runtime_for_queue(self, queue: str, *, connection: str | None = None, span: float = 60) -> float | None:
        """The mean, in milliseconds."""
        return self.for_queue(queue, connection=connection, span=span).runtime_ms

    def throughput_for_job(self, job: str, *, connection: str | None = None, span: float = 60) -> float | None:
        return self.for_job(job, connection=connection, span=span).throughput

    def runtime_for_job(self, job: str, *, connection: str | None = None, span: float = 60) -> float | None:
        """The mean, in milliseconds."""
        return self.for_job(job, connection=connection, span=span).runtime_ms

    def for_queue(self, queue: str, *, connection: str | None = None, span: float = 60) -> Point:
        return self.summary(self._connection_of(queue, connection), queue, span=span)

    def for_job(self, job: str, *, connection: str | None = None, span: float = 60) -> Point:
        """One job class, over every queue whose workers record their jobs."""
        buckets, window = self._buckets, self._buckets.window(span)
        series = [
            buckets.series(name, queue)
            for name in self._connections(connection)
            for queue in buckets.recorded(name, window.now - buckets.retention)
        ]
        owns = dict(zip(series, map(window.total, buckets.read(series, window, job)), strict=True))
        totals = map(window.total, buckets.read([name for name, own in owns.items() if own], window))
        total = cells.combine([*totals, {cells.RECORDED: len(series)}])
        return point(window.now - window.span, window.span, total, cells.combine(owns.values()))

    def groups(self, limit: int = 50, offset: int = 0) -> list[GroupProgress]:
        """Celery groups and chords, and RQ groups, by their latest job."""
        return Groups(self._project.store).latest(limit, offset)

    def summary(self, connection: str, queue: str, job: str | None = None, span: float = 60) -> Point:
        """The last `span` seconds of a queue, or of one job class in it, as one point."""
        window = self._buckets.window(span)
        [totals] = self._buckets.read_queues(connection, [queue], window)
        own = None
        if job is not None:
            own = window.total(self._buckets.read([self._buckets.series(connection, queue)], window, job)[0])
        return point(window.now - window.span, window.span, window.total(totals), own)

    def jobs(self, connection: str, queue: str, span: float = 60) -> dict[str, Point]:
        """One point for each job class of a queue, busiest first."""
        window = self._buckets.window(span)
        total = window.total(self._buckets.read_queues(connection, [queue], window)[0])
        classes = self._buckets.read_classes(self._buckets.series(connection, queue), window)
        sizes = {job: max(cell.get(cells.ENDED, 0), cell.get(cells.ARRIVED, 0)) for job, cell in classes.items()}
        named = sorted((job for job in sizes if sizes[job] and job != cells.OTHER_JOBS), key=lambda job: -sizes[job])
        kept = {job: classes.pop(job) for job in named[: cells.MAX_JOB_CLASSES]}
        if any(sizes[job] for job in classes):
            kept[cells.OTHER_JOBS] = cells.combine(classes.values())
        return {job: point(window.now - window.span, window.span, total, cell) for job, cell in kept.items()}

    def series(
        self, connection: str, queue: str, job: str | None = None, span: float = 3600, step: float | None = None
    ) -> list[Point]:
        """Evenly spaced points, oldest first, from the first that has data. The last may be short."""
        window = self._buckets.window(span, step=step)
        width = window.step * max(1, math.ceil((step or window.span / _MAX_POINTS) / window.step))
        # Back to the start of the first point, so that it is as whole as the others.
        window = window._replace(span=window.span + window.first_second % width)
        totals = _regroup(self._buckets.read_queues(connection, [queue], window)[0], width)
        owns = None
        if job is not None:
            owns = _regroup(self._buckets.read([self._buckets.series(connection, queue)], window, job)[0], width)
        points = []
        for start in range(min(totals, default=int(window.now) + 1), int(window.now) + 1, width):
            # The first instants of a step would turn one job into a wild rate.
            seconds = min(width, max(1, window.now - start))
            if start in totals or seconds == width:
                points.append(
                    point(start, seconds, totals.get(start, {}), None if owns is None else owns.get(start, {}))
                )
        return points

    def slow_calls(self, job: str | None = None, span: float = 3600) -> list[SlowCalls]:
        """Slow outgoing calls by job class and host, those that took the most time in all first."""
        found = []
        for name, cell in self._buckets.read_classes(self._buckets.slow_calls, self._buckets.window(span)).items():
            caller, host = (name, name) if name == cells.OTHER_JOBS else json.loads(name)
            if (count := cell.get(cells.ENDED)) and job in (None, caller):
                mean = cell[cells.RUNTIME] / count
                found.append(SlowCalls(caller, host, math.ceil(count), mean, cell[cells.RUNTIME_MAX]))
        return sorted(found, key=lambda calls: -calls.count * calls.mean_s)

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
        self._redis.sadd(self._buckets.prefix + "tags", tag)

    def unmonitor_tag(self, tag: str) -> None:
        tag = clean_name(tag)
        # An earlier release stored a tag with its spaces, and kept a list for it.
        self._redis.pipeline().srem(self._buckets.prefix + "tags", tag, tag.strip()).unlink(
            f"{self._buckets.prefix}tagged:{tag}"
        ).execute()

    def monitored_tags(self) -> list[str]:
        return sorted(tag.decode() for tag in self._redis.smembers(self._buckets.prefix + "tags"))

    def tagged(self, tag: str, limit: int = 50, offset: int = 0) -> list[Entry]:
        """The attempts with a monitored tag, newest first, silenced ones included."""
        tag = clean_name(tag).strip()
        found = self.history.latest(tag=tag) if tag in self.monitored_tags() else ()
        return list(islice((run for run in found if run.attempt), offset, offset + limit))

    def _connections(self, connection: str | None) -> list[str]:
        names = list(self._project.connections)
        if connection is not None and connection not in names:
            raise WatchbillError(f"There is no connection {connection!r}. The config has: {', '.join(names)}.")
        return names if connection is None else [connection]

    def _connection_of(self, queue: str, connection: str | None) -> str:
        names = self._connections(connection)
        store, config = self._project.store, self._project.config
        having = names[1:] and [
            name
            for name in names
            if config.supervisors_of(name, queue)
            or store.redis.hexists(store.key("waits", name), queue)
            or store.redis.hexists(self._buckets.ended_key(name), queue)
        ]
        if len(having) > 1:
            raise WatchbillError(f"The queue {queue!r} is on {' and '.join(having)}. Say which with connection=.")
        return (having or names)[0]


def _regroup(timeline: Timeline, width: int) -> Timeline:
    groups: dict[int, list[cells.Cell]] = {}
    for start, cell in timeline.items():
        groups.setdefault(start - start % width, []).append(cell)
    return {start: cells.combine(group) for start, group in groups.items()}
