"""Wrapping a task's `retry`, and what Celery calls to run it: its own `__call__` if it has one, and otherwise `run`."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from celery.app.trace import task_has_custom

from watchbill.adapters.celery.attempt.task_run import current_job

# Runs a task that no supervisor has prepared: (task, body, args, kwargs).
Unsupervised = Callable[[Any, Callable[[], Any], Any, Any], Any]

_RETRY_PARAMETERS = ("args", "kwargs", "exc", "throw", "eta", "countdown", "max_retries")
# Celery's tasks that run the application's code: `chunks` is a group of the second.
_LOOPS = ("celery.map", "celery.starmap")


def wrap(task: Any, unsupervised: Unsupervised | None = None) -> None:
    """Celery's own tasks get no policies, and those that only steer groups and chords are left alone."""
    if vars(task).get("_watchbill_wrapped"):
        return
    if not task.name.startswith("celery."):
        _manage(task, unsupervised)
    elif task.name in _LOOPS or task.__module__ != "celery.app.builtins":
        task.run = _under_soft_limit(task, task.run)
    if task_has_custom(task, "before_start"):
        task.before_start = _under_soft_limit(task, task.before_start)
    task._watchbill_wrapped = True


def _manage(task: Any, unsupervised: Unsupervised | None) -> None:
    run, retry, call = task.run, task.retry, type(task).__call__

    def managed(body: Callable[[], Any], args: Any, kwargs: Any) -> Any:
        request, job = task.request, current_job.get()
        if request.called_directly or request.is_eager or (job and job.entered):
            return body()
        if job and job.task is task:
            return job.call(body)
        return unsupervised(task, body, args, kwargs) if unsupervised else body()

    @wraps(run)
    def managed_run(*args: Any, **kwargs: Any) -> Any:
        return managed(partial(run, *args, **kwargs), args, kwargs)

    @wraps(call)
    def managed_call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        body = partial(call, self, *args, **kwargs)
        return managed(body, args, kwargs) if self is task else body()  # other tasks may share or extend its class

    @wraps(retry)
    def managed_retry(*values: Any, **options: Any) -> Any:
        job = current_job.get()
        if job is None or job.task is not task or task.request.called_directly or task.request.is_eager:
            return retry(*values, **options)
        return job.retry(retry, dict(zip(_RETRY_PARAMETERS, values, strict=False)) | options)

    if task_has_custom(task, "__call__"):
        # It may await `run`, or commit after it, so the job is not done until it returns.
        type(task).__call__ = managed_call
    else:
        vars(managed_run)["__signature__"] = inspect.signature(run)  # `getcallargs` does not follow __wrapped__
        task.run = managed_run
    task.retry = managed_retry
    task.signature_from_request = partial(_keeping_reprs, task, task.signature_from_request)


def _under_soft_limit(task: Any, func: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(func)
    def timed(*args: Any, **kwargs: Any) -> Any:
        job = current_job.get()
        if job is None or job.task is not task or job.entered:
            return func(*args, **kwargs)
        return job.timed(partial(func, *args, **kwargs))

    return timed


def _keeping_reprs(
    task: Any, build: Any, /, request: Any = None, args: Any = None, kwargs: Any = None, *more: Any, **options: Any
) -> Any:
    """Celery's retry drops the caller's `argsrepr` and `kwargsrepr`, and the failed list would show what they hid."""
    for name, given in (("args", args), ("kwargs", kwargs)):
        unchanged = given is None or given is getattr(request or task.request, name)
        if unchanged and (text := getattr(request or task.request, f"{name}repr", None)) is not None:
            options.setdefault(f"{name}repr", text)
    return build(request, args, kwargs, *more, **options)
