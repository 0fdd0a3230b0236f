"""One supervisor's process. It has one thread and one loop, which steps each of its parts when that is due."""

import gc
import logging
import signal
import time

from watchbill.core.ledger.queue_watcher import QueueWatcher
from watchbill.core.process import forking
from watchbill.core.process.channel import Channel
from watchbill.core.process.descendants import Adopted
from watchbill.core.process.loop import next_second
from watchbill.core.process.signal_wait import SignalWait
from watchbill.core.redis.outage import Contact
from watchbill.core.supervisor.messages import STALE, Ended, Lost, Note, Roster, Scale, Stop, Stuck, Trouble
from watchbill.core.supervisor.pool.giving_back import give_back_unserved
from watchbill.core.supervisor.pool.intake import Intake
from watchbill.core.supervisor.pool.recovery import Loss, Recovery, loss_of
from watchbill.core.supervisor.pool.recycling import Recycling
from watchbill.core.supervisor.pool.reporter import Reporter
from watchbill.core.supervisor.pool.scaling import Scaling
from watchbill.core.supervisor.pool.sidecar import Sidecar
from watchbill.core.supervisor.pool.workers import EXIT_LIMIT, Worker, Workers
from watchbill.core.supervisor.sorter.process import Sorter
from watchbill.core.supervisor.worker.next_claim import can_claim_next
from watchbill.core.supervisor.worker.pool_context import PoolContext
from watchbill.core.transfer.receiving import QUICK

log = logging.getLogger("watchbill.pool")

BATCH = 0.02


