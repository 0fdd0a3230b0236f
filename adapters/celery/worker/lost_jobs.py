"""Telling Celery that a task's process is gone, and doing what it then decides."""

from typing import Any

from billiard.einfo import ExceptionInfo
from celery import signals
from celery.exceptions import WorkerLostError

from watchbill.adapters.celery.attempt.task_run import TaskRun
from watchbill.adapters.celery.routes import way_back
from watchbill.adapters.celery.worker.inline import Delivery
from watchbill.core.execution.retry import decide
from watchbill.core.supervisor.worker.runner import CutOff
from watchbill.core.supervisor.worker.supervised_job import SupervisedJob


def record_loss(handle: SupervisedJob, cut_off: CutOff, delivery: Delivery, request: Any, job: TaskRun) -> None:
    """In a process that has no other job, and so may change the task."""
    failure, task, retries = cut_off.failure, request.task, handle.info.retries
    again, delay = decide(job.policy, job.rules, retries + 1, cut_off.end)
    retried = again == "yes"
    if retried:
        options = {"countdown": delay, **way_back(task.app, handle.queue)}
        retry = task.signature_from_request(request._context, retries=retries + 1, **options)
        if handle.confirm(last_run=True):
            retry.apply_async()
    elif cut_off.how == "timeout":
        task.acks_late = task.acks_late and again == "framework"
        request.on_timeout(False, cut_off.limit)
        if retried := delivery.requeue:
            handle.put_back()
    elif cut_off.how == "crash":
        task.acks_late = False  # the ledger has made every redelivery that was allowed
        if again != "framework":
            task.retry_on_worker_lost = False
        retried = _tell_of_crash(handle, request, failure.error)
    handle.end("retried" if retried else "failed", failure, cut_off.tags)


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
