"""Noticing the jobs that enter one of RQ's registries, which are ordered by when each job expires."""

from redis import Redis

_PAGE = 1000
_MOST_SWEPT = 100_000  # in a larger registry, only jobs with a lifetime that we have met are noticed
_LIFETIMES = 8
_SLACK = 3  # seconds; scores are whole, and by the workers' clocks


class Registry:
    """A new job's score is now plus its lifetime, so it is looked for there. A sweep finds any that this misses."""

    def __init__(self, redis: Redis, key: str) -> None:
        self._redis, self._key = redis, key
        self._known: dict[bytes, float] = {}
        self._swept: set[bytes] = set()  # those that the sweep under way has confirmed
        self._lifetimes: list[float] = []
        self._cursor: int | None = None
        self._size, self._looked_at, self._unexplained = 0, 0.0, False

    @property
    def behind(self) -> bool:
        return self._unexplained or self._cursor is not None

    def learn(self, id: bytes, ended_at: float) -> None:
        lifetime = self._known.get(id, -1) - ended_at
        if 0 <= lifetime < 1e10 and all(abs(lifetime - known) > 1.5 for known in self._lifetimes):
            self._lifetimes = [*self._lifetimes, lifetime][-_LIFETIMES:]

    def new(self, now: float) -> list[bytes]:
        with self._redis.pipeline() as pipe:
            pipe.zcard(self._key).zrevrange(self._key, 0, 0, withscores=True)
            for lifetime in self._lifetimes:
                low, high = self._looked_at + lifetime - _SLACK, now + lifetime + _SLACK
                pipe.zrevrangebyscore(self._key, high, low, 0, 5 * _PAGE, withscores=True)
            size, *pages = pipe.execute()
        found = self._unknown([row for page in pages for row in page])
        self._unexplained |= size != self._size + len(found)
        self._size, self._looked_at = size, now
        if size > _MOST_SWEPT:
            self._unexplained, self._cursor, self._swept = False, None, set()
            if len(self._known) > 2 * _MOST_SWEPT:
                self._known = dict(list(self._known.items())[-_MOST_SWEPT:])
        elif self.behind:
            found += self._sweep()
        return found

    def _sweep(self) -> list[bytes]:
        if self._cursor is None:
            self._cursor, self._unexplained, self._swept = 0, False, set()
        cursor, rows = self._redis.zscan(self._key, self._cursor, count=_PAGE)
        found, self._cursor = self._unknown(rows), cursor or None
        if not cursor:
            self._known = {id: score for id, score in self._known.items() if id in self._swept}
        return found

    def _unknown(self, rows: list[tuple[bytes, float]]) -> list[bytes]:
        found = {id: score for id, score in rows if self._known.get(id) != score}
        self._known.update(found)
        if self._cursor is not None:
            self._swept.update(id for id, _ in rows)
        return list(found)
