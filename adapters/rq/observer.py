"""The jobs that stock RQ workers have finished or failed, from RQ's registries. It only reads."""

import base64
import contextlib
import re
import zlib
from collections.abc import Sequence
from typing import NamedTuple, cast

from watchbill.adapters.protocol.observer import Sighting
from watchbill.adapters.rq.queues.fields import DESCRIBING, read_fields
from watchbill.adapters.rq.queues.messages import timestamp
from watchbill.adapters.rq.queues.registries import Registry
from watchbill.adapters.rq.queues.transport import RQTransport
from watchbill.core.job import JobRun, Outcome
from watchbill.core.metrics.buckets import Buckets
from watchbill.core.project import Project
from watchbill.core.status import QueueStatus

_OUTCOMES: dict[bytes, Outcome] = {b"finished": "done", b"failed": "failed", b"stopped": "failed"}
_MOST_A_LOOK = 5000
_FIRST_LOOKS = 200  # enough to sweep the largest registry; a busy one may never stop being behind
_LONGEST_TRACEBACK = 1 << 20
_RAISED = re.compile(r"^Traceback \(most recent call last\):\n(?: .*\n|\n)*", re.MULTILINE)


class _Queue(NamedTuple):
    registries: list[Registry]
    since: float  # what ended before this was recorded by an earlier observer, or is too old


def _is_abandoned(row: dict[bytes, bytes]) -> bool:
    """RQ fails a dead worker's job and sets no end, so the job has none or an earlier attempt's."""
    ended_at = timestamp(row.get(b"ended_at"))
    return row.get(b"status") == b"failed" and (not ended_at or ended_at < (timestamp(row.get(b"started_at")) or 0))


def observer(project: Project, connection: str) -> "RQObserver":
    return RQObserver(project, connection)


