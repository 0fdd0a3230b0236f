"""A pool's workers, as the pool sees them: forking, retiring, killing and reaping."""

import itertools
import logging
import os
import signal
import time
from collections import deque
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field

from watchbill.core.ledger import Claim
from watchbill.core.process import descendants, forking
from watchbill.core.process.channel import Channel
from watchbill.core.supervisor.messages import Ended, Note, Stop, Trouble
from watchbill.core.supervisor.worker.pool_context import PoolContext
from watchbill.core.supervisor.worker.process import TERMINATE_JOB, WorkerProcess
from watchbill.core.supervisor.worker.runner import CutOff
from watchbill.core.supervisor.worker.shared_state import SharedState
from watchbill.core.supervisor.worker.supervised_job import STOP_PATIENCE

log = logging.getLogger("watchbill.pool")

BOOT_LIMIT = 60
EXIT_LIMIT = 10
SHUTDOWN_HOOK_LIMIT = 600
RECORD_LOSS_LIMIT = 90  # RQ gives a failure callback 60 s


@dataclass(slots=True)
class Running:
    claim: Claim
    since: float
    # Why we ended its process, if we did.
    ended_by: str | None = None
    limit: float | None = None


@dataclass(eq=False)
class Worker:
    pid: int
    index: int
    channel: Channel
    shared: SharedState
    born: float
    jobs: dict[str, Running] = field(default_factory=dict)
    ready: bool = False
    leaving: bool = False
    kill_at: float | None = None
    has_note: bool = False  # one that it will read only when it next waits for a job
    finished: int = 0
    trouble: str | None = None
    cut_off: CutOff | None = None  # set if it was forked only to record that
    in_shutdown_hooks: bool = False
    told_to_stop: float = float("inf")  # when; being retired is not that
    cut_short: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=100))  # spans of failed jobs

    def give(self, claim: Claim, now: float) -> None:
        self.jobs[claim.token] = Running(claim, now)
        self.channel.send(claim)

    def ended(self, ended: Ended, now: float) -> Running:
        job = self.jobs.pop(ended.token)
        self.finished += 1
        if ended.run and ended.run.outcome not in ("done", "dropped"):
            self.cut_short.append((job.since, now))
        if ended.next:
            self.jobs[ended.next.token] = Running(ended.next, now)
        else:
            self.has_note = False
        return job

    def lost(self, token: str) -> Running | None:
        return self.jobs.pop(token, None)

    def messages(self) -> Iterator[object]:
        for message in self.channel.arrived():
            if isinstance(message, Trouble):
                self.trouble = message.message
            else:
                yield message


