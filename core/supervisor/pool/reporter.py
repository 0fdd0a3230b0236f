"""A pool's dealings with the store: its state and metrics go out, pauses and peers come in."""

import os
import time
from collections import Counter

from watchbill.core.fleet.controls import Controls
from watchbill.core.fleet.roster import Decision, Fleet, QueueShare, SupervisorState, this_host
from watchbill.core.metrics import Metrics
from watchbill.core.process.loop import next_second
from watchbill.core.redis.outage import Contact, Failover
from watchbill.core.supervisor.messages import Ended
from watchbill.core.supervisor.pool.fast_lane import RECENT
from watchbill.core.supervisor.pool.scaling import Scaling
from watchbill.core.supervisor.pool.workers import Workers
from watchbill.core.supervisor.worker.pool_context import PoolContext


class Reporter:
    def __init__(self, context: PoolContext, workers: Workers, scaling: Scaling, master: str) -> None:
        self._context, self._workers, self._scaling, self._master = context, workers, scaling, master
        self._settings, self._services = context.settings, context.services
        store = context.services.project.store
        self._fleet, self._controls, self._failover = Fleet(store), Controls(store), Failover(store.redis)
        self._contact = Contact(f"the store at {store.endpoint}", pause=1)
        self._started_at = time.time()
        self._reported_at = self._recalled_at = float("-inf")
        self._every = context.lease.seconds / 4
        self.due_at = 0.0

    def add(self, ended: Ended) -> None:
        if ended.run:
            self._services.count(ended.run, ended.slow_calls)
        self.soon()

    def soon(self) -> None:
        self.due_at = min(self.due_at, max(self._reported_at + 0.5, self._contact.retry_at))

    def at_once(self) -> None:
        self.due_at = 0

    def step(self, now: float, draining: bool) -> None:
        context, scaling = self._context, self._scaling
        with self._contact.attempt():
            self._failover.moved()
            self._services.guards.keep_alive(context.lease.id, context.lease.seconds)
            pauses, connection = self._controls.pauses(), self._services.connection
            paused = {
                queue
                for queue in self._settings.queues
                if any(pause.covers(context.supervisor, connection, queue) for pause in pauses)
            }
            scaling.set_paused(paused)
            self._services.recorder.flush()
            peers = self._fleet.report(self._state(draining))
            # During a reload, our own run's other pool is about to hand over; it is not another host.
            scaling.set_peers([peer for peer in peers if peer.master != self._master])
            scaling.report_changes(self._record_decisions)
            if self._settings.fast_lane and now - self._recalled_at > 60:
                self._recall(now)
        self._reported_at, self.due_at = now, max(min(now + self._every, next_second(now)), self._contact.retry_at)

    def leave(self) -> None:
        with self._contact.attempt():
            self._fleet.leave(self._context.supervisor, self._context.lease.id)
            self._services.recorder.flush()

    def _record_decisions(self, changes: list[tuple[str, int, int, str]]) -> None:
        who = {"at": self._fleet.store.now(), "supervisor": self._context.supervisor, "host": this_host()}
        fields = ("queue", "before", "after", "reason")
        decisions = [Decision.model_validate(who | dict(zip(fields, change, strict=True))) for change in changes]
        self._fleet.record(self._services.connection, decisions)

    def _recall(self, now: float) -> None:
        """So that the fast lane works from the first job after a deploy."""
        self._recalled_at = now
        metrics = Metrics(self._services.project)
        for queue in self._settings.queues:
            for job, point in metrics.jobs(self._services.connection, queue, span=RECENT).items():
                if point.runtime_ms is not None:
                    self._scaling.recall(queue, job, point.runtime_ms / 1000, now)

    def _state(self, draining: bool) -> SupervisorState:
        settings, scaling = self._settings, self._scaling
        running = Counter(job.claim.queue for _, job in self._workers.running())
        processes = running.total() + len(self._workers.idle(scaling.processes))
        idle, queues = processes - running.total(), {}
        for queue, share in scaling.shares.items():
            kept = min(idle, max(0, share - running[queue]))
            idle -= kept
            queues[queue] = QueueShare(
                processes=processes if settings.balance is False else running[queue] + kept,
                running=running[queue],
                target=share,
                reason=scaling.reasons.get(queue, ""),
                paused=queue in scaling.paused,
            )
        error, paused = self._workers.boot_error, not scaling.open_queues()
        return SupervisorState(
            id=self._context.lease.id,
            name=self._context.supervisor,
            host=this_host(),
            pid=os.getpid(),
            master=self._master,
            connection=self._services.connection,
            state="draining" if draining else "failing" if error else "paused" if paused else "running",
            processes=processes,
            running=running.total(),
            min_processes=settings.min_processes,
            max_processes=settings.max_processes,
            queues=queues,
            lease=self._context.lease.seconds,
            started_at=self._started_at,
            error=error,
            takes_turns=True,
            **(scaling.scaled._asdict() if scaling.scaled else {}),
        )
