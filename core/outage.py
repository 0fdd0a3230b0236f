"""Carrying on while Redis is away, full or failing over."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from redis import Redis, RedisError, ResponseError
from redis.exceptions import ExecAbortError, OutOfMemoryError, ReadOnlyError

log = logging.getLogger("watchbill.redis")
T = TypeVar("T")

_PASSING = ("BUSY", "LOADING", "MASTERDOWN", "MISCONF", "NOREPLICAS", "OOM", "READONLY", "UNBLOCKED", "maxmemory")


def will_pass(error: RedisError) -> bool:
    """Whether the server's state caused this error, and not the command."""
    if isinstance(error, ExecAbortError | OutOfMemoryError | ReadOnlyError) or not isinstance(error, ResponseError):
        return True
    return any(word in str(error) for word in _PASSING)


def cause(error: RedisError) -> str:
    """The error without the command that a pipeline quotes, which may hold a job's arguments."""
    return f"{type(error).__name__}: {str(error).rpartition('caused error: ')[2]}"


def patiently(action: Callable[[], T], on_wait: Callable[[], None] | None = None) -> T:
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

    def __init__(self, what: str, pause: float = 0.25) -> None:
        self._what, self._pause = what, pause
        self.retry_at = 0.0
        self._lost_at: float | None = None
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
            # A server that hangs gets at most half of the loop's time.
            self.retry_at = now + max(self._pause, now - began)
        else:
            if self._lost_at is not None:
                log.info("Reconnected to %s after %.1f s", self._what, time.monotonic() - self._lost_at)
                self._lost_at = None
                self.interrupted()


class Failover:
    """Follows Sentinel. A master that was demoted takes writes for some seconds more, and then loses them."""

    def __init__(self, redis: Redis) -> None:
        self._pool = redis.connection_pool if hasattr(redis.connection_pool, "sentinel_manager") else None
        self._asked_at = 0.0
        self._master: object = None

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
