"""Telling Celery that a task's process is gone, and doing what it then decides."""

from typing import Any

from billiard.einfo import ExceptionInfo
from celery import signals
from celery.exceptions import WorkerLostError

from watchbill.adapters.celery.attempt.task_run import TaskRun
from watchbill.adapters.celery.routes import way_back
from watchbill.adapters.celery.worker.inline import Delivery
from watchbill.core.supervisor.worker.runner import CutOff
from watchbill.core.supervisor.worker.supervised_job import SupervisedJob


def record_loss(handle: SupervisedJob, cut_off: CutOff, delivery: Delivery, request: Any, job: TaskRun) -> None:
    """In a process that has no other job, and so may change the task."""
    failure, task, retries = cut_off.failure, request.task, handle.info.retries
    # Celery may have the job again, unless it is in doubt or a policy counts its attempts.
    celerys_choice = not failure.key and job.tries in (None, 1) and "tries" not in job.policy.own
    retried = False
    if cut_off.how == "timeout":
        if not failure.key and not job.policy.fail_on_timeout and retries + 1 < (job.tries or 1):
            options = {"countdown": job.policy.delay(retries), **way_back(task.app, handle.queue)}
            again = task.signature_from_request(request._context, retries=retries + 1, **options)
            if handle.confirm(last_run=True):
                again.apply_async()
            retried = True
        else:
            task.acks_late = task.acks_late and celerys_choice and not job.policy.fail_on_timeout
            request.on_timeout(False, cut_off.limit)
            if retried := delivery.requeue:
                handle.put_back()
    elif cut_off.how == "crash":
        task.acks_late = False  # the ledger has made every redelivery that was allowed
        # Celery retries only what it sees die, which a lost host is not.
        if not (celerys_choice and job.policy.max_crashes is None and failure.exception == "WorkerLost"):
            task.retry_on_worker_lost = False
        retried = _tell_of_crash(handle, request, failure.error)
    if retried:
        handle.end("retried")
    else:
        handle.end("failed", failure, cut_off.tags)


def _tell_of_crash(handle: SupervisedJob, request: Any, message: str) -> bool:
    """Returns whether Celery has sent a retry."""
    if getattr(request.task, "retry_on_worker_lost", False) and not handle.confirm(last_run=True):
        return True  # its new owner will
    retries = []
    signals.task_retry.connect(lambda **_: retries.append(True), weak=False)
    try:
        raise WorkerLostError(message)
    except WorkerLostError:
        request.on_failure(ExceptionInfo())
    return bool(retries)
