"""The messages in one of a Celery queue's lists: which are due, and since when the oldest has waited.

A message never changes, so each is searched for an ETA once, and the list's track keeps the answer.
"""

import re

from redis import Redis

from watchbill.adapters.celery.broker import CeleryBroker
from watchbill.core.job import JobInfo
from watchbill.core.scripts import Script, lua
from watchbill.core.waits.lists import Move
from watchbill.core.waits.marks import Mark, Run, Since, Track
from watchbill.core.waits.reader import Look, Reading

_TIMED = Script(lua(__package__, "timed"))
_TAG = re.compile(rb'"delivery_tag": ?"([^"]+)"')
_CHUNK, _CHUNK_BYTES = 250, 1 << 20
_FRONT = 8  # workers restore messages in any order, so the very next need not be the oldest
_MAX_RUNS, _RUNS_KEPT_APART = 200, 50


class Backlogs:
    """Reads the lists of one sample, which share a budget for reading on through countdowns."""

    def __init__(self, broker: CeleryBroker, redis: Redis, look: Look) -> None:
        self._broker, self._redis, self._look = broker, redis, look
        self._budget = 20_000 if look.thorough else 2_000

    def add(self, reading: Reading, move: Move, taken: dict[str, Since]) -> None:
        """`taken` is what waited inside workers at the last sample, by delivery tag."""
        track = move.track
        if track.start < move.before.start or not move.lasted:
            _forget(track)
        elif track.head != move.before.head:
            track.oldest = None
        self._read_new(reading, move)
        if taken and not move.lasted:
            self._keep_ages(move, taken)
        self._find_timed(move)
        if track.oldest is None and not self._find_oldest(move):
            _forget(track)
            self._find_timed(move)
            self._find_oldest(move)
        now = self._look.now
        later = sum(_not_due(run, now) for run in track.runs)
        if track.runs and track.runs[-1].end == track.read_to and track.runs[-1].first_due > now:
            later += track.end - track.read_to  # the unread rest of a flood of countdowns
        reading.depth += move.length - later
        if later:
            reading.held_by["countdown"] += later
        reading.waits_since(track.oldest)
        if track.runs and (due := min(run.first_due for run in track.runs)) <= now:
            reading.waits_since(Since(due, exact=True))

    def _fitting(self, move: Move, count: int) -> int:
        return max(1, min(count, _CHUNK_BYTES // (move.size + 1)))

    def _read_new(self, reading: Reading, move: Move) -> None:
        if (new := move.track.end - move.before.end) <= 0:
            return
        items = self._redis.lrange(move.key, 0, self._fitting(move, self._look.to_class(new)) - 1)
        infos = [self._broker.describe(item, {}) for item in items]
        if infos:
            move.track.newest_id = infos[0].id
        fresh = [info.name for item, info in zip(items, infos, strict=True) if b'"redelivered": true' not in item]
        reading.arrived += round(new * len(fresh) / len(items)) if items else new
        reading.classes.update(fresh)

    def _keep_ages(self, move: Move, taken: dict[str, Since]) -> None:
        """A worker that stops puts what it had prefetched back at the front, and that must reset no wait."""
        track, marks = move.track, []
        items = self._redis.lrange(move.key, -self._fitting(move, min(move.length, 2 * len(taken))), -1)
        for end, item in enumerate(reversed(items), track.start + 1):
            tag = _TAG.search(item)
            if since := tag and taken.get(tag[1].decode(errors="replace")):
                marks.append(Mark(end, None, since.at))
        if marks:
            track.marks = [*marks, *(mark for mark in track.marks if mark.end > marks[-1].end)]

    def _timed(self, move: Move, start: int, count: int) -> list[tuple[int, float]]:
        """The position and the due time of those with an ETA among `count` messages."""
        flat = _TIMED(self._redis, move.key, start - move.track.start, count)
        found = []
        for distance, item in zip(flat[::2], flat[1::2], strict=True):
            info = self._broker.describe(item, {})
            if info.due is not None:
                found.append(
                    (start + distance, move.track.mark(start + distance).since_due(info.enqueued_at, info.due))
                )
        return found

    def _find_timed(self, move: Move) -> None:
        """Read on for as long as ETAs turn up. A stretch with none at either end is taken to have none."""
        track, chunk = move.track, self._fitting(move, _CHUNK)
        runs = [_from(run, track.start) for run in track.runs if run.end > track.start]
        track.read_to, timed_at_end = max(track.read_to, track.start), False
        while track.read_to < track.end:
            count = min(chunk, track.end - track.read_to)
            found = self._timed(move, track.read_to, count)
            track.read_to += count
            for position, due in found:
                _extend(runs, position, due)
            if not (found or timed_at_end) and track.end - track.read_to > chunk:
                timed_at_end = bool(self._timed(move, track.end - chunk, chunk))
                if not timed_at_end or track.end - track.read_to > self._budget:
                    track.read_to = track.end - (chunk if timed_at_end else 0)
            if found or timed_at_end:
                self._budget -= _CHUNK
                if self._budget <= 0:
                    break
        track.runs = _thinned(runs)

    def _find_oldest(self, move: Move) -> bool:
        """Of the messages with no ETA. False if the first is not where the runs say that it is."""
        track, position = move.track, move.track.start
        for run in track.runs:
            if position < run.start:
                break
            if run.jobs < run.end - run.start:
                track.oldest = Since(track.mark(run.end - 1).seen, exact=False)
                return True
            position = run.end
        if position >= track.end:
            return True
        unread = position >= track.read_to
        if unread:
            position = max(position, track.end - _FRONT)
        skip = position - track.start
        items = self._redis.lrange(move.key, -skip - self._fitting(move, _FRONT), -skip - 1)
        infos: list[JobInfo] = [self._broker.describe(item, {}) for item in reversed(items)]
        plain = [track.mark(at).since(info.enqueued_at) for at, info in enumerate(infos, position) if info.due is None]
        track.oldest = min(plain, default=None)
        return unread or not infos or infos[0].due is None


def _forget(track: Track) -> None:
    track.read_to, track.runs, track.oldest = track.start, [], None


def _from(run: Run, start: int) -> Run:
    return run if run.start >= start else run._replace(start=start, jobs=min(run.jobs, run.end - start))


def _joined(first: Run, second: Run) -> Run:
    dues = first.first_due, first.last_due, second.first_due, second.last_due
    return Run(first.start, second.end, first.jobs + second.jobs, min(dues), max(dues))


def _extend(runs: list[Run], position: int, due: float) -> None:
    runs.append(Run(position, position + 1, 1, round(due, 3), round(due, 3)))
    if len(runs) > 1 and runs[-2].end == position and abs(due - runs[-2].first_due) < 0.5:
        runs[-2:] = [_joined(*runs[-2:])]


def _thinned(runs: list[Run]) -> list[Run]:
    while len(runs) > _MAX_RUNS:
        rest = runs[_RUNS_KEPT_APART:]
        pairs = [_joined(*pair) for pair in zip(rest[::2], rest[1::2], strict=False)]
        runs = [*runs[:_RUNS_KEPT_APART], *pairs, *rest[2 * len(pairs) :]]
    return runs


def _not_due(run: Run, now: float) -> int:
    if now < run.first_due:
        return run.jobs
    if now >= run.last_due:
        return 0
    return int((run.jobs - 1) * (run.last_due - now) / (run.last_due - run.first_due) + 0.5)
