"""Recording the jobs of stock workers in the metrics and the history, from what their framework says of them."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from redis import RedisError

from watchbill.adapters import registry
from watchbill.adapters.loading.signatures import masker_for
from watchbill.adapters.protocol.observer import Observer, Sighting
from watchbill.adapters.search.shown import Showing
from watchbill.core.history.started import LASTS, MAX_STARTED, StartedJob, save_started
from watchbill.core.job import MAX_ERROR, JobRun
from watchbill.core.metrics import Recorder
from watchbill.core.operations.failures import ledgers
from watchbill.core.process.loop import Loop, until_second
from watchbill.core.project import Project
from watchbill.core.status import Status

_WHILE_OTHERS_LEAD = 0.25


def record_once(project: Project, status: Status) -> None:
    """For a process that does not stay."""
    for connection in set(ledgers(project)) - status.unreachable.keys():
        with suppress(RedisError):  # the check says what is wrong with a connection
            jobs = StockJobs(project, connection)
            while jobs.look(status, once=True) == 0:
                pass


class StockJobs:
    """Only one process of the fleet may use it at a time, or jobs are counted twice."""

    def __init__(self, project: Project, connection: str) -> None:
        self._project, self._connection = project, connection
        self._masker = masker_for(project.config)
        self._showing, self._recorder = Showing(project.config, self._masker), Recorder(project.store, project.config)
        self._observer: Observer | None = None
        self._started: dict[str, StartedJob] = {}
        self._stopped = False
        self._started_at = -float(LASTS)

    def follow(self, latest: Callable[[], Status | None]) -> None:
        """On a thread of its own, until `stop`. `latest` gives the last sample while this process leads."""

        def step() -> float:
            if not self._stopped and (status := latest()):
                return until_second(self.look(status))
            if self._observer:
                self._observer.close()
                self._observer = None
            if self._stopped:
                loop.stop()
            return _WHILE_OTHERS_LEAD

        loop = Loop(f"Recording the stock workers of {self._connection}", step, after_error=10, log_traceback=False)
        loop.start()

    def stop(self) -> None:
        self._stopped = True

    def look(self, status: Status, *, once: bool = False) -> float:
        """Returns the seconds until the next look."""
        if not self._observer:
            module = registry.module(self._project.connections[self._connection].adapter, "observer")
            self._observer = module.observer(self._project, self._connection)
        if once and not self._observer.looks_back:
            return math.inf
        for seen in self._observer.look([row for row in status.queues if row.connection == self._connection]):
            self._recorder.add(self._masked(seen))
        if self._recorder.flush():
            self._observer.stored()
        if (running := self._observer.running()) is not None:
            self._save_started(running[:MAX_STARTED])
        return self._observer.rest

    def _masked(self, seen: Sighting) -> JobRun:
        run, payload = seen
        error = run.error and self._masker.text(self._masker.without_payload(run.error, run.job, payload))
        return replace(
            run,
            error=error[:MAX_ERROR],
            arguments=self._showing.arguments(run.job, payload),
            tags=self._showing.tags(run.job, payload),
            silenced=self._showing.policies.resolve(run.job, None).silenced,
        )

    def _save_started(self, running: list[Sighting]) -> None:
        jobs = {seen.run.id: self._started.get(seen.run.id) or self._started_job(seen) for seen in running}
        if jobs != self._started or time.monotonic() - self._started_at > LASTS / 3:
            save_started(self._project.store, self._connection, list(jobs.values()))
            self._started, self._started_at = jobs, time.monotonic()

    def _started_job(self, seen: Sighting) -> StartedJob:
        run = self._masked(seen)
        return StartedJob(
            run.id, run.job, run.queue, run.started_at or 0, run.host, run.arguments, run.parent, run.call, run.tags
        )
