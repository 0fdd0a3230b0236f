"""Reading the history. It has no index: a search reads its pages and looks through them here, not in Redis."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from heapq import merge
from itertools import chain

from watchbill.core.config import Config
from watchbill.core.figures import stamp
from watchbill.core.history.entry import STORED_STATES, Entry, job_key
from watchbill.core.job import State
from watchbill.core.redis.store import Store

LOGS = ("notable", "successes")  # lua/append.lua describes them
_PAGES_PER_CALL, _NAMES_PER_CALL = 16, 2000


class History:
    def __init__(self, store: Store, config: Config) -> None:
        self._store, self._redis = store, store.redis
        self._retention, self.on = config.history.retention, config.history.max_mb != 0

    def reach(self, log: str) -> float | None:
        """Since when a log has entries. None if it has none."""
        earliest = self._store.now() - self._retention
        first = self._redis.zrangebyscore(self._store.key("history", log), earliest, "+inf", 0, 1)
        return max(earliest, int(first[0]) / 1000) if first and self.on else None

    def reach_in_words(self) -> str:
        others, successes = map(self.reach, LOGS)
        if not (since := successes or others):
            return "The history has no jobs." if self.on else "The history is off, so finished jobs are not kept."
        further = f", and to {stamp(others)} for jobs that did not succeed at once" if others and others < since else ""
        return f"The history reaches back to {stamp(since)}{further}."

    def latest(self, words: Iterable[str] = (), *, tag: str | None = None) -> Iterator[Entry]:
        """The entries that may have these words, newest first. With a monitored `tag`, those that were kept for it."""
        wanted = words_of(*words, tag or "")
        logs = [chain.from_iterable(self.scan(log, wanted)) for log in LOGS[: 1 if tag else None]]
        found = merge(*logs, self.of_earlier_release(tag), key=lambda entry: -entry.at)
        return (entry for entry in found if tag in (None, *entry.tags))

    def scan(self, log: str, words: Sequence[str]) -> Iterator[list[Entry]]:
        """For each page, newest first, the entries that have all the words, which are in lower case."""
        earliest = self._store.now() - self._retention
        words, named = [word.replace("='", "=") for word in words], any("=" in word for word in words)
        for page in self._pages(log) if self.on else ():
            lines, folded = [], page.casefold()
            if named:  # as in a Query, name=value also finds a value in quotes
                folded = folded.replace('=\\"', "=").replace("='", "=")
            if all(word in folded for word in words):
                pairs = list(zip(page.split("\n")[:-1], folded.split("\n"), strict=False))
                for word in words:
                    pairs = [pair for pair in pairs if word in pair[1].partition("\t")[2]]
                lines = [line for line, _ in reversed(pairs)]
            yield [entry for entry in map(Entry.parse, lines) if entry.at > earliest]

    def of_earlier_release(self, tag: str | None = None) -> list[Entry]:
        """Release 0.1 keeps its latest 1,000 attempts in a list, and as many for each monitored tag."""
        key = self._store.key("metrics") + (f":tagged:{tag}" if tag else ":recent")
        rows = map(json.loads, self._redis.lrange(key, 0, -1))
        return [Entry(**{name: row[name] for name in row.keys() & Entry._fields}) for row in rows]

    def states(self, entries: Sequence[Entry]) -> list[State]:
        """How each entry's job stood after its last one, which may be a later entry."""
        stored = self.last_states([(entry.connection, entry.id) for entry in entries])
        return [state or entry.state for entry, state in zip(entries, stored, strict=True)]

    def last_states(self, jobs: Sequence[tuple[str, str]]) -> list[State | None]:
        """By connection and id. None for a job that succeeded at once, or is not in the history."""
        key, names = self._store.key("history", "states"), [job_key(*job) for job in jobs]
        parts = (names[start : start + _NAMES_PER_CALL] for start in range(0, len(names), _NAMES_PER_CALL))
        scores = (score for part in parts for score in self._redis.zmscore(key, part))
        return [None if score is None else STORED_STATES[int(score) % 8] for score in scores]

    def _pages(self, log: str) -> Iterator[str]:
        key, read, count = self._store.key("history", log), 0, 2
        while names := self._redis.zrevrange(key, read, read + _NAMES_PER_CALL - 1):
            read += len(names)
            while names:
                pages = self._redis.mget([f"{key}:{name.decode()}" for name in names[:count]])
                names, count = names[count:], _PAGES_PER_CALL
                yield from (page.decode() for page in pages if page)


def words_of(*texts: str) -> list[str]:
    """The parts of some texts that JSON writes as they are, longest first."""
    return sorted({word for text in texts for word in re.findall(r'[^"\\\0-\x1f]+', text.casefold())}, key=len)[::-1]
