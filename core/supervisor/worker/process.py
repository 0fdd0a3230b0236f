"""A worker process: it takes claims from its pool, one at a time unless it runs them in threads."""

import logging
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import FrameType
from typing import Any

from watchbill.core.config.supervisors import MAX_PROCESSES
from watchbill.core.ledger import Claim
from watchbill.core.masking.redaction import redact
from watchbill.core.process import descendants
from watchbill.core.process.channel import Channel
from watchbill.core.process.forking import run_and_leave
from watchbill.core.process.startup import leave
from watchbill.core.supervisor.messages import Lost, Note, Stop, Trouble
from watchbill.core.supervisor.worker.next_claim import NextClaim
from watchbill.core.supervisor.worker.pool_context import PoolContext
from watchbill.core.supervisor.worker.runner import CutOff
from watchbill.core.supervisor.worker.shared_state import ForkResult, SharedState
from watchbill.core.supervisor.worker.supervised_job import SupervisedJob

log = logging.getLogger("watchbill.worker")

# SIGTERM only asks a worker to leave after its job, since service managers send it to every process.
# The pool sends this one when a user wants the job itself terminated.
TERMINATE_JOB = signal.SIGUSR2

# How a job's own process exits once its outcome is in the ledger. Not 0, which a job can reach by os._exit(0).
_RECORDED = 87


