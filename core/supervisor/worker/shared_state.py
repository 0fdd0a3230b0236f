"""What a pool and one worker keep in shared memory, because a message for each would cost every job."""

import mmap
import pickle
import struct
import threading
import time

from watchbill.core.ledger import Claim

_DEADLINE = _WAITS = struct.Struct("dd")
_FORK_RESULT_BYTES = 1 << 18


class Deadline:
    """When the worker's job must be killed. The worker writes it."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, _DEADLINE.size)

    def set(self, seconds: float, limit: float) -> None:
        """Kill in `seconds`. `limit` is the timeout to name in the failure."""
        _DEADLINE.pack_into(self._memory, 0, time.monotonic() + seconds, limit)

    def lift(self) -> None:
        _DEADLINE.pack_into(self._memory, 0, 0, 0)

    def read(self) -> tuple[float, float]:
        """The monotonic time, which is 0 if there is no deadline, and the limit."""
        at, limit = _DEADLINE.unpack_from(self._memory)
        return at, limit


class Waits:
    """How many of the worker's jobs are waiting for Redis. The worker writes it."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, _WAITS.size)
        self._since: dict[str, float] = {}  # by token, oldest first
        self._lock = threading.Lock()

    def begin(self, token: str) -> bool:
        """False if that job is waiting already."""
        with self._lock:
            if token in self._since:
                return False
            now = self._since[token] = time.monotonic()
            _WAITS.pack_into(self._memory, 0, now, len(self._since))
        return True

    def end(self, token: str) -> None:
        with self._lock:
            self._since.pop(token, None)
            _WAITS.pack_into(self._memory, 0, next(reversed(self._since.values()), 0), len(self._since))

    def all_since(self, jobs: int) -> float:
        """The monotonic time since which all of this many jobs have waited; infinity if one is not waiting."""
        since, count = _WAITS.unpack_from(self._memory)
        return float(since) if since and 0 < jobs <= count else float("inf")


class ClaimPermit:
    """Whether the worker may claim its own next job as it finishes one. The pool writes it.

    The worker announces such a job, then looks at the permit again, and only then starts it. So a pool that withdraws
    the permit and then reads its messages knows which job is running.
    """

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, 2)

    @property
    def valid(self) -> bool:
        return bool(self._memory[0])

    @valid.setter
    def valid(self, value: bool) -> None:
        self._memory[0] = value

    @property
    def stop_requested(self) -> bool:
        """Whether the worker has asked to be retired. Its signal handler cannot safely send a message."""
        return bool(self._memory[1])

    def request_stop(self) -> None:
        self._memory[1] = 1


class ForkResult:
    """What a job's own process leaves for the worker that forked it."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, _FORK_RESULT_BYTES)

    def put(self, finished: int, claim: Claim | None) -> bool:
        """How many jobs the worker has now ended, and its next. False if that does not fit."""
        data = pickle.dumps((finished, claim))
        if fits := len(data) <= _FORK_RESULT_BYTES:
            self._memory[: len(data)] = data
        return fits

    def take(self, finished: int) -> tuple[int, Claim | None]:
        found: tuple[int, Claim | None] = pickle.loads(self._memory) if self._memory[0] else (finished, None)
        self._memory[0] = 0
        return found


class SharedState:
    def __init__(self) -> None:
        self.deadline, self.waits, self.permit = Deadline(), Waits(), ClaimPermit()
