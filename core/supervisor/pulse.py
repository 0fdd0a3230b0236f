"""The file that `watchbill alive` reads. It is local, so that a Redis outage does not get healthy hosts restarted."""

import contextlib
import hashlib
import logging
import os
import tempfile
import time
from pathlib import Path

import psutil

log = logging.getLogger("watchbill.master")

STALE = 15


def _folder(config: Path) -> Path:
    name = hashlib.sha256(os.fsencode(config.absolute())).hexdigest()[:16]
    return Path(tempfile.gettempdir()) / f"watchbill-{os.getuid()}-{name}"


class Pulse:
    def __init__(self, config: Path) -> None:
        self._file = _folder(config) / str(os.getpid())
        self._beat_at = 0.0
        self._warned = False

    def beat(self, heard_at: float) -> None:
        """Date the file by the pool that has been quiet for longest."""
        now = time.monotonic()
        if now - self._beat_at < 1:
            return
        self._beat_at = now
        try:
            self._file.parent.mkdir(mode=0o700, exist_ok=True)
            descriptor = os.open(self._file, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            at = time.time() - (now - heard_at)
            os.utime(descriptor, (at, at))
            os.close(descriptor)
        except OSError as error:
            if not self._warned:
                log.warning("`watchbill alive` will fail: %s. Set TMPDIR to a folder that can be written.", error)
            self._warned = True

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._file.unlink()
            self._file.parent.rmdir()


def pulses(config: Path) -> dict[int, float]:
    """The runs of this config on this host, by pid, with the seconds since all of their pools last looped."""
    found = {}
    for file in _folder(config).glob("[0-9]*"):
        with contextlib.suppress(OSError, ValueError, psutil.Error):
            process, stat = psutil.Process(int(file.name)), file.stat()
            # A process that began after the last beat only has a dead run's pid.
            if process.status() != psutil.STATUS_ZOMBIE and process.create_time() <= stat.st_ctime + 2:
                found[process.pid] = max(0, time.time() - stat.st_mtime)
    return found
