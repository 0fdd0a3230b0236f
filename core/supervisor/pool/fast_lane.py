"""The fast lane's memory: which job classes are slow, and which queues have had fast jobs lately."""

RECENT = 3600
MAX_CLASSES = 10_000


class FastLane:
    def __init__(self, target: float) -> None:
        self._target = target
        self._runtimes: dict[str, float] = {}
        self._fast_at: dict[str, float] = {}

    def is_slow(self, job: str) -> bool:
        """A class with no history is fast."""
        return self._runtimes.get(job, 0) > self._target

    def is_open(self, queue: str, now: float) -> bool:
        return queue in self._fast_at and now - self._fast_at[queue] < RECENT

    def running(self, job: str, seconds: float) -> None:
        """One job that outlasts the target makes its class slow at once."""
        if seconds > max(self._target, self._runtimes.get(job, 0)):
            self._remember(job, seconds)

    def finished(self, queue: str, job: str, seconds: float, now: float) -> None:
        """A slow class becomes fast again only as its mean falls."""
        mean = self._runtimes.get(job, seconds)
        self._remember(job, mean + (seconds - mean) / 5)
        self.running(job, seconds)
        if not self.is_slow(job):
            self._fast_at[queue] = now

    def recall(self, queue: str, job: str, mean: float, now: float) -> None:
        """Take what the fleet has measured about a class that this pool has not run."""
        if job not in self._runtimes:
            self.finished(queue, job, mean, now)

    def _remember(self, job: str, seconds: float) -> None:
        self._runtimes[job] = seconds
        if len(self._runtimes) > MAX_CLASSES:
            del self._runtimes[next(iter(self._runtimes))]
