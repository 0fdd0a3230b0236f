"""What a pool and the receiving thread of its sidecar tell each other, in memory that they share."""

import contextlib
import mmap
import socket
from collections.abc import Container, Sequence

_IDLE, _CLOSING, _TRIED = range(3)
_LONGEST_PROBLEM = 1000


def _numbers(count: int) -> memoryview:
    return memoryview(mmap.mmap(-1, 8 * count)).cast("q")


class Demand:
    """Each value has one writer. Make it before the fork."""

    def __init__(self, queues: Sequence[str]) -> None:
        self.places = {queue: place for place, queue in enumerate(queues)}
        self._flags = _numbers(3)
        self.open = _numbers(len(queues))  # whether the pool may start the queue's jobs
        self.passed = _numbers(len(queues))  # a counter of the jobs that have ended or been held
        self.waiting = _numbers(len(queues))  # with the broker
        self._problem = mmap.mmap(-1, _LONGEST_PROBLEM)
        self._reader, self._writer = socket.socketpair()
        self._reader.setblocking(False)
        self._writer.setblocking(False)
        self._changed = False

    # The pool's side.

    def set_paused(self, paused: Container[str]) -> None:
        for queue, place in self.places.items():
            self.open[place] = queue not in paused
        self._changed = True

    def count_passed(self, queue: str, jobs: int = 1) -> None:
        self.passed[self.places[queue]] += jobs
        self._changed = True

    def claiming(self) -> None:
        """Until `publish`, no process counts as free: an inbox that a claim has emptied is not to be filled for it."""
        self._flags[_IDLE], self._changed = 0, True

    def publish(self, idle: int, closing: bool) -> None:
        if self._changed or (idle, closing) != (self.idle, self.closing):
            self._flags[_IDLE], self._flags[_CLOSING], self._changed = idle, closing, False
            with contextlib.suppress(BlockingIOError):
                self._writer.send(b"\0")

    def backlog(self, queue: str) -> int:
        return self.waiting[self.places[queue]]

    @property
    def tried(self) -> bool:
        """Whether the broker has been asked for every open queue, or was found unreachable."""
        return bool(self._flags[_TRIED])

    @property
    def problem(self) -> str | None:
        """What the broker refuses us."""
        return self._problem[:].partition(b"\0")[0].decode(errors="replace") or None

    # The receiving side.

    @property
    def idle(self) -> int:
        return self._flags[_IDLE]

    @property
    def closing(self) -> bool:
        return bool(self._flags[_CLOSING])

    def fileno(self) -> int:
        """It can be read once the pool has published a change; then call `heard`."""
        return self._reader.fileno()

    def heard(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._reader.recv(4096)

    def report(self, problem: str, tried: bool) -> None:
        self._problem[:] = problem.encode(errors="replace")[:_LONGEST_PROBLEM].ljust(_LONGEST_PROBLEM, b"\0")
        self._flags[_TRIED] |= tried
