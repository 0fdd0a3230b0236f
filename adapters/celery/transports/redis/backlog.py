"""The messages in one of a Celery queue's lists: which are due, and since when the oldest has waited.

A message never changes, so each is searched for an ETA once, and the list's track keeps the answer.
"""

import re

from redis import Redis

from watchbill.adapters.celery.messages import describe
from watchbill.adapters.celery.transports.redis.excerpts import CUT, from_list, is_opaque
from watchbill.core.redis.scripts import Script, lua
from watchbill.core.waits.lists import NARROW, Move, stride
from watchbill.core.waits.marks import Mark, Run, Since, Track, share_of
from watchbill.core.waits.reader import Allowance, Look, Reading

_TIMED = Script(CUT, lua(__package__, "timed"))
_TAG = re.compile(rb'"delivery_tag": ?"([^"]+)"')
_CHUNK = 250
_FRONT = 8  # workers restore messages in any order, so the very next need not be the oldest
_MAX_RUNS = 200
UNREAD = "there are more countdowns than one sample reads, and the next goes on"
OPAQUE = "the next jobs' due times cannot be read without unpickling or unpacking them; task_protocol = 2 shows them"


class Backlogs:
    """Reads the lists of one sample, which share a budget for reading on through countdowns."""

    def __init__(self, redis: Redis, look: Look) -> None:
        self._redis, self._look = redis, look
        self._allowance = Allowance.of_sample(look.thorough)
        timed = sum(bool(track.runs) for memory in look.memories.values() for track in memory.lists.values())
        self._most_runs = share_of(_MAX_RUNS, timed)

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
        if track.oldest is None and not self._find_oldest(reading, move):
            _forget(track)
            self._find_timed(move)
            self._find_oldest(reading, move)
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

    def _read_new(self, reading: Reading, move: Move) -> None:
        if (new := move.track.end - move.before.end) <= 0:
            return
        items = from_list(self._redis, move.key, "left", 0, self._look.to_class(new))
        infos = [describe(item) for item in items]
        if infos:
            move.track.newest_id = infos[0].id
        fresh = [info.name for item, info in zip(items, infos, strict=True) if b'"redelivered": true' not in item]
        reading.arrived += round(new * len(fresh) / len(items)) if items else new
        reading.classes.update(fresh)

    def _keep_ages(self, move: Move, taken: dict[str, Since]) -> None:
        """A worker that stops puts what it had prefetched back at the front, and that must reset no wait."""
        track, marks = move.track, []
        items = from_list(self._redis, move.key, "right", 0, 2 * len(taken))
        for end, item in enumerate(items, track.start + 1):
            tag = _TAG.search(item)
            if since := tag and taken.get(tag[1].decode(errors="replace")):
                marks.append(Mark(end, None, since.at))
        if marks:
            track.marks = [*marks, *(mark for mark in track.marks if mark.end > marks[-1].end)]

    def _timed(self, move: Move, start: int, count: int) -> tuple[int, list[tuple[int, float]]]:
        """How many of `count` messages one call has read, and the position and the due time of those with an ETA."""
        wide = stride(self._redis, move, move.length) if move.track.end - move.track.read_to > _CHUNK else NARROW
        read, size, *flat = _TIMED(self._redis, move.key, start - move.track.start, count, wide)
        self._allowance.spend(0, size)
        found = []
        for distance, item in zip(flat[::2], flat[1::2], strict=True):
            info = describe(item)
            if info.due is not None:
                found.append(
                    (start + distance, move.track.mark(start + distance).since_due(info.enqueued_at, info.due))
                )
        return read, found

    def _find_timed(self, move: Move) -> None:
        """Read on for as long as ETAs turn up. A stretch with none at either end is taken to have none."""
        track = move.track
        runs = [_from(run, track.start) for run in track.runs if run.end > track.start]
        track.read_to, timed_at_end = max(track.read_to, track.start), False
        while track.read_to < track.end:
            read, found = self._timed(move, track.read_to, min(_CHUNK, track.end - track.read_to))
            track.read_to = track.read_to + read if read else track.end  # workers have taken the rest meanwhile
            for position, due in found:
                _extend(runs, position, due)
            if not (found or timed_at_end) and track.end - track.read_to > read:
                timed_at_end = bool(self._timed(move, track.end - read, read)[1])
                if not timed_at_end or track.end - track.read_to > self._allowance.jobs:
                    track.read_to = track.end - (read if timed_at_end else 0)
            self._allowance.spend(read if found or timed_at_end else 0, 0)
            if self._allowance.spent:
                break
        track.runs = _thinned(runs, self._look.now, self._most_runs)

    def _find_oldest(self, reading: Reading, move: Move) -> bool:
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
        if unread := position >= track.read_to:
            position = max(position, track.end - _FRONT)
        items = from_list(self._redis, move.key, "right", position - track.start, _FRONT)
        infos = list(enumerate((describe(item) for item in items), position))
        plain = [(at, info) for at, info in infos if info.due is None and not is_opaque(info)]
        oldest = min((track.since(at, info.enqueued_at) for at, info in plain), default=None)
        if unread or (infos and is_opaque(infos[0][1])):
            reading.unread = UNREAD if unread else OPAQUE
            reading.waits_since(oldest)
            return True
        track.oldest = oldest
        return not infos or infos[0][1].due is None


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


def _thinned(runs: list[Run], now: float, most: int) -> list[Run]:
    """Join neighbours, but neither the first ones nor those across the first jobs that are due."""
    apart = most // 4
    while len(runs) > most:
        thinned, borders, joined = runs[:apart], 0, True
        for run in runs[apart:]:
            last = thinned[-1]
            border = last.end < run.start or (last.first_due <= now) != (run.first_due <= now)
            borders += border
            joined = not (joined or (border and borders <= apart))
            thinned[-1:] = [_joined(last, run)] if joined else [last, run]
        runs = thinned
    return runs


def _not_due(run: Run, now: float) -> int:
    if now < run.first_due:
        return run.jobs
    if now >= run.last_due:
        return 0
    return int((run.jobs - 1) * (run.last_due - now) / (run.last_due - run.first_due) + 0.5)
