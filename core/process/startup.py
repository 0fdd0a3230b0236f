"""Starting a process, and ending it."""

import atexit
import contextlib
import gc
import os
import sys
import threading
from collections.abc import Iterator
from typing import NoReturn


@contextlib.contextmanager
def uncollected() -> Iterator[None]:
    """For our own imports. What they make lives until exit, so collecting it, then and at exit, is wasted work."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def open_standard_streams() -> None:
    """A closed one would be taken by the next socket, which would then get whatever is printed."""
    while (null := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(null, True)
        name = ("stdin", "stdout", "stderr")[null]
        stream = os.fdopen(null, "w" if null else "r", errors="backslashreplace", closefd=False)
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    os.close(null)


def flush_output() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr, sys.__stdout__)):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()


def leave(status: int) -> NoReturn:
    """Exit at once: with no wait for threads, and without exit hooks, which in a fork are the parent's."""
    flush_output()
    os._exit(status)


@contextlib.contextmanager
def exit_despite_threads() -> Iterator[None]:
    """Python would wait for any thread that the application started on import, unless it is a daemon."""
    try:
        yield
    except BaseException as error:
        if all(thread.daemon or thread is threading.main_thread() for thread in threading.enumerate()):
            raise
        status = error.code or 0 if isinstance(error, SystemExit) else 1
        if not isinstance(error, SystemExit):
            sys.excepthook(type(error), error, error.__traceback__)
        elif not isinstance(status, int):
            print(status, file=sys.stderr)
        atexit._run_exitfuncs()
        leave(status if isinstance(status, int) else 1)