class Pool:
    def __init__(self, context: PoolContext, master: Channel, master_id: str) -> None:
        settings = context.settings
        self._context, self._settings, self._master = context, settings, master
        self._ledger, self._failover = context.services.ledger, context.services.failover
        self._signal_wait = SignalWait(signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
        # After an outage, other hosts give us one lease to come back.
        self._contact = Contact(f"Redis at {self._ledger.address.endpoint}", longest_pause=context.lease.seconds / 4)
        self._workers = Workers(context, self._detach)
        self._sidecar = Sidecar(context, self._detach)
        self._sorter = Sorter(context, self._detach)
        watcher = QueueWatcher(self._ledger, settings.queues)
        self._scaling = Scaling(context, self._workers, watcher)
        self._intake = Intake(context, self._workers, self._scaling, watcher, self._sorter)
        self._recovery = Recovery(context.lease, context.services, self._workers, self._contact)
        self._reporter = Reporter(context, self._workers, self._scaling, master_id)
        self._recycling = Recycling(context)
        self._adopted, self._demand = Adopted(), context.demand
        self._tick_at, self._able_at = 0.0, time.monotonic()
        self._stuck: str | None = None
        self._refusal: str | None = None  # of the broker's, for which it does not start
        self._stopping = False  # and not only draining, as after a reload
        self._draining = self._announced = self._workers_claim_next = False
        self._can_claim_next = can_claim_next(settings, context.runner)
        self._interrupt_at = float("inf")

    def run(self) -> None:
        # The collector writes to every object that it visits, which would unshare the application's memory.
        gc.collect()
        gc.freeze()
        for message in self._master.arrived():
            self._obey(message, self._master)
        while not self._finished():
            wake_at = self._step(time.monotonic())
            self._wait(wake_at - time.monotonic())
        self._close()

    def _finished(self) -> bool:
        # With Redis away, claims that are left go to whichever host finds our lease run out.
        return self._draining and not self._workers.all and (not self._recovery.pending or self._contact.lost)

    def _step(self, now: float) -> float:
        """Returns when it next has something to do."""
        if now >= self._tick_at:
            self._tick(now)
        if now >= self._interrupt_at:
            self._interrupt_at = float("inf")
            self._workers.interrupt()
        if now >= self._reporter.due_at:
            self._reporter.step(now, self._draining)
        forking_on = self._workers.resize(0 if self._draining else self._scaling.processes)
        if now >= self._contact.retry_at and now >= self._redis_due_at():
            with self._contact.attempt():
                self._use_redis(now)
            forking_on = True  # the plan may have changed
        if not self._announced:
            self._announce()
        if self._demand:
            self._demand.publish(len(self._workers.idle(self._scaling.processes)), self._draining)
        due = max(self._redis_due_at(), self._contact.retry_at)
        if self._can_claim_next:
            self._workers.issue_permits(() if self._draining else self._scaling.next_claim_queues())
        deadline = self._workers.enforce_deadlines(now)
        return 0 if forking_on else min(due, deadline, self._tick_at, self._reporter.due_at, self._interrupt_at)

    def _redis_due_at(self) -> float:
        if self._contact.lost:
            return 0
        serving = () if self._draining else (self._scaling.due_at, self._intake.due_at)
        return min([self._recovery.due_at, *serving])

    def _use_redis(self, now: float) -> None:
        if self._contact.lost or self._failover.moved():
            self._ledger.reconnect()
            self._contact.interrupted()
            self._intake.reconnect()
            self._recovery.renew_soon()
        self._recovery.renew(now, [] if self._draining else list(self._settings.queues))
        self._failover.check()
        self._recovery.step()
        if self._draining:
            return
        self._intake.step(now)
        if now >= self._scaling.due_at:
            self._scaling.look(now)
            self._intake.claim_soon()

    def _tick(self, now: float) -> None:
        self._tick_at = next_second(now)
        self._master.send("beat")
        if (stuck := self._why_stuck(now)) != self._stuck:
            self._stuck = stuck
            self._master.send(Stuck(stuck))
        self._sidecar.keep_running(now)
        self._sorter.stop_if_unused(now)
        self._workers.end_waits(now, self._stopping)
        self._workers.retire_unwanted(lambda worker: self._recycling.too_old(worker, now))

    def _why_stuck(self, now: float) -> str | None:
        """A Redis that does not answer at all is no reason: a restart cannot help, and would cut jobs off."""
        if not self._contact.lost and self._workers.all_waiting(now - STALE):
            return "all its jobs are waiting for the store or the result backend"
        booted = any(worker.ready for worker in self._workers.all)
        refusal = self._contact.refusal or (self._demand.problem if self._demand else None)
        if not (reason := refusal or (None if booted else self._workers.boot_error)):
            self._able_at = now
        return reason if now - self._able_at > STALE else None

    def _announce(self) -> None:
        serving = self._workers.serving()
        if self._workers.boot_error:
            self._master.send(Trouble(self._workers.boot_error))
        elif self._demand and (problem := self._demand.problem):
            self._refusal = problem
            self._drain()
        elif self._demand and not self._demand.tried and self._scaling.open_queues():
            self._tick_at = min(self._tick_at, time.monotonic() + 0.05)  # the sidecar does not wake us
            return
        elif self._scaling.has_looked and (any(worker.ready for worker in serving) or not self._scaling.processes):
            self._master.send("ready")
        else:
            return
        self._announced = True

    def _wait(self, seconds: float) -> None:
        sidecar, sorter, queues = self._sidecar.channel, self._sorter.channel, self._intake.fileno
        ours = [self._master, *filter(None, [sidecar, sorter])]
        workers = [worker.channel for worker in self._workers.all]
        if self._workers_claim_next and self._intake.due_at:
            # Workers that claim their own jobs need no answer, so their messages are read in batches.
            self._signal_wait.wait(min(seconds, BATCH), ours, queues)
            seconds = 0
        self._workers_claim_next = False
        ready = self._signal_wait.wait(seconds, [*ours, *workers], queues)
        if queues in ready:
            self._intake.hear()
        if sorter and sorter.fileno() in ready:
            for queue, jobs in self._sorter.hear(time.monotonic()).items():
                self._intake.passed(queue, jobs)
        for worker in self._workers.all:
            if worker.channel.fileno() in ready:
                self._hear_worker(worker)
        for channel in (self._master, sidecar):
            if channel and channel.fileno() in ready:
                for message in channel.arrived():
                    self._obey(message, channel)
        caught = self._signal_wait.signals()
        if signal.SIGCHLD in caught:
            self._reap()
        self._stopping |= signal.SIGTERM in caught or signal.SIGINT in caught
        if self._stopping or not self._master.open:
            self._drain()

    def _hear_worker(self, worker: Worker) -> None:
        now = time.monotonic()
        for message in worker.messages():
            if not (isinstance(message, Ended) and message.next):
                self._intake.claim_soon()
            if isinstance(message, Ended):
                self._ended(worker, message, now)
            elif isinstance(message, Lost):
                self._lost(worker, message)
            elif message == "leaving":
                self._workers.allow_shutdown_hooks(worker)
            else:
                self._workers.booted(worker)
                self._recycling.booted(worker)
                self._reporter.soon()

    def _ended(self, worker: Worker, ended: Ended, now: float) -> None:
        job = worker.ended(ended, now)
        self._reporter.add(ended)
        # By its own runtime, since on a busy host even an empty job's round trip is slow.
        if self._demand and ((ended.run and ended.run.runtime_s) or 0) < QUICK:
            self._intake.passed(job.claim.queue)
        if ended.run:
            self._scaling.finished(ended.run, now)
            if ended.run.outcome in ("done", "dropped"):
                self._recovery.succeeded(ended.token)
        if ended.next:
            self._workers_claim_next = True
            self._intake.count(ended.next)
        if not worker.cut_off and (worker.leaving or job.ended_by or self._recycling.used_up(worker, now)):
            self._workers.retire(worker)

    def _lost(self, worker: Worker, lost: Lost) -> None:
        if job := worker.lost(lost.token):
            self._recovery.add(lost.token, loss_of(job.ended_by, job.limit, f"lost its thread to {lost.exception}"))
        if worker.leaving:
            self._workers.retire(worker)

    def _reap(self) -> None:
        for worker, status in self._workers.exited():
            self._hear_worker(worker)
            self._workers.remove(worker, status)
            self._adopted.end_strays(self._children(), worker.cut_short)
            for token, job in worker.jobs.items():
                if worker.cut_off:
                    self._recovery.add(token, Loss("final", worker.cut_off, tell_framework=False))
                else:
                    self._recovery.add(token, loss_of(job.ended_by, job.limit, forking.describe_exit(status)))
            # The renewal finds a claim that it made and never announced.
            self._recovery.renew_soon()
            self._intake.claim_soon()
            self._reporter.soon()
        self._adopted.reap(self._children() | self._adopted.earlier)  # the application may wait for its own

    def _children(self) -> set[int]:
        return {self._sidecar.pid or 0, self._sorter.pid or 0, *(worker.pid for worker in self._workers.all)}

    def _obey(self, message: object, sender: Channel) -> None:
        match message:
            case "drain":
                self._drain()
            case "interrupt":
                self._drain()
                self._interrupt_at = 0
            case "quit":
                self._master.send("quit")
            case "roster":
                jobs = [(job.claim, worker.pid) for worker, job in self._workers.running()]
                pids = [worker.pid for worker in self._workers.all if not worker.cut_off]
                sender.send(Roster(pids, jobs, dict(self._intake.totals)))
            case Scale(processes):
                self._scaling.fix(processes)
            case Stop(token, number):
                self._workers.issue_permits(())
                for worker in self._workers.all:
                    self._hear_worker(worker)
                self._workers.stop_job(token, number, self._settings.timeout_grace)
            case Note(content):
                self._context.runner.apply(content)
                self._workers.pass_on(message)

    def _drain(self) -> None:
        if self._draining:
            return
        self._draining = True
        self._workers.issue_permits(())
        self._sidecar.drain()
        self._sorter.stop()
        self._context.title("pool (stopping)")
        self._context.runner.notify("stopping")
        self._reporter.at_once()
        if running := sum(1 for _ in self._workers.running()):
            log.info("%s: stopping once %d running jobs have finished", self._context.supervisor, running)
        if self._settings.shutdown_grace is not None:
            self._interrupt_at = time.monotonic() + self._settings.shutdown_grace

    def _close(self) -> None:
        self._sidecar.stop(1.5 if self._contact.lost else EXIT_LIMIT)
        if not self._contact.lost:
            with self._contact.attempt():
                self._recovery.close_lease()
                give_back_unserved(self._context)
        if not self._contact.lost:
            self._reporter.leave()
        self._master.send("leaving")
        if self._refusal:
            self._master.send(Trouble(self._refusal))
        self._context.runner.close()

    def _detach(self) -> None:
        """In a forked child. A channel that it kept open would hide this process's death from the other end."""
        self._signal_wait.close()
        for channel in (self._master, self._sidecar.channel, self._sorter.channel):
            if channel:
                channel.close()
        self._workers.forget()
