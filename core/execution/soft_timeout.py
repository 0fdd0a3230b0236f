"""The first half of a timeout: an exception raised inside the job.

On Linux it has a timer and a signal of its own, so a job may use `alarm` and SIGALRM as it likes.
"""

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in slow enum lookups
import contextlib
import ctypes
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType

# Given seconds and a maker of the exception, a context in which that is raised once they have passed.
Alarm = Callable[[float, Callable[[], BaseException]], contextlib.AbstractContextManager[object]]

_LONGEST = 2**31 - 1

if sys.platform == "linux":
    _SIGNAL = signal.SIGRTMIN + 7
    _librt = ctypes.PyDLL("librt.so.1", use_errno=True)
    _create, _set, _delete = _librt.timer_create, _librt.timer_settime, _librt.timer_delete
    # A struct sigevent is 64 bytes: a pointer, the signal, and then zeros, which stand for SIGEV_SIGNAL.
    _EVENT = (bytes(ctypes.c_void_p()) + bytes(ctypes.c_int(_SIGNAL))).ljust(64, b"\0")
    _Times = ctypes.c_long * 4  # a struct itimerspec: the interval, then the first expiry

    @contextlib.contextmanager
    def _timer(seconds: float) -> Iterator[None]:
        timer, pid = ctypes.c_void_p(), os.getpid()
        if _create(time.CLOCK_MONOTONIC, _EVENT, ctypes.byref(timer)):
            raise OSError(ctypes.get_errno(), "Cannot create the timer for a job's timeout")
        try:
            _set(timer, 0, _Times(0, 0, int(seconds), max(1, int(seconds % 1 * 1e9))), None)
            yield
        finally:
            if os.getpid() == pid:  # a fork inherits no timer
                _delete(timer)

else:
    _SIGNAL = signal.SIGALRM

    @contextlib.contextmanager
    def _timer(seconds: float) -> Iterator[None]:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)


@contextlib.contextmanager
def signal_alarm(seconds: float, error: Callable[[], BaseException]) -> Iterator[None]:
    """Replaces a pending `alarm`, which is how RQ keeps its own timeout.

    Does nothing outside the main thread, which is the only one that Python gives signals to.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    due, armed, outer = time.monotonic() + seconds, True, _signal.getsignal(_SIGNAL)

    def on_signal(number: int, frame: FrameType | None) -> None:
        nonlocal armed
        if armed and time.monotonic() >= due - 0.001:
            armed = False
            raise error()
        if callable(outer):  # an alarm around this one shares the signal
            outer(number, frame)

    signal.alarm(0)
    _signal.signal(_SIGNAL, on_signal)
    try:
        with _timer(min(seconds, _LONGEST)):
            yield
    finally:
        armed = False
        # Never back to the default action, with which a signal that is already on its way would end the process.
        _signal.signal(_SIGNAL, outer if callable(outer) else _ignore)


def _ignore(number: int, frame: FrameType | None) -> None:
    pass
