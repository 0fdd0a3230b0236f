"""Forking a child of the pool, and signalling it with all that it has started."""

import contextlib
import logging
import multiprocessing.util
import os
import signal
import socket
from collections.abc import Callable
from typing import NoReturn

import psutil

from watchbill.core.process.channel import Channel
from watchbill.core.process.startup import flush_output
from watchbill.core.process.startup import leave as leave

log = logging.getLogger("watchbill.pool")


def run_and_leave(main: Callable[[], object], success: int = 0) -> NoReturn:
    status = 1
    try:
        main()
        status = success
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else 1
    except BaseException:
        log.exception("Process %d failed", os.getpid())
    finally:
        leave(status)


def fork(main: Callable[[Channel], object], detach: Callable[[], None]) -> tuple[int, Channel]:
    """Run `main` in a child with its own process group. `detach` closes there what belongs to the parent."""
    ours, theirs = socket.socketpair()
    flush_output()
    # Until the child has its own handlers, a signal would reach the parent's.
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM, signal.SIGINT, signal.SIGHUP})
    try:
        pid = os.fork()
        if pid == 0:

            def child() -> None:
                os.setpgid(0, 0)
                ours.close()
                detach()
                signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
                # Celery, kombu and SQLAlchemy's users drop inherited connections in these hooks.
                multiprocessing.util._run_after_forkers()  # type: ignore[attr-defined]
                main(Channel(theirs, blocking=True))

            run_and_leave(child)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        theirs.close()
    with contextlib.suppress(OSError):
        os.setpgid(pid, pid)
    return pid, Channel(ours, blocking=False)


def signal_group(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, number)


def exit_status(pid: int) -> int | None:
    """Reap a child. None if it still runs, and minus the signal if one killed it."""
    found, status = os.waitpid(pid, os.WNOHANG)
    return os.waitstatus_to_exitcode(status) if found else None


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"


def is_alive(pid: int) -> bool:
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False