class WorkerProcess:
    def __init__(self, context: PoolContext, index: int, shared_state: SharedState, channel: Channel) -> None:
        self._context, self._index, self._shared_state, self._channel = context, index, shared_state, channel
        self._name = context.worker_name(os.getpid())
        self._next_claim = NextClaim(context.lease, context.settings, context.runner, shared_state.permit)
        self._pool = os.getsid(0)  # not the parent's pid, since the pool may be dead already
        self._greenlets: dict[str, Any] = {}  # by token
        self._ours = {os.getpid()}
        self._fork_result = ForkResult()
        self._sending = threading.Lock()
        self._waiting = self._leaving = False

    def serve(self) -> None:
        self._boot()
        self._context.runner.notify("serving")
        self._channel.send("ready")
        try:
            if self._context.threaded:
                # The pool limits how many run at once.
                with ThreadPoolExecutor(MAX_PROCESSES) as threads:
                    while claim := self._next():
                        threads.submit(self._run_in_thread, claim)
            else:
                while claim := self._next():
                    self._run_and_go_on(claim)
        finally:
            if os.getpid() in self._ours:  # and not a fork that a job made, on its way out
                self._exit()

    def _exit(self) -> None:
        self._channel.send("leaving")
        self._context.runner.shutdown()
        if os.getppid() != self._pool:  # which would have done this
            descendants.signal_each(descendants.below(os.getpid()), signal.SIGKILL)

    def record_loss(self, claim: Claim, cut_off: CutOff) -> None:
        """The whole life of a worker that is forked to tell the framework about one lost job."""
        self._boot()
        self._context.title(f"recording the loss of {claim.info.name}")
        handle = self._handle(claim)
        self._context.runner.record_loss(handle, cut_off)
        self._channel.send(handle.ended)
        self._context.runner.shutdown()

    def _boot(self) -> None:
        self._context.title("starting")
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._on_stop)
        signal.signal(TERMINATE_JOB, self._on_terminate)
        try:
            self._context.runner.boot(self._index, self._name)
        except Exception as error:
            self._channel.send(Trouble(redact(f"{type(error).__name__}: {error}")))
            raise

    def _next(self) -> Claim | None:
        self._context.title("worker" if self._context.threaded else "idle")
        while not self._leaving:
            try:
                self._waiting = True
                message = self._channel.receive()
                self._waiting = False
            except _Leave:
                break  # a claim that was on its way has not started, so the pool puts it back
            if isinstance(message, Note):
                self._context.runner.apply(message.content)
            elif isinstance(message, Stop):
                if greenlet := self._greenlets.get(message.token):
                    greenlet.kill(block=False)
            else:
                return message if isinstance(message, Claim) else None
        return None

    def _handle(self, claim: Claim) -> SupervisedJob:
        context = self._context
        return SupervisedJob(claim, context.lease, context.services, self._shared_state, self._name, context.master_pid)

    def _run(self, handle: SupervisedJob, last: SupervisedJob | None = None) -> None:
        handle.plan_next = lambda *ended: None if self._leaving else self._next_claim.plan_next(*ended)
        if last:
            handle.follows(last)
        self._context.runner.run(handle)
        self._shared_state.deadline.lift()
        self._shared_state.waits.end(handle.token)  # a timeout can strike between the start of a wait and its end
        self._report(handle)

    def _report(self, handle: SupervisedJob) -> None:
        with self._sending:
            self._next_claim.finished += 1
            self._channel.send(handle.ended)

    def _run_and_go_on(self, claim: Claim | None) -> None:
        last = None
        while claim:
            if not last or (claim.info.name, claim.queue) != (last.claim.info.name, last.queue):
                self._context.title(f"running {claim.info.name} from {claim.queue}")
            handle = self._handle(claim)
            if self._context.runner.fork_per_job:
                self._run_in_fork(handle)
            else:
                self._run(handle, last)
            last, claim = handle, handle.next
            if claim and (self._leaving or not self._next_claim.may_start(claim)):
                self._put_back(claim)
                return

    def _put_back(self, claim: Claim) -> None:
        handle = self._handle(claim)
        handle.put_back("front")
        self._report(handle)

    def _run_in_thread(self, claim: Claim) -> None:
        if self._context.settings.pool != "gevent":
            self._run_beside_others(claim)
            return
        import gevent

        # One of its own, so that a kill which comes late cannot hit this thread's next job.
        greenlet = self._greenlets[claim.token] = gevent.spawn(self._run_beside_others, claim)
        greenlet.join()
        del self._greenlets[claim.token]

    def _run_beside_others(self, claim: Claim) -> None:
        try:
            self._run(self._handle(claim))
        except BaseException as error:
            if isinstance(error, Exception):
                log.exception("%s %s ended its thread", claim.info.name, claim.info.id)
            with self._sending:
                self._channel.send(Lost(claim.token, type(error).__name__))

    def _run_in_fork(self, handle: SupervisedJob) -> None:
        self._next_claim.queues_to_try(handle.queue)  # here it is worked out once, and not in every fork
        if self._context.runner.around_fork(handle, partial(self._fork, handle)):
            self._next_claim.finished, handle.next = self._fork_result.take(self._next_claim.finished)
        else:
            self._report(handle)

    def _run_and_pass_on(self, handle: SupervisedJob) -> None:
        self._run(handle)
        if not self._fork_result.put(self._next_claim.finished, handle.next) and handle.next:
            self._put_back(handle.next)
            self._fork_result.put(self._next_claim.finished, None)

    def _fork(self, handle: SupervisedJob) -> None:
        self._context.lease.ledger.direct.prepare_to_lend()
        child = os.fork()
        if child == 0:
            self._context.lease.ledger.direct.borrow()
            handle.pid = os.getpid()
            self._ours.add(handle.pid)
            run_and_leave(partial(self._run_and_pass_on, handle), _RECORDED)
        # End as the job's process did, so that the pool has one way to notice a crash.
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status == _RECORDED:
            return
        if status < 0:
            if -status != signal.SIGKILL:
                signal.signal(-status, signal.SIG_DFL)
            os.kill(os.getpid(), -status)
        leave(status)

    def _on_stop(self, number: int, frame: FrameType | None) -> None:
        if os.getpid() not in self._ours:
            # A process that a job forked must still die when the job terminates it.
            signal.signal(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)
        self._shared_state.permit.request_stop()
        if self._context.threaded:
            return  # under gevent an exception would land in whichever job is running
        self._leaving = True
        if self._waiting:
            self._waiting = False
            raise _Leave

    def _on_terminate(self, number: int, frame: FrameType | None) -> None:
        handler = signal.getsignal(signal.SIGTERM)
        if handler == self._on_stop or not callable(handler):
            raise SystemExit(128 + signal.SIGTERM)
        handler(signal.SIGTERM, frame)


class _Leave(BaseException):
    """Ends a worker's wait for its next job."""
