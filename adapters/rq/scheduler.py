"""Queueing RQ's scheduled jobs and retries when they are due, so that no separate scheduler is needed."""

import logging
import threading
from typing import Any

from redis import RedisError, WatchError
from rq.exceptions import NoSuchJobError

from watchbill.core.ledger import Ledger
from watchbill.core.outage import Failover
from watchbill.core.scripts import Script, lua

log = logging.getLogger("watchbill.holds")

# A producer can schedule a job at any moment, and one that is due at once should still start within a second.
LONGEST_PAUSE = 0.5


class Scheduler:
    def __init__(self, ledger: Ledger, queues: list[Any]) -> None:
        self._ledger = ledger
        self._queues = {queue.name: queue for queue in queues}
        self._failover = Failover(ledger.redis)
        self._script = Script(
            lua("watchbill.core.ledger", "prelude"), ledger.broker.dialect, lua(__package__, "schedule")
        )

    def run(self, stop: threading.Event) -> None:
        pause = 0.0
        while not stop.wait(pause):
            try:
                pause = min(self._step(), LONGEST_PAUSE)
            except RedisError as error:
                log.debug("Cannot queue scheduled jobs: %s", error)
                pause = LONGEST_PAUSE
            except Exception as error:  # if this thread ended, every scheduled job would wait for ever
                log.warning("Cannot queue a scheduled job (%s); trying again", type(error).__name__)
                pause = LONGEST_PAUSE

    def _step(self) -> float:
        self._failover.moved()
        ledger = self._ledger
        soonest, limited, stuck = self._script(ledger.redis, ledger.prefix, ledger.broker.key_prefix, *self._queues)
        for queue, id in limited:
            self._queue_limited(self._queues[queue.decode()], id.decode())
        for queue in stuck:
            # RQ 3 queues a job's dependents in a second step. If that is cut off, it waits ten minutes to repeat it.
            self._queues[queue.decode()].ready_job_registry.cleanup()
        return float(soonest)

    def _queue_limited(self, queue: Any, id: str) -> None:
        """Through RQ's own code, which knows its rate limits."""
        registry = queue.scheduled_job_registry.key
        with queue.connection.pipeline() as pipeline:
            try:
                pipeline.watch(registry)
                if pipeline.zscore(registry, id) is not None:
                    job = queue.job_class.fetch(id, connection=queue.connection, serializer=queue.serializer)
                    pipeline.multi()
                    pipeline.zrem(registry, id)
                    queue._enqueue_rate_limited_job(job, pipeline=pipeline, at_front=job.should_enqueue_at_front())
                    pipeline.execute()
            except WatchError:
                pass  # it is still in the registry, or another host has queued it
            except NoSuchJobError:
                queue.connection.zrem(registry, id)
