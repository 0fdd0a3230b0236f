"""A pool's sidecar process, for the framework's tools, holds and periodic jobs. It outlives a killed pool."""

import contextlib
import logging
import os
import signal
import threading
import time
from collections.abc import Callable

from watchbill.core.execution.hold_releaser import HoldReleaser
from watchbill.core.process import forking
from watchbill.core.process.channel import Channel
from watchbill.core.process.shared_flag import SharedFlag
from watchbill.core.supervisor.link import Link
from watchbill.core.supervisor.pool.orphaned_lease import orphaned_lease
from watchbill.core.supervisor.worker.pool_context import PoolContext
from watchbill.core.transfer.receiving import Receiving

log = logging.getLogger("watchbill.pool")


def run_sidecar(context: PoolContext, channel: Channel, draining: Callable[[], bool]) -> None:
    context.title("sidecar")
    pool = os.getsid(0)  # not the parent's pid, since the pool may be dead already
    watch = threading.Thread(target=_outlive, args=(context, pool), daemon=True)
    watch.start()
    releaser, ledger, receiving = HoldReleaser(context.services), context.services.ledger, None
    releaser.start()
    if ledger.broker and context.demand:
        receiving = Receiving(ledger, ledger.broker, context.runner.declarations, context.demand, pool)
        receiving.start()
    # A pool that is on its way out has the schedule of the release before.
    duty = context.periodic_jobs and context.periodic_jobs.start(lambda: draining() or os.getppid() != pool)
    try:
        context.runner.serve_remote_control(Link(channel, context.worker_name))
    finally:
        if duty:
            duty.stop()
        if os.getppid() != pool:
            watch.join()
        if receiving:
            receiving.stop(1)
        if releaser.sending:
            releaser.sending.stop()


def _outlive(context: PoolContext, pool: int) -> None:
    """If the pool is killed, keep its lease until its workers have finished their jobs."""
    while os.getppid() == pool:
        time.sleep(min(1, context.lease.seconds / 4))
    log.warning("%s: the pool is gone; its workers will finish their jobs and exit", context.supervisor)
    orphaned_lease(context.lease, context.services, pool).run()
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(1.5)
    forking.leave(0)


class Sidecar:
    """The sidecar as its pool sees it. One that dies is started again."""

    def __init__(self, context: PoolContext, detach: Callable[[], None]) -> None:
        self._context, self._detach = context, detach
        self.pid: int | None = None
        self._started_at = self._pause = 0.0
        self.channel: Channel | None = None
        self._draining = SharedFlag()

    def drain(self) -> None:
        self._draining.set()

    def keep_running(self, now: float) -> None:
        if self.pid and (status := forking.exit_status(self.pid)) is not None:
            log.warning("%s: its sidecar %s", self._context.supervisor, forking.describe_exit(status))
            # Only one that dies as it starts is slowed down: timed jobs wait while there is none.
            self._pause = min(max(1, self._pause * 2), 30) if now - self._started_at < 5 else 0
            self._forget()
        if self.pid is None and now - self._started_at >= self._pause:
            self._started_at = now
            with contextlib.suppress(OSError):
                self.pid, self.channel = forking.fork(self._run, self._detach)

    def _run(self, channel: Channel) -> None:
        run_sidecar(self._context, channel, lambda: self._draining.is_set)

    def stop(self, patience: float) -> None:
        if self.pid is None:
            return
        pid, give_up = self.pid, time.monotonic() + patience
        self._forget()
        os.kill(pid, signal.SIGTERM)
        while forking.exit_status(pid) is None:
            if time.monotonic() > give_up:
                forking.signal_group(pid, signal.SIGKILL)
            time.sleep(0.01)

    def _forget(self) -> None:
        if self.channel:
            self.channel.close()
        self.pid = self.channel = None