class Workers:
    def __init__(self, context: PoolContext, detach: Callable[[], None]) -> None:
        self._context, self._detach = context, detach
        self.all: list[Worker] = []
        self.boot_error: str | None = None
        self._boot_failures = 0
        self._boot_at = 0.0
        self._hook_limit = SHUTDOWN_HOOK_LIMIT

    def serving(self) -> list[Worker]:
        return [worker for worker in self.all if not worker.leaving]

    def running(self) -> Iterator[tuple[Worker, Running]]:
        return ((worker, job) for worker in self.all if not worker.cut_off for job in worker.jobs.values())

    def idle(self, processes: int) -> list[Worker]:
        """One entry for each job that could start now. The longest-serving come first, so that the rest can go."""
        ready = [worker for worker in self.all if worker.ready and not worker.leaving]
        room = max(0, processes - sum(1 for _ in self.running()))
        if self._context.threaded:
            return ready[:1] * room
        return [worker for worker in ready if not worker.jobs][:room]

    def resize(self, processes: int) -> bool:
        """Move towards this many. A busy worker is never stopped. Returns whether there is more to fork now."""
        wanted = min(processes, 1) if self._context.threaded else processes
        serving = self.serving()
        for worker in [worker for worker in reversed(serving) if not worker.jobs][: max(0, len(serving) - wanted)]:
            self.retire(worker)
        if len(serving) >= wanted or time.monotonic() < self._boot_at:
            return False
        # While workers fail to boot, try one at a time.
        if self._boot_failures and not all(worker.ready for worker in serving):
            return False
        # One fork a turn, so that the loop hands out jobs between the forks of a large application.
        try:
            self._fork(WorkerProcess.serve, BOOT_LIMIT)
        except OSError as error:
            self._failed_to_boot(f"cannot fork: {error}")
        return len(serving) + 1 < wanted

    def fork_to_record_loss(self, claim: Claim, cut_off: CutOff) -> None:
        worker = self._fork(lambda process: process.record_loss(claim, cut_off), RECORD_LOSS_LIMIT)
        worker.leaving, worker.cut_off = True, cut_off
        worker.jobs[claim.token] = Running(claim, worker.born)

    def booted(self, worker: Worker) -> None:
        worker.ready, self.boot_error, self._boot_failures = True, None, 0
        if not worker.leaving:
            worker.kill_at = None

    def retire(self, worker: Worker) -> None:
        """A busy worker finishes its job first; retire it again then, to bound the time that it takes to exit."""
        if worker.in_shutdown_hooks:
            return
        worker.leaving, worker.kill_at = True, None if worker.jobs else time.monotonic() + EXIT_LIMIT
        worker.shared.permit.valid = False
        worker.channel.send("drain")

    def retire_unwanted(self, too_old: Callable[[Worker], bool]) -> None:
        for worker in self.serving():
            if worker.shared.permit.stop_requested or (not worker.jobs and too_old(worker)):
                self.retire(worker)

    def pass_on(self, note: Note) -> None:
        for worker in self.serving():
            worker.channel.send(note)
            worker.has_note = bool(worker.jobs)

    def forget(self) -> None:
        """In a forked child."""
        while self.all:
            self.all.pop().channel.close()

    def allow_shutdown_hooks(self, worker: Worker) -> None:
        worker.leaving = worker.in_shutdown_hooks = True
        if not any(job.ended_by for job in worker.jobs.values()):
            worker.kill_at = time.monotonic() + self._hook_limit

    def interrupt(self) -> None:
        """Kill the running jobs, and give shutdown hooks only a little longer."""
        self._hook_limit = EXIT_LIMIT
        for worker in self.all:
            if worker.jobs and not worker.cut_off:
                self.kill(worker, "interrupt")
            elif worker.in_shutdown_hooks:
                self.allow_shutdown_hooks(worker)

    def end_waits(self, now: float, stopping: bool) -> None:
        """Kill a worker that was told to stop, and has nothing left to do but wait for Redis."""
        for worker in self.all:
            if stopping or worker.shared.permit.stop_requested:
                worker.told_to_stop = min(worker.told_to_stop, now)
            if now - max(worker.told_to_stop, worker.shared.waits.all_since(len(worker.jobs))) > STOP_PATIENCE:
                for job in worker.jobs.values():
                    said = "Worker %d stops waiting for Redis: %s %s will be recovered as cut off"
                    log.error(said, worker.pid, job.claim.info.name, job.claim.info.id)
                worker.told_to_stop = float("inf")
                self.kill(worker, "wait")

    def all_waiting(self, since: float) -> bool:
        """Whether there are jobs, and all of them have waited for Redis since then."""
        busy = [worker for worker in self.all if worker.jobs]
        return bool(busy) and all(worker.shared.waits.all_since(len(worker.jobs)) <= since for worker in busy)

    def issue_permits(self, queues: Container[str]) -> None:
        """Let the workers that run a job from one of these queues go on to the next by themselves."""
        for worker in self.all:
            job = next(iter(worker.jobs.values()), None)
            wanted_back = worker.leaving or worker.has_note or (job and job.ended_by)
            worker.shared.permit.valid = bool(job and job.claim.queue in queues and not wanted_back)

    def kill(self, worker: Worker, why: str, limit: float | None = None) -> None:
        for job in worker.jobs.values():
            job.ended_by, job.limit = job.ended_by or why, limit
        worker.leaving, worker.kill_at = True, None
        worker.shared.deadline.lift()
        descendants.signal_tree(worker.pid, signal.SIGKILL)

    def stop_job(self, token: str, number: int, grace: float) -> None:
        """Send a job the signal that a user asked for. One that outlives SIGTERM by `grace` is killed."""
        for worker, job in list(self.running()):
            if job.claim.token != token:
                continue
            if self._context.settings.pool == "threads":
                log.warning("%s %s runs in a thread, which cannot be stopped", job.claim.info.name, job.claim.info.id)
            else:
                job.ended_by = "stop"
                if self._context.threaded:
                    worker.channel.send(Stop(token, number))  # a signal would end the jobs beside it
                elif number == signal.SIGTERM:
                    worker.kill_at, number = time.monotonic() + grace, TERMINATE_JOB
                    os.kill(worker.pid, number)
                else:
                    descendants.signal_tree(worker.pid, number)

    def enforce_deadlines(self, now: float) -> float:
        """Kill what is overdue. Returns the next deadline."""
        soonest = float("inf")
        for worker in self.all:
            at, limit = worker.shared.deadline.read() if worker.jobs else (0, 0)
            if at and at <= now:
                # The job may end this instant, and the next one must not die for it.
                worker.shared.permit.valid = False
                at, limit = worker.shared.deadline.read()
            if at and at <= now:
                self.kill(worker, "timeout", limit)
            elif worker.kill_at and worker.kill_at <= now:
                if not worker.ready and not worker.leaving:
                    self._failed_to_boot(f"a worker did not boot within {BOOT_LIMIT} s")
                elif worker.in_shutdown_hooks:
                    log.warning(
                        "%s: a worker's shutdown hooks took too long, so it is killed", self._context.supervisor
                    )
                self.kill(worker, "overdue")
            else:
                soonest = min(soonest, at or soonest, worker.kill_at or soonest)
        return soonest

    def exited(self) -> list[tuple[Worker, int]]:
        return [(worker, status) for worker in self.all if (status := forking.exit_status(worker.pid)) is not None]

    def remove(self, worker: Worker, status: int) -> None:
        self.all.remove(worker)
        worker.channel.close()
        # What its jobs started ends with it, and above all must not go on beside a job's next run.
        forking.signal_group(worker.pid, signal.SIGKILL)
        worker.cut_short.extend((job.since, time.monotonic()) for job in worker.jobs.values())
        if not worker.ready and not worker.leaving:
            self._failed_to_boot(worker.trouble or f"a worker {forking.describe_exit(status)} while booting")

    def _failed_to_boot(self, why: str) -> None:
        now = time.monotonic()
        self.boot_error = why
        if now >= self._boot_at:  # workers that were forked together count once
            pause = min(0.5 * 2**self._boot_failures, 30)
            self._boot_failures, self._boot_at = min(self._boot_failures + 1, 10), now + pause
            log.error("%s: %s; trying again in %g s", self._context.supervisor, why, pause)

    def _fork(self, main: Callable[[WorkerProcess], None], limit: float) -> Worker:
        used = {worker.index for worker in self.all}
        index, shared = next(n for n in itertools.count() if n not in used), SharedState()
        self._context.runner.notify("forking")
        pid, channel = forking.fork(lambda link: main(WorkerProcess(self._context, index, shared, link)), self._detach)
        now = time.monotonic()
        self.all.append(Worker(pid, index, channel, shared, now, kill_at=now + limit))
        return self.all[-1]
