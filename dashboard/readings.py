"""Reading the whole fleet once for all the requests that want it."""

import threading
import time
from concurrent.futures import Future
from typing import NamedTuple

from watchbill.adapters.doctor import Finding, examine
from watchbill.alerts.overview import Overview, overview
from watchbill.core.project import Project

# A reading costs in step with the number of queues. Up to this many, each page has a new one.
FEW_QUEUES = 25
# With more, a page shows the last reading if it is no older than KEEP_FOR, while the next one is taken.
KEEP_FOR = 15.0
RENEW_AFTER = 5.0
KEEP_FINDINGS = 60.0


class _Reading(NamedTuple):
    began: float
    result: Future[Overview]


class Readings:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._lock = threading.Lock()
        self._pending: _Reading | None = None
        self._last: tuple[float, Overview] | None = None
        self._doctor_lock = threading.Lock()
        self._findings: tuple[float, list[Finding]] | None = None

    def current(self) -> Overview:
        """A new reading, or the one that is under way."""
        return self._begin().result.result()

    def recent(self) -> Overview:
        if last := self._last:
            age, found = time.monotonic() - last[0], last[1]
            if len(found.queues) > FEW_QUEUES and age < KEEP_FOR:
                if age > RENEW_AFTER:
                    self._begin()
                return found
        return self.current()

    def keep_warm(self) -> None:
        """Go on reading a large fleet while nobody looks, so that whoever follows an alert's link does not wait."""

        def renew() -> None:
            while True:
                if self._last is None or len(self._last[1].queues) > FEW_QUEUES:
                    # An error is for the next request to meet and show.
                    self._begin().result.exception()
                time.sleep(RENEW_AFTER)

        threading.Thread(target=renew, name="watchbill-warm", daemon=True).start()

    def findings(self) -> list[Finding]:
        """The doctor's. It reads every queue's history, so one examination serves for a while."""
        with self._doctor_lock:
            if not self._findings or time.monotonic() - self._findings[0] > KEEP_FINDINGS:
                self._findings = time.monotonic(), examine(self.project)
            return self._findings[1]

    def discard(self) -> None:
        """Something has changed, and the next page must show it."""
        with self._lock:
            self._last = self._pending = None

    def _begin(self) -> _Reading:
        with self._lock:
            if self._pending is None:
                self._pending = _Reading(time.monotonic(), Future())
                threading.Thread(target=self._read, args=[self._pending], name="watchbill-reading", daemon=True).start()
            return self._pending

    def _read(self, reading: _Reading) -> None:
        try:
            found = overview(self.project)
        except Exception as error:
            self._keep(reading, None)
            reading.result.set_exception(error)
        else:
            self._keep(reading, found)
            reading.result.set_result(found)

    def _keep(self, reading: _Reading, found: Overview | None) -> None:
        with self._lock:
            if self._pending is reading:
                self._pending = None
                self._last = (reading.began, found) if found and not found.unreachable else None
