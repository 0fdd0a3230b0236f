"""Reading the whole fleet once for all the requests that want it."""

import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple, TypeVar

from pydantic import BaseModel
from redis import RedisError

from watchbill.adapters.doctor.examination import examine
from watchbill.adapters.protocol.finding import Finding
from watchbill.alerts.alert import STORE, Alert
from watchbill.alerts.detect.causes import add_diagnoses
from watchbill.alerts.incidents.mutes import Mutes
from watchbill.alerts.overview import DIAGNOSIS_BUDGET, Overview, overview
from watchbill.core.fleet.controls import Controls, Pause
from watchbill.core.process.loop import Loop
from watchbill.core.project import Project
from watchbill.core.waits.rows import supervision_of

# A reading costs in step with the number of queues. Up to this many, each page has a new one.
FEW_QUEUES = 25
# With more, a page shows the last reading if it is no older than KEEP_FOR, while the next one is taken.
KEEP_FOR = 15.0
RENEW_AFTER = 5.0
KEEP_FINDINGS = 60.0
# When Redis hangs, a reading waits this long for the store and for each connection. Prometheus allows 10 s in all.
REDIS_TIMEOUT = 2

Model = TypeVar("Model", bound=BaseModel)


class _Reading(NamedTuple):
    began: float
    result: Future[Overview]


class _Kept(NamedTuple):
    began: float
    pauses: list[Pause] | None  # as they were just before it, if known
    found: Overview


def _with_controls(project: Project, kept: _Kept) -> Overview:
    """An earlier reading, under the pauses and mutes that are in force now, whichever process set them."""
    pauses, mutes, found = Controls(project.store).pauses(), Mutes(project.store).list(), kept.found
    queues = found.queues
    if pauses != kept.pauses:
        paused = {
            (connection, queue): supervision.paused
            for connection in project.connections
            for queue, supervision in supervision_of(project.config, connection, found.supervisors, pauses).items()
        }
        queues = [_copy(each, "paused", paused.get((each.connection, each.queue), each.paused)) for each in queues]
    alerts = [_copy(each, "muted", any(mute.covers(each) for mute in mutes)) for each in found.alerts]
    return found.model_copy(update={"queues": queues, "alerts": alerts})


def _copy(model: Model, field: str, value: bool) -> Model:
    return model if getattr(model, field) == value else model.model_copy(update={field: value})


class Readings:
    def __init__(self, project: Project) -> None:
        self.project = Project(project.config, project.connections, REDIS_TIMEOUT)
        self._lock = threading.Lock()
        self._pending: _Reading | None = None
        self._last: _Kept | None = None
        self._doctor_lock = threading.Lock()
        self._findings: tuple[float, list[Finding]] | None = None

    def current(self) -> Overview:
        """A new reading, or the one that is under way."""
        return self._begin().result.result()

    def recent(self) -> Overview:
        if last := self._large():
            age = time.monotonic() - last.began
            if age < KEEP_FOR:
                if age > RENEW_AFTER:
                    self._begin()
                return _with_controls(self.project, last)
        return self.current()

    def diagnosed(self, found: Overview, alerts: Iterable[Alert]) -> list[Alert]:
        """Copies with their causes. A reading has none: of hundreds of incidents, a page shows a few."""
        shown = [alert.model_copy() for alert in alerts]
        if STORE not in found.unreachable:
            add_diagnoses(self.project, found, shown, DIAGNOSIS_BUDGET)
        return shown

    def keep_warm(self) -> None:
        """Go on reading a large fleet while nobody looks, so that whoever follows an alert's link does not wait."""

        def renew() -> float:
            if self._last is None or self._large():
                self._begin().result.exception()  # an error is for the next request to meet and show
            return RENEW_AFTER

        Loop("Reading the fleet", renew).start()

    def findings(self) -> list[Finding]:
        """The doctor's. It reads every queue's history, so one examination serves for a while."""
        with self._doctor_lock:
            if not self._findings or time.monotonic() - self._findings[0] > KEEP_FINDINGS:
                self._findings = time.monotonic(), examine(self.project)
            return self._findings[1]

    def note_change(self) -> None:
        """A small fleet's next page waits for a reading that began after the change. A large one's does not."""
        if not self._large():
            with self._lock:
                self._pending = None

    def _large(self) -> _Kept | None:
        last = self._last
        return last if last and len(last.found.queues) > FEW_QUEUES else None

    def _begin(self) -> _Reading:
        with self._lock:
            if self._pending is None:
                self._pending = _Reading(time.monotonic(), Future())
                threading.Thread(target=self._read, args=[self._pending], name="watchbill-reading", daemon=True).start()
            return self._pending

    def _read(self, reading: _Reading) -> None:
        pauses = None
        try:
            if self._large():
                with suppress(RedisError):
                    pauses = Controls(self.project.store).pauses()
            found = overview(self.project, diagnose=False)
        except Exception as error:
            self._keep(reading, None)
            reading.result.set_exception(error)
        else:
            self._keep(reading, None if found.unreachable else _Kept(reading.began, pauses, found))
            reading.result.set_result(found)

    def _keep(self, reading: _Reading, kept: _Kept | None) -> None:
        with self._lock:
            if self._pending is reading:
                self._pending, self._last = None, kept
