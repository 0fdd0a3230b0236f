"""Wrapping a task's `run` and `retry`, which works for bound tasks, `autoretry_for` and custom bases alike."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from watchbill.adapters.celery.job import current_job

# Runs a task that no supervisor has prepared: (task, body, args, kwargs).
Unsupervised = Callable[[Any, Callable[[], Any], Any, Any], Any]

_RETRY_PARAMETERS = ("args", "kwargs", "exc", "throw", "eta", "countdown", "max_retries")


def wrap(task: Any, unsupervised: Unsupervised | None = None) -> None:
    """Celery's own tasks are left alone: they only steer groups and chords."""
    if task.name.startswith("celery.") or vars(task).get("_watchbill_wrapped"):
        return
    run, retry = task.run, task.retry

    @wraps(run)
    def managed_run(*args: Any, **kwargs: Any) -> Any:
        request, job = task.request, current_job.get()
        if request.called_directly or request.is_eager or (job and job.entered):
            return run(*args, **kwargs)
        if job and job.task is task:
            return job.call(partial(run, *args, **kwargs))
        return unsupervised(task, partial(run, *args, **kwargs), args, kwargs) if unsupervised else run(*args, **kwargs)

    @wraps(retry)
    def managed_retry(*values: Any, **options: Any) -> Any:
        job = current_job.get()
        if job is None or job.task is not task or task.request.called_directly or task.request.is_eager:
            return retry(*values, **options)
        return job.retry(retry, dict(zip(_RETRY_PARAMETERS, values, strict=False)) | options)

    task.run, task.retry, task._watchbill_wrapped = managed_run, managed_retry, True
