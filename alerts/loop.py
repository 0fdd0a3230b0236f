"""A background thread that repeats one step, and outlives the step's faults."""

import logging
import threading
from collections.abc import Callable

log = logging.getLogger("watchbill.alerts")

_REST_AFTER_FAULT = 5


class Loop:
    """`step` returns the seconds until it should run again, or None to wait for `wake`."""

    def __init__(self, name: str, step: Callable[[], float | None], first_rest: float | None = 0) -> None:
        self._step, self._first_rest = step, first_rest
        self._woken = threading.Event()
        self._stopped = False
        # A daemon, so that a Redis or Slack that hangs cannot hold up the process's exit.
        self._thread = threading.Thread(target=self._run, name=f"watchbill {name}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopped = True
        self._woken.set()

    def join(self, timeout: float) -> None:
        if self._thread.is_alive():
            self._thread.join(timeout)

    def _run(self) -> None:
        rest = self._first_rest
        while True:
            self._woken.wait(rest)
            self._woken.clear()
            if self._stopped:
                return
            try:
                rest = self._step()
            except Exception:
                log.exception("Fault in %s; it carries on.", self._thread.name)
                rest = _REST_AFTER_FAULT
