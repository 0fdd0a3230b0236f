"""Following lists from one sample to the next: how many elements left each, and how many came."""

import json
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from redis import Redis, ResponseError

from watchbill.core.redis.scripts import Script, lua
from watchbill.core.transport.protocols import Transport
from watchbill.core.waits.marks import MAX_MARKS, Track, share_of
from watchbill.core.waits.reader import BUDGET, Look, Reading

_LOCATE = Script(BUDGET, lua(__package__, "locate"))
_LISTS_PER_CALL = 200
MAX_SEARCH = 50_000  # arrivals in one list between two samples, while workers that are not ours take from it
_MAX_SEARCH_BYTES = 128 << 20  # of large jobs, in one sample
_HUGE, _LONGEST_REST = 2 << 20, 15  # bytes that earn a second's rest, and the most seconds
NARROW, _WIDE, _LONG = 4, 256, 1000  # elements read at once; a list in which it pays to ask which


class _Found(NamedTuple):
    length: int
    head: str
    newest: str
    size: int
    distance: int
    searched: int
    large_bytes: int


@dataclass(slots=True)
class Move:
    """One list that has elements, or had some at the last sample."""

    key: str
    before: Track
    track: Track
    arrived: int = 0
    lasted: bool = False  # something from the last sample is still there, so nothing passed through unseen
    size: int = 0  # of a typical element
    cancelled: int = 0
    stride: int | None = None

    @property
    def length(self) -> int:
        return self.track.end - self.track.start


def stride(redis: Redis, move: Move, length: int) -> int:
    """How many elements to read at once. Many only if the list's size shows that it hides no run of large ones."""
    if move.stride is None and length > _LONG:
        try:
            even = (redis.memory_usage(move.key, samples=0) or 0) <= length * (1.25 * move.size + 30)
        except ResponseError:
            even = False
        move.stride = max(NARROW, min(_WIDE, (1 << 18) // (move.size + 1))) if even else NARROW
    return move.stride or NARROW


def add_losses(reading: Reading, moves: Iterable[Move]) -> None:
    """Count the jobs that left in a way that need not be a worker's."""
    for move in moves:
        reading.cancelled += move.cancelled
        reading.emptied += 0 if move.lasted else move.before.end - move.before.start


def follow(
    redis: Redis, transport: Transport, pushed: Literal["left", "right"], look: Look
) -> dict[str, dict[int, Move]]:
    """Each queue's moves by the index of the list. Brings the tracks in the memories up to date."""
    moves: dict[str, dict[int, Move]] = {queue: {} for queue in look.memories}
    todo: deque[tuple[str, Move, int]] = deque()
    for queue, memory in look.memories.items():
        summary, counters = look.summaries[queue], memory.counters
        listed = summary.listed
        unchanged = (listed, summary.pulled) == (counters.get("listed"), counters.get("pulled"))
        for index, key in enumerate(transport.lists(queue) if listed or memory.lists else ()):
            before = memory.lists.get(index) or _EMPTY
            move = moves[queue][index] = Move(key, before, Track(start=before.end) if before.marks else _EMPTY)
            if unchanged and 0 < before.rest_until - look.now <= _LONGEST_REST + 1:
                move.track, move.lasted = before.model_copy(), True
            elif listed:
                todo.append((queue, move, 0))
    searched_bytes, most_marks = 0, share_of(MAX_MARKS, sum(len(memory.lists) for memory in look.memories.values()))
    while todo:
        batch = [todo.popleft() for _ in range(min(len(todo), _LISTS_PER_CALL))]
        asked = (part for queue, move, start in batch for part in _question(look, queue, move, start))
        seen, rows = json.loads(_LOCATE(redis, pushed, *asked))
        todo.extend(batch[len(rows) :])
        for (queue, move, _), found in zip(batch, map(_Found._make, rows), strict=False):
            lost = found.distance < 0 and found.head != move.before.head
            move.size = found.size
            searched_bytes += found.large_bytes if lost else 0
            if lost and found.searched < min(found.length, MAX_SEARCH) and searched_bytes < _MAX_SEARCH_BYTES:
                stride(redis, move, found.length)
                todo.append((queue, move, found.searched))
            elif found.length:
                _advance(move, found, look.last_seen(queue), look.memories[queue].oldest, seen, most_marks)
    for queue, found_moves in moves.items():
        moves[queue] = {index: move for index, move in found_moves.items() if move.length or move.before.marks}
        if found_moves:
            look.memories[queue].lists = {index: move.track for index, move in found_moves.items() if move.length}
    return moves


_EMPTY = Track()


def _question(look: Look, queue: str, move: Move, start: int) -> tuple[str, str, int, int, int]:
    pulled = look.summaries[queue].pulled
    taken = pulled - int(look.memories[queue].counters.get("pulled", pulled))
    return move.key, move.before.newest, taken - (move.before.end - move.before.start), start, move.stride or NARROW


def _advance(
    move: Move, found: _Found, after: float | None, oldest: float | None, seen: float, most_marks: int
) -> None:
    before = move.before
    if found.head == before.head and (found.distance < 0 or found.length - found.distance < before.end - before.start):
        # Nothing was taken from the front, so what is missing was cancelled further back.
        start = before.start
        kept = found.length - max(0, found.distance)
        before = before.moved(start, min(before.end, start + kept), after, seen)
        move.cancelled = move.before.end - before.end
    elif found.distance >= 0:
        start = before.end + found.distance - found.length
    else:
        start = before.end
        if after and oldest:
            after = min(after, oldest)  # they may have come back from a worker or a hold
    move.lasted = start < before.end
    move.track = before.moved(start, start + found.length, after, seen, most_marks)
    move.track.head, move.track.newest = found.head, found.newest
    move.track.rest_until = seen + min(_LONGEST_REST, found.size / _HUGE) if found.size > _HUGE else 0
    move.arrived = max(0, move.track.end - before.end) + max(0, before.start - start)
