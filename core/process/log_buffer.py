"""Keeping a stalled or closed log reader from stopping anything.

Standard output and error are replaced by pipes that a small process always drains. It passes the text on, and drops
and counts lines when the reader does not keep up. Every child inherits the pipes, so this also covers the frameworks'
logs, a job's `print`, C code and subprocesses, and a forked job has nothing to flush. It is a process, not a thread,
because workers outlive a master that is killed.
"""

import atexit
import logging
import mmap
import os
import select
import signal
import stat
import threading
from pathlib import Path

from setproctitle import setproctitle

from watchbill.core.process import logs
from watchbill.core.process.startup import flush_output

BUFFER = 4 << 20  # bytes kept for each stream while its reader is behind
_CHUNK = 1 << 16

_dropped = memoryview(mmap.mmap(-1, 24)).cast("Q")  # by descriptor, and shared with the buffer process


def dropped_lines() -> int:
    return sum(_dropped)


def start(json: bool) -> None:
    """Call it before any thread is started. Files are left alone, since they have no reader to wait for."""
    null, shared = Path(os.devnull).stat(), os.path.sameopenfile(1, 2)
    found = {fd: os.fstat(fd) for fd in (1, 2)}
    ours = [fd for fd, info in found.items() if not (stat.S_ISREG(info.st_mode) or os.path.samestat(info, null))]
    if not ours:
        return
    originals = {fd: os.dup(fd) for fd in ours}
    pipes = {fd: os.pipe() for fd in (ours[:1] if shared else ours)}  # one for both keeps their lines in order
    streams = [_Stream(fd, source, originals[fd], json) for fd, (source, _) in pipes.items()]
    ended, running = os.pipe()
    flush_output()
    if os.fork() == 0:
        try:
            for _, entrance in pipes.values():
                os.close(entrance)
            os.setsid()
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
                signal.signal(number, signal.SIG_IGN)  # it ends when its last writer has
            os.environ.setdefault("SPT_NOENV", "1")
            setproctitle("watchbill: log buffer")
            _forward(streams)
        finally:
            os._exit(0)
    os.close(running)
    for fd in ours:
        os.dup2(pipes[ours[0] if shared else fd][1], fd)
    for _, entrance in pipes.values():
        os.close(entrance)

    def take_over() -> None:
        os.read(ended, 1)
        _forward(streams)  # nothing is left to do, unless the buffer process was killed

    def finish() -> None:
        flush_output()
        for fd, original in originals.items():
            os.dup2(original, fd)
        watcher.join(2)

    watcher = threading.Thread(target=take_over, name="log-buffer", daemon=True)
    watcher.start()
    atexit.register(finish)


def _forward(streams: list["_Stream"]) -> None:
    readers = [threading.Thread(target=stream.read, daemon=True) for stream in streams]
    for thread in (*readers, *(threading.Thread(target=stream.write, daemon=True) for stream in streams)):
        thread.start()
    for reader in readers:
        reader.join()


class _Stream:
    def __init__(self, fd: int, source: int, target: int, json: bool) -> None:
        self._fd, self._source, self._target, self._json = fd, source, target, json
        self._unwritten = bytearray()
        self._changed = threading.Condition()
        self._gap: int | None = None  # while lines are being dropped, how many

    def read(self) -> None:
        """Returns once every writer has gone, and the rest is passed on or the reader has stalled."""
        while data := os.read(self._source, _CHUNK):
            with self._changed:
                # A reader that is only slower than a burst gets a moment, and so loses nothing.
                if self._gap is None and self._changed.wait_for(lambda: len(self._unwritten) < BUFFER, 0.1):
                    self._unwritten += data
                    self._changed.notify_all()
                else:
                    self._gap = (self._gap or 0) + data.count(b"\n")
                    _dropped[self._fd] += data.count(b"\n")
        with self._changed:
            while self._unwritten and self._changed.wait(1):
                pass

    def write(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._unwritten)
                end = self._unwritten.rfind(b"\n", 0, _CHUNK) + 1 or _CHUNK
                data = bytes(self._unwritten[:end])
            written = self._pass_on(data)
            with self._changed:
                del self._unwritten[:written]
                if self._gap is not None and len(self._unwritten) < BUFFER / 2:
                    self._note_gap(self._gap)
                self._changed.notify_all()

    def _pass_on(self, data: bytes) -> int:
        try:
            return os.write(self._target, data)
        except BlockingIOError:
            select.select([], [self._target], [])
            return 0
        except OSError:  # its reader has gone
            _dropped[self._fd] += data.count(b"\n")
            return len(data)

    def _note_gap(self, lines: int) -> None:
        message = f"{lines} log lines were dropped, because the log's reader did not keep up"
        record = logging.LogRecord("watchbill.logs", logging.WARNING, "", 0, message, None, None)
        unfinished = b"" if self._unwritten.endswith(b"\n") else b"\n"
        self._unwritten += unfinished + logs.formatter(self._json).format(record).encode() + b"\n"
        self._gap = None
