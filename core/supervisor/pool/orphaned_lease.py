"""Renewing the lease of a pool that was killed. Its sidecar and its master both do, as either may be dead too."""

import contextlib
import os
import signal
import time

import psutil

from watchbill.core.execution.services import Services
from watchbill.core.ledger import Lease
from watchbill.core.process.descendants import signal_tree
from watchbill.core.process.forking import is_alive
from watchbill.core.process.loop import Loop


def orphaned_lease(lease: Lease, services: Services, pool: int) -> Loop:
    """Keeps each claim for as long as its job runs, and no longer. `pool` is the pid, which names its session."""
    running: dict[str, int] = {}
    renewed_at, pause = time.monotonic(), min(0.5, lease.seconds / 4)

    def step() -> float:
        nonlocal running, renewed_at
        if time.monotonic() - renewed_at >= 60 and not _has_workers(pool):
            loop.stop()
            return 0
        services.failover.moved()
        renewal = lease.renew([])
        for token in renewal.taken & running.keys():
            _stop(running.pop(token), pool)
        if renewal.owned:
            running, renewed_at = _still_running(lease, renewal.owned), time.monotonic()
            services.guards.keep_alive(lease.id, lease.seconds)
        else:
            lease.close()
            loop.stop()
        return pause

    loop = Loop("Renewing a dead pool's lease", step, after_outage=pause)
    return loop


def _still_running(lease: Lease, tokens: set[str]) -> dict[str, int]:
    """The pid of each claim that has a live one. The others are given up."""
    running = {}
    for found in filter(None, map(lease.inspect, tokens)):
        if found.pid and is_alive(found.pid):
            running[found.claim.token] = found.pid
        else:
            lease.disown(found)
    return running


def _in_session(pid: int, pool: int) -> bool:
    with contextlib.suppress(OSError):
        return os.getsid(pid) == pool and is_alive(pid)
    return False


def _has_workers(pool: int) -> bool:
    return any(_in_session(pid, pool) for pid in psutil.pids() if pid != os.getpid())


def _stop(pid: int, pool: int) -> None:
    """A job with a process of its own may have left its worker's group and session."""
    with contextlib.suppress(OSError, psutil.Error):
        parent = psutil.Process(pid).ppid()
        for member in (parent, pid):
            if _in_session(member, pool):
                signal_tree(os.getpgid(member), signal.SIGKILL)
