"""Background work that is repeated on one thread, and goes on after any error."""

import logging
import threading
import time
from collections.abc import Callable

from redis import RedisError

from watchbill.core.redis.outage import cause

log = logging.getLogger("watchbill.loop")


def next_second(now: float) -> float:
    """When to do a chore that comes every second. Chores that share one wake-up cost an idle host far less CPU."""
    return now // 1 + 1


def until_second(seconds: float) -> float:
    """A pause of a second or more, cut short so that it ends with the other chores' wake-up."""
    now = time.monotonic()
    return seconds if seconds < 1 else next_second(now + seconds - 1) - now


class Loop:
    """Each step returns the seconds until it is next due. `name` says in the log what is being done.

    A step that raises is due in `after_outage` seconds if Redis was the cause, and else in `after_error`.
    Turn `log_traceback` off for steps that run the application's code, whose errors can quote a job's arguments.
    """

    def __init__(
        self,
        name: str,
        *steps: Callable[[], float],
        after_outage: float = 1,
        after_error: float | None = None,
        log_traceback: bool = True,
    ) -> None:
        self._name, self._steps, self._log_traceback = name, steps, log_traceback
        self._after_outage, self._after_error = after_outage, after_error or after_outage
        self._woken = threading.Event()
        self.stopped = False

    def start(self, delay: float = 0) -> "Loop":
        threading.Thread(target=self.run, args=[delay], name=f"watchbill: {self._name}", daemon=True).start()
        return self

    def wake(self) -> None:
        """Make the first step due now."""
        self._woken.set()

    def stop(self) -> None:
        """A step that is under way finishes."""
        self.stopped = True
        self._woken.set()

    def run(self, delay: float = 0) -> None:
        due_at = [time.monotonic() + delay] * len(self._steps)
        while not self.stopped:
            if self._woken.wait(max(0, min(due_at) - time.monotonic())):
                self._woken.clear()
                due_at[0] = 0
            for index, step in enumerate(self._steps):
                if not self.stopped and due_at[index] <= time.monotonic():
                    due_at[index] = self._attempt(step) + time.monotonic()

    def _attempt(self, step: Callable[[], float]) -> float:
        try:
            return step()
        except RedisError as error:
            log.debug("%s waits for Redis (%s)", self._name, cause(error))
            return self._after_outage
        except Exception as error:
            kind = type(error).__name__
            log.error("%s failed (%s), and will be tried again", self._name, kind, exc_info=self._log_traceback)
            return self._after_error
