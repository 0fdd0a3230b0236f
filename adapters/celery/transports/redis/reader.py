"""Reading Celery's queues: their lists, and what stock workers have taken from them and not started."""

from collections import defaultdict

from redis import Redis, ResponseError

from watchbill.adapters.celery.transports.redis.backlog import OPAQUE, Backlogs
from watchbill.adapters.celery.transports.redis.discovery import Discovery
from watchbill.adapters.celery.transports.redis.excerpts import is_opaque, next_in_list
from watchbill.adapters.celery.transports.redis.other_servers import OtherServers
from watchbill.adapters.celery.transports.redis.transport import CeleryTransport
from watchbill.adapters.celery.transports.redis.unacked import Taken, Unacked
from watchbill.core.job import UNKNOWN_JOB
from watchbill.core.waits.lists import Move, add_losses, follow
from watchbill.core.waits.marks import LONGEST_WAIT, Mark, Since
from watchbill.core.waits.reader import Allowance, ConnectionMemory, Look, QueueMemory, Reading, Stored

_TAKEN_REMEMBERED, _TAKEN_LISTED = 200, 3000
_UNACKED_UNREAD = "stock workers hold more unacknowledged messages than have been read"


class CeleryReader:
    def __init__(self, transport: CeleryTransport, redis: Redis, namespace: str) -> None:
        self._transport, self._redis = transport, redis
        self._discovery = Discovery(transport, redis, namespace)
        self._unacked = Unacked(transport, redis)
        self._other_servers = OtherServers(transport, redis)
        self._prefetched: set[str] = set()

    def discover(self, memory: ConnectionMemory, known: set[str], thorough: bool) -> set[str]:
        if thorough:
            self._read_taken(0, thorough=False)
        return self._discovery.step(memory, known, thorough) | self._prefetched

    def read(self, look: Look) -> dict[str, Reading]:
        moves = follow(self._redis, self._transport, "left", look)
        by_queue = self._read_taken(look.now, look.thorough)
        no_workers = self._no_workers()
        backlogs, readings = Backlogs(self._redis, look), {}
        elsewhere = self._other_servers.unread(look.memories, look.thorough)
        for queue, memory in look.memories.items():
            unread = self._unacked.error or (elsewhere.get(queue) if self._unacked.whole else _UNACKED_UNREAD)
            reading = readings[queue] = Reading(look.now, unread=unread)
            lists = moves[queue].values()
            for move in lists:
                if move.length:
                    backlogs.add(reading, move, memory.taken)
            if queue in by_queue or memory.taken:
                self._add_taken(reading, by_queue[queue], moves[queue], memory, look)
            # With no worker alive, these are only what a dead one left behind.
            reading.prefetched = 0 if no_workers else sum(one.info.due is None for one in by_queue[queue])
            if later := self._unacked.countdowns[queue]:
                reading.held_by["countdown"] += later
            reading.level = sum(move.length for move in lists) + len(by_queue[queue]) + later
            add_losses(reading, lists)
            left = sum(max(0, move.track.start - move.before.start) for move in lists)
            pulled = look.summaries[queue].pulled
            reading.stock_seen |= left > 0 and pulled == memory.counters.get("pulled", pulled)
            if no_workers and not reading.stock_seen:
                reading.stock_processes, reading.fully_counted = 0, True
            elif any(move.before.marks for move in lists):
                reading.fully_counted = any(move.lasted for move in lists)
        return readings

    def has_unseen_workers(self) -> bool:
        """kombu waits for jobs with BRPOP, which we never use. Redis does not say on which keys."""
        try:
            clients = self._redis.client_list("normal")
        except ResponseError:  # no right to ask
            return False
        return any(each["cmd"] == "brpop" and int(each["db"]) == self._transport.endpoint.db for each in clients)

    def waiting(self, queue: str, offset: int, limit: int) -> list[Stored]:
        taken = [
            one
            for one in self._unacked.read(self._redis.time()[0], Allowance(_TAKEN_LISTED))
            if one.queue == queue and not self._transport.is_acked_late(one.info.name)
        ]
        found = self._unacked.previews(taken[offset : offset + limit])
        offset = max(0, offset - len(taken))
        for key in self._transport.lists(queue):
            if len(found) < limit and self._redis.type(key) == b"list":
                found += (one.stored(one.text) for one in next_in_list(self._redis, key, offset, limit - len(found)))
                offset = max(0, offset - self._redis.llen(key))
        return found

    def _read_taken(self, now: float, thorough: bool) -> dict[str, list[Taken]]:
        by_queue: dict[str, list[Taken]] = defaultdict(list)
        for taken in self._unacked.read(now, Allowance.of_sample(thorough)):
            by_queue[taken.queue].append(taken)
        self._prefetched = {queue for queue, taken in by_queue.items() if taken[0].info.name != UNKNOWN_JOB}
        self._prefetched |= set(+self._unacked.countdowns)
        return by_queue

    def _no_workers(self) -> bool:
        """Every worker listens for remote control on a pattern. If nobody on the server does, there is none."""
        try:
            return self._transport.remote_control and not self._redis.pubsub_numpat()
        except ResponseError:
            return False

    def _add_taken(
        self, reading: Reading, taken: list[Taken], moves: dict[int, Move], memory: QueueMemory, look: Look
    ) -> None:
        reading.stock_seen = bool(taken)
        marks = _marks_left_behind([one for one in taken if one.tag not in memory.taken], moves)
        is_new = self._unacked.followed and len(memory.taken) < _TAKEN_REMEMBERED and look.previous is not None
        after = min(look.previous or 0, memory.oldest or look.now) if is_new else None
        waiting: dict[str, Since] = {}
        for one in taken:
            if one.info.due is not None and one.info.due > look.now:
                reading.held_by["countdown"] += 1
            elif is_opaque(one.info):
                reading.unread = OPAQUE
            elif not self._transport.is_acked_late(one.info.name):
                mark = marks.get(one.tag) or Mark(0, after, Mark(0, after, look.now).since(one.at).at)
                waiting[one.tag] = memory.taken.get(one.tag) or _since(one, mark)
        reading.depth += len(waiting)
        oldest = sorted(waiting.items(), key=lambda pair: pair[1])[:_TAKEN_REMEMBERED]
        memory.taken = dict(oldest)
        reading.waits_since(oldest[0][1] if oldest else None)


def _since(taken: Taken, mark: Mark) -> Since:
    if taken.info.due is None or taken.info.due < mark.seen - LONGEST_WAIT:
        return mark.since(taken.info.enqueued_at)
    # It may have sat here as a countdown through any number of samples.
    arrived = taken.info.enqueued_at or (mark.seen if mark.after and taken.info.due < mark.after else 0)
    return Since(max(taken.info.due, min(arrived, mark.seen)), exact=True)


def _marks_left_behind(new: list[Taken], moves: dict[int, Move]) -> dict[str, Mark]:
    """The marks that newly prefetched messages had in their lists, so that moving to a worker resets no wait."""
    marks = {}
    for index, move in moves.items():
        mine = [one for one in new if one.list_index == index]
        ids = [one.info.id for one in mine]
        if move.lasted:
            last = move.track.start
        elif move.before.newest_id in ids:
            # Those taken after the last one that we saw may have come at any time since.
            mine, last = mine[: ids.index(move.before.newest_id) + 1], move.before.end
        else:
            continue
        for position, one in zip(range(last - 1, move.before.start - 1, -1), reversed(mine), strict=False):
            marks[one.tag] = move.before.mark(position)
    return marks
