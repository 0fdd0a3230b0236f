"""When a worker's job must be killed. It is in shared memory, so that setting it costs no message."""

import mmap
import struct
import time

_LAYOUT = struct.Struct("dd")


class Deadline:
    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, _LAYOUT.size)

    def set(self, seconds: float, limit: float) -> None:
        """Kill in `seconds`. `limit` is the timeout to name in the failure."""
        _LAYOUT.pack_into(self._memory, 0, time.monotonic() + seconds, limit)

    def lift(self) -> None:
        _LAYOUT.pack_into(self._memory, 0, 0, 0)

    def read(self) -> tuple[float, float]:
        """The monotonic time, which is 0 if there is no deadline, and the limit."""
        at, limit = _LAYOUT.unpack_from(self._memory)
        return at, limit
