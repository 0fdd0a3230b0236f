"""Plain functions for both frameworks. Each writes what it does to a journal file."""

import ctypes
import json
import os
import signal
import time
from pathlib import Path


def note(event, tag, **more):
    line = json.dumps({"event": event, "tag": tag, "at": time.time(), "pid": os.getpid(), **more}) + "\n"
    journal = os.open(os.environ["SITE_JOURNAL"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(journal, line.encode())
    os.close(journal)


def flag(name):
    return Path(f"{os.environ['SITE_JOURNAL']}.{name}").exists()


def quick(tag):
    note("start", tag)
    note("end", tag)
    return tag


def sleep(tag, seconds):
    note("start", tag)
    time.sleep(seconds)
    note("end", tag)
    return tag


def gated(tag, gate="go"):
    """Runs until the test raises the flag."""
    note("start", tag)
    while not flag(gate):
        time.sleep(0.02)
    note("end", tag)
    return tag


def flaky(tag, fixed="fixed"):
    """Fails until the test raises the flag."""
    note("start", tag)
    if not flag(fixed):
        raise ConnectionError("the downstream is down")
    note("end", tag)
    return tag


def crash(tag, fixed="fixed"):
    note("start", tag)
    if not flag(fixed):
        os.kill(os.getpid(), signal.SIGKILL)
    note("end", tag)


def in_c(tag, seconds):
    """Holds the GIL in C code that no signal handler can interrupt."""
    note("start", tag)
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    ctypes.PyDLL(None).sleep(seconds)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    note("end", tag)


ALL = [quick, sleep, gated, flaky, crash, in_c]
