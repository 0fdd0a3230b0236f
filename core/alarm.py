"""The first half of a timeout: an exception raised inside the job."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType

# Given seconds and a maker of the exception, a context in which that is raised once they have passed.
Alarm = Callable[[float, Callable[[], BaseException]], contextlib.AbstractContextManager[object]]


@contextlib.contextmanager
def signal_alarm(seconds: float, error: Callable[[], BaseException]) -> Iterator[None]:
    """Does nothing outside the main thread, which is the only one that Python gives signals to."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def ring(number: int, frame: FrameType | None) -> None:
        raise error()

    before = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
