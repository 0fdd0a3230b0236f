"""The sorter is a process of its own, since reading a job's arguments imports and runs the application's code.

It exists only while there is a backlog to sort. Without it, jobs start in the order in which they came.
"""

import contextlib
import logging
import math
import os
import signal
from collections.abc import Callable

from redis import RedisError

from watchbill.core.process import forking
from watchbill.core.process.channel import Channel
from watchbill.core.supervisor.sorter.sorting import Sorting
from watchbill.core.supervisor.worker.pool_context import PoolContext

log = logging.getLogger("watchbill.pool")

EVERY, WHILE_MOVING = 0.05, 0.01  # seconds between looks at a backlog
UNUSED_FOR = 60
AFTER_DEATH = 5


class Sorter:
    """As its pool sees it."""

    def __init__(self, context: PoolContext, detach: Callable[[], None]) -> None:
        self._context, self._detach = context, detach
        self.pid: int | None = None
        self.channel: Channel | None = None
        self._free_at = 0.0

    @property
    def free_at(self) -> float:
        """When it can next be asked."""
        return self._free_at if self._context.services.sorting_needed.is_set else math.inf

    def ask(self, queues: set[str], now: float) -> None:
        self._free_at = now + AFTER_DEATH
        if self.channel is None:
            with contextlib.suppress(OSError):
                self.pid, self.channel = forking.fork(self._serve, self._detach)
        if self.channel:
            self.channel.send(queues)
            self._free_at = math.inf

    def hear(self, now: float) -> dict[str, int]:
        """Call it when `channel` can be read. Returns how many jobs have left each queue's lists."""
        assert self.channel
        moved: dict[str, int] = {}
        for moved in self.channel.arrived():
            self._free_at = now + (WHILE_MOVING if any(moved.values()) else EVERY)
        if not self.channel.open:
            log.warning("%s: its sorter has died, perhaps while reading a job", self._context.supervisor)
            self.stop()
            self._free_at = now + AFTER_DEATH
        return moved

    def stop_if_unused(self, now: float) -> None:
        if self._free_at < now - UNUSED_FOR:
            self.stop()

    def stop(self) -> None:
        """Each of its moves is one script, so it can be killed at any moment."""
        if self.pid and self.channel:
            forking.signal_group(self.pid, signal.SIGKILL)
            self.channel.close()
            os.waitpid(self.pid, 0)
        self.pid = self.channel = None

    def _serve(self, channel: Channel) -> None:
        context, sorting = self._context, None
        context.title("sorter")
        context.runner.notify("sorting")
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):  # it ends with its channel
            signal.signal(number, signal.SIG_IGN)
        while queues := channel.receive():
            moved: dict[str, int] = {}
            with contextlib.suppress(RedisError):  # the pool reports an outage
                context.services.failover.check()
                sorting = sorting or Sorting(context.services, context.runner.read_call)
                moved = sorting.sort(queues)
            signal.alarm(0)
            channel.send(moved)