class RQObserver:
    rest, looks_back = 1.0, True

    def __init__(self, project: Project, connection: str) -> None:
        self._project, self._connection, self._ledger = project, connection, project.ledger(connection)
        self._keys = cast(RQTransport, self._ledger.transport).keys
        self._marks = project.store.key("history", "observed", connection)  # a hash: queue -> its last recorded end
        self._queues: dict[str, _Queue] = {}
        self._latest: dict[str, float] = {}
        self._unsaved: set[str] = set()
        self._catching_up: dict[str, int] = {}  # by queue, the looks that are left for it

    def look(self, queues: Sequence[QueueStatus]) -> list[Sighting]:
        found: list[Sighting] = []
        wanted = [row.queue for row in queues if self._may_have_news(row)]
        now = self._ledger.now() if wanted else 0
        for name in wanted:
            queue = self._queues[name] = self._queues.get(name) or self._open(name, now)
            for registry in queue.registries:
                found += self._ended(name, registry, queue.since, now)
            if (left := self._catching_up.pop(name, 0)) and any(each.behind for each in queue.registries):
                self._catching_up[name] = left - 1
            if len(found) > _MOST_A_LOOK:
                break
        self._queues = {row.queue: self._queues[row.queue] for row in queues if row.queue in self._queues}
        self.rest = 0 if len(found) > _MOST_A_LOOK or self._catching_up.keys() & wanted else 1
        return sorted(found, key=lambda seen: -seen.run.ended_ago)

    def stored(self) -> None:
        """A sweep goes in no order of time, so a mark that was saved during the first would pass unread jobs."""
        if marks := {queue: self._latest[queue] for queue in self._unsaved - self._catching_up.keys()}:
            retention = round(self._project.config.history.retention) + 1
            self._project.store.redis.pipeline().hset(self._marks, mapping=marks).expire(
                self._marks, retention
            ).execute()
            self._unsaved -= marks.keys()

    def running(self) -> None:
        """RQ has a registry of them."""

    def close(self) -> None:
        """It holds nothing open."""

    def _may_have_news(self, row: QueueStatus) -> bool:
        """The sampler counts the registries anyway, so a queue in which nothing ends costs nothing here."""
        if row.error or (self._project.config.supervisors_of(row.connection, row.queue) and not row.other_workers):
            return False
        known = self._queues.get(row.queue)
        return not known or row.throughput != 0 or any(registry.behind for registry in known.registries)

    def _open(self, name: str, now: float) -> _Queue:
        self._catching_up[name] = _FIRST_LOOKS
        mark = float(self._project.store.redis.hget(self._marks, name) or 0)
        registries = [Registry(self._ledger.redis, self._keys(kind, name)) for kind in ("finished", "failed")]
        return _Queue(registries, max(mark, now - self._project.config.history.retention))

    def _ended(self, queue: str, registry: Registry, since: float, now: float) -> list[Sighting]:
        redis, ids, new = self._ledger.redis, registry.new(now), []
        hosts: dict[bytes, str | None] = {}
        rows = read_fields(redis, self._keys, ids, (b"status", b"started_at", b"ended_at", b"worker_name"))
        for id, row in zip(ids, rows, strict=True):
            if ended_at := self._abandoned_at(id) if _is_abandoned(row) else timestamp(row.get(b"ended_at")):
                registry.learn(id, ended_at)
            if ended_at and ended_at > since:
                if (worker := row.get(b"worker_name", b"")) not in hosts:
                    hosts[worker] = self._stock_host(worker.decode(errors="replace"), queue)
                self._latest[queue] = max(self._latest.get(queue, since), min(ended_at, now + 60))
                self._unsaved.add(queue)
                if (host := hosts[worker]) is not None:
                    new.append((id, ended_at, host))
        names = (*DESCRIBING, b"status", b"created_at", b"started_at", b"ended_at")
        rows = read_fields(redis, self._keys, [id for id, _, _ in new], names)
        return [
            self._sighting(queue, *job, row, now)
            for job, row in zip(new, rows, strict=True)
            if row.get(b"status") in _OUTCOMES
        ]

    def _abandoned_at(self, id: bytes) -> float | None:
        """When its failure was written or, where RQ wrote none, its worker was last heard of."""
        redis = self._ledger.redis
        results = redis.xrevrange(self._keys("results", id.decode(errors="replace")), count=1)
        times = [int(name.partition(b"-")[0]) / 1000 for name, _ in results]
        return max([*times, timestamp(redis.hget(self._keys.of_job(id), "last_heartbeat")) or 0]) or None

    def _stock_host(self, worker: str, queue: str) -> str | None:
        """None if the worker is one of ours, and has recorded the job itself."""
        if worker.startswith("watchbill-"):
            return None
        host, birth, ours = self._ledger.redis.hmget(self._keys("worker", worker), "hostname", "birth", "watchbill")
        if not birth:  # it is gone, so go by whether any worker of ours has served the queue
            recorded = Buckets(self._project.store, self._project.config).ended_key(self._connection)
            ours = self._project.store.redis.hexists(recorded, queue)
        return None if ours else (host or b"").decode(errors="replace")[:256]

    def _sighting(
        self, queue: str, id: bytes, ended_at: float, host: str, data: dict[bytes, bytes], now: float
    ) -> Sighting:
        info, outcome = self._ledger.messages.describe(id, data), _OUTCOMES[data[b"status"]]
        started_at, crashed = timestamp(data.get(b"started_at")), _is_abandoned(data)
        run = JobRun.of(
            *(self._connection, queue, info, outcome),
            runtime_s=None if crashed else started_at and ended_at - started_at,
            reason="crashed" if crashed else "",
            wait_s=started_at and info.enqueued_at and max(0, started_at - info.enqueued_at),
            host=host,
            sent_at=timestamp(data.get(b"created_at")),
            started_at=started_at,
            error=self._error(id) if outcome == "failed" else "",
            ended_ago=max(0, now - ended_at),
            second_hand=True,
            in_registry=True,
        )
        return Sighting(run, self._ledger.messages.payload(id, data))

    def _error(self, id: bytes) -> str:
        """What follows the last traceback in the job's latest result."""
        key = self._keys("results", id.decode(errors="replace"))
        with contextlib.suppress(LookupError, ValueError, zlib.error):
            packed = base64.b64decode(self._ledger.redis.xrevrange(key, count=1)[0][1][b"exc_string"])
            text = zlib.decompressobj().decompress(packed, _LONGEST_TRACEBACK).decode(errors="replace")
            return _RAISED.split(text)[-1].strip()
        return ""
