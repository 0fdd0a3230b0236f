"""Carrying on while Redis is away, full or failing over."""

import contextlib
import logging
import mmap
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from redis import AuthenticationError, DataError, Redis, RedisError, ResponseError
from redis import ConnectionError as RedisConnectionError
from redis.exceptions import ExecAbortError, ReadOnlyError

from watchbill.core.redis.demotion import DemotedError

log = logging.getLogger("watchbill.redis")
T = TypeVar("T")

_PASSING = ("BUSY", "LOADING", "MASTERDOWN", "MISCONF", "NOREPLICAS", "OOM", "READONLY", "UNBLOCKED", "maxmemory")


def will_pass(error: RedisError) -> bool:
    """Whether the server's state caused this error, and not the command."""
    if isinstance(error, DataError):
        return False
    if isinstance(error, ExecAbortError | ReadOnlyError) or not isinstance(error, ResponseError):
        return True
    return any(word in cause(error) for word in _PASSING)


def cause(error: RedisError) -> str:
    """The error without the command that a pipeline quotes, which may hold a job's arguments."""
    return f"{type(error).__name__}: {str(error).rpartition('caused error: ')[2]}"


def until_answered(action: Callable[[], T], on_wait: Callable[[], None] | None = None) -> T:
    """Do something that is safe to repeat, for as long as it takes Redis to come back."""
    pause = 0.0
    while True:
        try:
            return action()
        except RedisError as error:
            if not will_pass(error):
                raise
            if pause == 0.05:  # the first failure is often only a stale connection
                log.warning("A job is waiting for Redis (%s)", cause(error))
        if on_wait:
            on_wait()
        time.sleep(pause)
        pause = min(max(pause * 2, 0.05), 0.5)


class Contact:
    """One loop's view of one Redis: whether to try it now, and for how long it has answered without a break."""

    def __init__(self, what: str, pause: float = 0.25, longest_pause: float = 60) -> None:
        self._what, self._pause, self._longest_pause = what, pause, longest_pause
        self.retry_at = 0.0
        self._lost_at: float | None = None
        self.refusal: str | None = None  # while contact is lost with a server that does answer, what it says
        self._since = time.monotonic()

    @property
    def lost(self) -> bool:
        return self._lost_at is not None

    def unbroken(self) -> float:
        return 0 if self.lost else time.monotonic() - self._since

    def interrupted(self) -> None:
        self._since = time.monotonic()

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """Swallow a Redis error, and log the start and the end of an outage once each."""
        began = time.monotonic()
        try:
            yield
        except RedisError as error:
            now = time.monotonic()
            if self._lost_at is None:
                log.warning("Lost %s (%s); retrying", self._what, cause(error))
                self._lost_at = began
            answers = isinstance(error, ResponseError | DemotedError | AuthenticationError)
            self.refusal = cause(error) if answers else None
            # A server that hangs gets less of the loop's time.
            self.retry_at = now + min(max(self._pause, now - began), self._longest_pause)
        else:
            if self._lost_at is not None:
                log.info("Reconnected to %s after %.1f s", self._what, time.monotonic() - self._lost_at)
                self._lost_at = self.refusal = None
                self.interrupted()


class Failover:
    """Follows Sentinel. A master that was demoted takes writes for some seconds more, and then loses them."""

    def __init__(self, redis: Redis) -> None:
        self._pool = redis.connection_pool if hasattr(redis.connection_pool, "sentinel_manager") else None
        self._asked_at = 0.0
        self._master: object = None
        if self._pool:
            self._sentinels = list(self._pool.sentinel_manager.sentinels)
            # Shared with forks, so that a pool asks as one: when to ask again, until when to keep off, and for each
            # Sentinel, until when it counts as down.
            self._times = memoryview(mmap.mmap(-1, 8 * (2 + len(self._sentinels)))).cast("d")

    def moved(self) -> bool:
        """Ask Sentinel, at most five times a second. redis-py drops its connections if the master has changed."""
        if self._pool is None or time.monotonic() - self._asked_at < 0.2:
            return False
        known = self._master
        # With every Sentinel down, the master that we have is still the best guess.
        with contextlib.suppress(RedisError):
            self._master = self._pool.get_master_address()
        self._asked_at = time.monotonic()
        return known not in (None, self._master)

    def check(self) -> None:
        """Raise while a failover is under way. Sentinel announces one about 0.1 s before it promotes the replica."""
        if self._pool is None:
            return
        self.moved()
        if time.monotonic() >= self._times[0]:
            if any(self._announces(index) for index in range(len(self._sentinels))):
                self._times[1] = time.monotonic() + 0.3  # longer than `moved` remembers the old master
            self._times[0] = time.monotonic() + 0.05
        if time.monotonic() < self._times[1]:
            raise RedisConnectionError("Sentinel is failing over")

    def _announces(self, index: int) -> bool:
        """Only the Sentinel that leads a failover knows of it."""
        assert self._pool
        if time.monotonic() < self._times[2 + index]:
            return False
        try:
            state = self._sentinels[index].sentinel_masters().get(self._pool.service_name)
        except RedisError:
            self._times[2 + index] = time.monotonic() + 30
            return False
        return bool(state and "failover_in_progress" in state["flags"] and (state["ip"], state["port"]) == self._master)
