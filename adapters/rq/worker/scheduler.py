"""Queueing RQ's scheduled jobs and retries when they are due, so that no separate scheduler is needed."""

import contextlib
import copy
import time
from itertools import cycle, islice
from typing import Any, cast

from redis import RedisError, ResponseError, WatchError

from watchbill.adapters.rq.queues.transport import RQTransport
from watchbill.adapters.rq.worker.key_changes import KeyChanges
from watchbill.adapters.rq.worker.overrides import Overrides
from watchbill.core.ledger import Ledger
from watchbill.core.ledger.reply import Reply
from watchbill.core.process.loop import Loop
from watchbill.core.redis.full_redis import ForcingRedis
from watchbill.core.redis.outage import Failover
from watchbill.core.redis.scripts import lua

# A producer can schedule a job at any moment, and one that is due at once should still start within a second.
LONGEST_PAUSE = 0.5
# This many queues are looked at in turn after each such pause. Of more, Redis also tells us which have changed.
_POLLED = 8


class Scheduler:
    def __init__(self, ledger: Ledger, queues: list[Any], overrides: Overrides) -> None:
        self._keys = cast(RQTransport, ledger.transport).keys
        self._queues = {queue.name: queue for queue in queues}
        self._by_rq = "" if overrides.plain_queueing else "1"
        self._failover = Failover(ledger.redis)
        self._forcing = ForcingRedis(ledger.redis, ledger.prefix)
        self._script = ledger.adapter_script(lua(__package__, "schedule"))
        self._queue_of = {self._keys(kind, name): name for name in self._queues for kind in ("scheduled", "ready")}
        self._changes = KeyChanges(ledger.redis, self._queue_of) if len(self._queues) > _POLLED else None
        self._turns = cycle(self._queue_of)
        self._look_at: dict[str, float] = {}
        self._poll_at = 0.0

    def start(self) -> Loop:
        return Loop("Queueing scheduled jobs", self._step, after_outage=LONGEST_PAUSE, log_traceback=False).start()

    def _step(self) -> float:
        """Returns the seconds until the next."""
        now = time.monotonic()
        if self._failover.moved() and self._changes:
            self._changes.reset()
        if now >= self._poll_at:
            self._poll_at, polled = now + LONGEST_PAUSE - now % LONGEST_PAUSE, set(islice(self._turns, 2 * _POLLED))
            changed = self._changes.take(polled) if self._changes else polled
            self._look_at |= {self._queue_of[key]: 0 for key in changed}
        asked = [queue for queue, at in self._look_at.items() if at <= now]
        reply = Reply(self._script(self._by_rq, *asked))
        for queue in asked:
            del self._look_at[queue]
        self._look_at |= {queue: time.monotonic() + float(wait) for queue, wait in reply["waits"]}
        for queue, id in reply["for_rq"]:
            self._queue_through_rq(queue, id)
        for queue in reply["ready"]:
            # RQ 3 queues dependents in a second step, and waits ten minutes to repeat one that was cut off or met
            # another worker's. Doing it beside the worker queues none twice.
            self._forcing_copy(queue).ready_job_registry.cleanup()
        return max(0, min([self._poll_at, *self._look_at.values()]) - time.monotonic())

    def _queue_through_rq(self, name: str, id: str) -> None:
        """It knows its rate limits, and calls the application's methods."""
        with contextlib.suppress(WatchError):  # it is still in the registry, or another host has queued it
            try:
                self._enqueue(self._queues[name], id)
            except ResponseError:  # Redis is full, or the user's client has not followed a failover
                self._enqueue(self._forcing_copy(name), id)

    def _enqueue(self, queue: Any, id: str) -> None:
        registry = self._keys("scheduled", queue.name)
        with queue.connection.pipeline() as pipeline:
            pipeline.watch(registry)
            if pipeline.zscore(registry, id) is None:
                return
            pipeline.multi()
            pipeline.zrem(registry, id)
            try:
                [job] = queue.job_class.fetch_many([id], connection=queue.connection, serializer=queue.serializer)
                front = (
                    job.should_enqueue_at_front() if hasattr(job, "should_enqueue_at_front") else job.enqueue_at_front
                )
            except RedisError:
                raise
            except Exception:
                pipeline.rpush(queue.key, id)  # the worker that takes it says why it cannot be read
            else:
                enqueue = (
                    queue._enqueue_rate_limited_job if getattr(job, "has_rate_limit", False) else queue._enqueue_job
                )
                enqueue(job, pipeline=pipeline, at_front=bool(front))
            pipeline.execute()

    def _forcing_copy(self, name: str) -> Any:
        queue = copy.copy(self._queues[name])
        queue.connection = self._forcing
        return queue
