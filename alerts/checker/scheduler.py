"""The checker's background work, as APScheduler jobs that keep their pace when the host's clock steps."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from apscheduler.executors.debug import DebugExecutor
from apscheduler.job import Job
from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.interval import IntervalTrigger

log = logging.getLogger("watchbill.alerts")

_REST_AFTER_FAULT = 5
_LONGEST_SLEEP = 1.0


class _DaemonExecutor(DebugExecutor):  # type: ignore[misc]
    """Python waits for a thread pool at exit, and a Redis or Slack that hangs must not hold that up."""

    def _do_submit_job(self, job: Job, run_times: list[datetime]) -> None:
        threading.Thread(target=super()._do_submit_job, args=(job, run_times), name=job.name, daemon=True).start()


class Scheduler(BackgroundScheduler):  # type: ignore[misc]
    """APScheduler plans by the wall clock. This one sleeps by the monotonic clock, and plans afresh after a step."""

    def __init__(self) -> None:
        # A second instance only waits for the first, so that a wake during a run is not lost.
        defaults = {"coalesce": True, "misfire_grace_time": None, "max_instances": 2}
        # It logs every run, and every one that it skips while the last is still going.
        logging.getLogger("apscheduler").setLevel(logging.ERROR)
        super().__init__(timezone=UTC, executors={"default": _DaemonExecutor()}, job_defaults=defaults)

    def _process_jobs(self) -> float:
        for job in self.get_jobs():
            now = datetime.now(UTC)
            if abs(job.next_run_time - now) > job.trigger.interval + timedelta(seconds=_LONGEST_SLEEP):
                job.modify(next_run_time=now)
        sleep: float | None = super()._process_jobs()
        return _LONGEST_SLEEP if sleep is None else min(sleep, _LONGEST_SLEEP)


class PeriodicJob:
    """Runs `step` every `interval` seconds, and outlives its faults. A step may return the seconds until the next."""

    def __init__(self, scheduler: Scheduler, name: str, step: Callable[[], float | None], interval: float) -> None:
        self._step, self._interval = step, interval
        self._running, self._woken = threading.Lock(), threading.Event()
        self._not_before = 0.0
        self._stopped = False
        trigger = IntervalTrigger(seconds=interval, timezone=UTC)
        self._job = scheduler.add_job(self._run, trigger, name=f"watchbill {name}", next_run_time=datetime.now(UTC))

    def wake(self) -> None:
        self._woken.set()
        self._run_in(0)

    def stop(self) -> None:
        self._stopped = True

    def join(self, timeout: float) -> None:
        if self._running.acquire(timeout=timeout):
            self._running.release()

    def _run(self) -> None:
        with self._running:
            if self._stopped:
                return
            if self._woken.is_set() or time.monotonic() >= self._not_before:
                self._woken.clear()
                rest = self._attempt()
                self._not_before = 0 if rest is None else time.monotonic() + rest
            if self._not_before and (left := self._not_before - time.monotonic()) < self._interval:
                self._run_in(max(left, 0))
            if self._woken.is_set():
                self._run_in(0)

    def _attempt(self) -> float | None:
        try:
            return self._step()
        except Exception:
            log.exception("Unexpected error in %s. It will run again.", self._job.name)
            return _REST_AFTER_FAULT

    def _run_in(self, seconds: float) -> None:
        with suppress(JobLookupError):  # The scheduler has been shut down.
            self._job.modify(next_run_time=datetime.now(UTC) + timedelta(seconds=seconds))
