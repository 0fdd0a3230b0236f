"""Making each of a pool's workers appear as one of RQ's, to `rq info` and to dashboards."""

import copy
import logging
import sys
import time
from collections.abc import Callable
from typing import Any

import rq
from redis import Redis, RedisError
from rq.utils import now, utcformat

log = logging.getLogger("watchbill.pool")

HEARTBEAT = 20
WORKER_TTL = 60
# Each queue has a set of its workers. At most this many of them are written a second, on average.
_SETS_A_SECOND = 30


class Registration:
    def __init__(self, worker: Any, redis: Redis, name_of: Callable[[int], str]) -> None:
        self._worker, self._redis, self._name_of = worker, redis, name_of
        self._queues: list[str] = worker.queue_names()
        self._births: dict[int, Any] = {}
        self._in_sets: set[int] = set()
        self._beat_at = self._sets_at = -float("inf")

    def update(self, pids: set[int], *, last: bool = False) -> None:
        try:
            self._update_records(pids)
            waited, needed = time.monotonic() - self._sets_at, len(self._queues) / _SETS_A_SECOND
            if last or (pids != self._in_sets and waited > needed - 1) or waited > max(HEARTBEAT, 3 * needed):
                self._update_sets(pids)
        except RedisError as error:
            log.debug("Cannot register RQ workers: %s", error)
            self._beat_at = -float("inf")

    def _update_records(self, pids: set[int]) -> None:
        renewing = time.monotonic() - self._beat_at > HEARTBEAT
        # Asking for one of them notices within a second a Redis that has lost them all.
        if not renewing and self._births and not self._redis.expire(self._key(min(self._births)), WORKER_TTL):
            renewing, self._sets_at = True, -float("inf")
        births = {pid: self._births.get(pid) or now() for pid in pids}
        written = pids if renewing else pids - self._births.keys()
        with self._redis.pipeline(transaction=False) as pipe:
            for pid in written:
                key = self._key(pid)
                pipe.hset(key, mapping=self._record(pid, births[pid])).hsetnx(key, "state", "idle")
                pipe.expire(key, WORKER_TTL)
            for pid in self._births.keys() - pids:
                pipe.delete(self._key(pid), self._worker.keys("worker_executions", self._name_of(pid)))
            if changed := [self._key(pid) for pid in written]:
                pipe.sadd(self._worker.keys("workers"), *changed)
            if gone := [self._key(pid) for pid in self._births.keys() - pids]:
                pipe.srem(self._worker.keys("workers"), *gone)
            pipe.execute()
        self._births = births
        if renewing:
            self._beat_at = time.monotonic()
        for pid in written if "Worker.heartbeat" in self._worker.overrides else ():
            self._ask_the_class("heartbeat", pid, births[pid])

    def _update_sets(self, pids: set[int]) -> None:
        keys, gone = self._worker.keys, self._in_sets - pids
        self._sets_at = time.monotonic()
        with self._redis.pipeline(transaction=False) as pipe:
            for queue in self._queues:
                for command, members in ((pipe.sadd, pids), (pipe.srem, gone)):
                    if members:
                        command(keys("workers_of", queue), *map(self._key, members))
            pipe.sadd(keys("queues"), *(queue.key for queue in self._worker.queues)).execute()
        self._in_sets = pids

    def _key(self, pid: int) -> str:
        return str(self._worker.keys("worker", self._name_of(pid)))

    def _record(self, pid: int, birth: Any) -> dict[str, Any]:
        own = self._ask_the_class("serialize", pid, birth) if "Worker.serialize" in self._worker.overrides else None
        return {
            "queues": ",".join(self._queues),
            "hostname": self._worker.hostname,
            "version": rq.VERSION,
            "python_version": sys.version,
            "pid": pid,
            "birth": utcformat(birth),
            "last_heartbeat": utcformat(now()),
            **(own or {}),
            "watchbill_supervisor": "1",  # so that it is not counted again as a stock worker
        }

    def _ask_the_class(self, method: str, pid: int, birth: Any) -> Any:
        worker = copy.copy(self._worker)
        worker.name, worker.pid, worker.birth_date, worker.last_heartbeat = self._name_of(pid), pid, birth, now()
        try:
            return getattr(worker, method)()
        except RedisError:
            raise
        except Exception as error:
            log.warning("%s.%s raised %s", type(worker).__name__, method, type(error).__name__)
            return None
