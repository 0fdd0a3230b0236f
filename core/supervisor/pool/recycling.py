"""When a worker should be replaced by a fresh one."""

import contextlib
import logging
from pathlib import Path

import psutil

from watchbill.core.supervisor.pool.workers import Worker
from watchbill.core.supervisor.worker.pool_context import PoolContext

log = logging.getLogger("watchbill.pool")

MB = 2**20


class Recycling:
    def __init__(self, context: PoolContext) -> None:
        settings = context.settings
        self._max_jobs = settings.max_jobs or context.runner.max_jobs
        self._max_age = settings.max_age and max(settings.max_age, 1)
        self._limit = self._max_bytes = (settings.max_memory_mb or context.runner.max_memory_mb or 0) * MB
        self._supervisor = context.supervisor
        self._allow_for(psutil.Process().memory_info().rss)

    def booted(self, worker: Worker) -> None:
        """Start-up hooks can load more than the application's import did."""
        if self._limit and not worker.jobs:
            with contextlib.suppress(psutil.Error):
                self._allow_for(psutil.Process(worker.pid).memory_info().rss)

    def _allow_for(self, fresh: int) -> None:
        # Taken at its word, a limit below a fresh worker's size would replace every worker after every job.
        if 0 < self._limit < fresh * 1.1 and self._max_bytes < fresh + self._limit * 0.9:
            log.warning(
                "%s: the application alone takes %d MB, so its memory limit of %d MB is applied to growth above that",
                *(self._supervisor, fresh / MB, self._limit / MB),
            )
            self._max_bytes = fresh + self._limit

    def too_old(self, worker: Worker, now: float) -> bool:
        return bool(self._max_age and now - worker.born >= self._max_age)

    def used_up(self, worker: Worker, now: float) -> bool:
        """Asked after each job."""
        if self.too_old(worker, now) or (self._max_jobs and worker.finished >= self._max_jobs):
            return True
        with contextlib.suppress(psutil.Error):
            return bool(self._max_bytes and psutil.Process(worker.pid).memory_info().rss > self._max_bytes)
        return False


def memory_left() -> float:
    """Bytes that this container, or else this host, can still give. Cached files count as free."""
    left = float(psutil.virtual_memory().available)
    root = Path("/sys/fs/cgroup")
    for limit, usage, stats, cache in (
        ("memory.max", "memory.current", "memory.stat", "inactive_file"),
        ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "memory/memory.stat", "total_inactive_file"),
    ):
        with contextlib.suppress(OSError, ValueError, KeyError):
            cached = int(dict(line.split() for line in (root / stats).read_text().splitlines())[cache])
            left = min(left, int((root / limit).read_text()) - int((root / usage).read_text()) + cached)
    return left


def processes_that_fit(workers: list[Worker]) -> int | None:
    """How many workers memory allows, going by the private memory of a few of those that run now."""
    sizes = []
    for worker in sorted(workers, key=lambda worker: not worker.jobs)[:3]:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(worker.pid)
            sizes.append(sum(member.memory_full_info().uss for member in (process, *process.children())))
    if not sizes:
        return None
    return len(workers) + max(0, int(memory_left() * 0.9 / max(*sizes, 8 * MB)))
