"""The processes that jobs start, which can leave their worker's process group and outlive their parents."""

import contextlib
import ctypes
import os
import signal
import sys
import time
from collections.abc import Container, Iterable
from pathlib import Path

import psutil

from watchbill.core.process.forking import signal_group

_PR_SET_CHILD_SUBREAPER = 36


def below(pid: int) -> list[psutil.Process]:
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).children(recursive=True)
    return []


def wants_cpu(pid: int) -> bool:
    """Whether a process, or a child of its, is running or ready to."""
    with contextlib.suppress(psutil.Error):
        return any(psutil.Process(each).status() == psutil.STATUS_RUNNING for each in (pid, *_children(pid)))
    return False


def signal_each(processes: Iterable[psutil.Process], number: int) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)


def signal_tree(pid: int, number: int) -> None:
    """Signal the group that a process leads, and those of its descendants that have left it."""
    strays = [each for each in below(pid) if _place(each.pid)[0] != pid]
    signal_group(pid, number)
    signal_each(strays, number)


class Adopted:
    """On Linux, a descendant whose parent dies becomes this process's child, as it would PID 1's.

    Each method is given `ours`, the children that this process started and reaps by itself.
    """

    def __init__(self) -> None:
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        self.earlier = set(_children())  # these are not adopted, so never killed

    def reap(self, ours: Container[int]) -> None:
        for pid in _children():
            if pid not in ours:
                with contextlib.suppress(ChildProcessError):
                    if os.waitpid(pid, os.WNOHANG)[0]:
                        self.earlier.discard(pid)

    def end_strays(self, ours: Container[int], cut_short: Iterable[tuple[float, float]]) -> None:
        """After a worker's exit, kill what belongs to no live one.

        A process with a session of its own is a daemon, and stays, unless it began during one of the `cut_short` spans.
        """
        for pid in set(_children()) - self.earlier:
            group, session = _place(pid)
            if pid in ours or group in ours or group == os.getpgrp():
                continue
            born = _born(pid)
            if session == os.getsid(0) or any(start - 0.05 <= born <= end for start, end in cut_short):
                _kill(pid)

    def end_all(self, spared_sessions: Container[int]) -> None:
        for pid in set(_children()) - self.earlier:
            if _place(pid)[1] not in spared_sessions:
                _kill(pid)


def _kill(child: int) -> None:
    signal_tree(child, signal.SIGKILL)
    with contextlib.suppress(OSError):
        os.kill(child, signal.SIGKILL)


def _children(parent: int | None = None) -> list[int]:
    """Orphans go to the main thread. Reading its list costs far less than psutil's search of every process."""
    try:
        return list(
            map(int, Path(f"/proc/{parent or 'self'}/task/{parent or os.getpid()}/children").read_text().split())
        )
    except OSError:
        return [child.pid for child in psutil.Process(parent).children()]


def _place(pid: int) -> tuple[int, int]:
    """Its group and its session."""
    with contextlib.suppress(OSError):
        return os.getpgid(pid), os.getsid(pid)
    return 0, 0


def _born(pid: int) -> float:
    """On the monotonic clock."""
    with contextlib.suppress(psutil.Error, AttributeError):  # only Linux adopts, and has this clock
        after_boot = -psutil.boot_time() + psutil.Process(pid).create_time()
        return time.monotonic() - time.clock_gettime(time.CLOCK_BOOTTIME) + after_boot
    return 0
