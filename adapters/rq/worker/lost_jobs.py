"""Telling RQ, and the application's callbacks, about a job whose process is gone."""

import contextlib
import importlib
import re
from datetime import UTC
from functools import partial
from typing import Any

from rq.exceptions import AbandonedJobError
from rq.timeouts import JobTimeoutException
from rq.utils import now

from watchbill.adapters.rq.attempt.job_attempt import JobAttempt
from watchbill.core.supervisor.worker.runner import CutOff


def record_loss(worker: Any, run: JobAttempt, cut_off: CutOff, *, started: bool) -> None:
    job, failure = run.job, cut_off.failure
    run.failure, run.attempt.doubt, job.ended_at = failure, failure.key, now()
    job.started_at = job.started_at and job.started_at.replace(tzinfo=UTC)  # RQ 2.0 reads times without their zone
    run.ended(cut_off.end, started=started)
    worker._stopped_job_id = job.id if cut_off.how == "stop" else None
    status = _wait_status(cut_off)
    text = "Job stopped by user, work-horse terminated." if cut_off.how == "stop" else failure.error
    with worker.attempting(run, job.perform):
        if status is not None:
            text = f"Work-horse terminated unexpectedly; waitpid returned {status}. {text}"
            with contextlib.suppress(Exception):
                worker.handle_work_horse_killed(job, None, status, None)
        if status is None or not job.retries_left:
            with contextlib.suppress(Exception):
                _call_back(worker, job, cut_off)
        worker.fail_job(job, run.queue, text)
    run.close()


def _wait_status(cut_off: CutOff) -> int | None:
    """As `waitpid` gave it, if the job's own process died."""
    found = re.search(r"killed by signal (\d+)|exited with status (\d+)", cut_off.failure.error)
    return (int(found[1]) if found[1] else int(found[2]) << 8) if found else None


def _call_back(worker: Any, job: Any, cut_off: CutOff) -> None:
    def call(kind: str, *args: Any) -> None:
        name = f"execute_{kind}_callback"
        # RQ 3 moved these out of Job.
        execute = getattr(job, name, None) or partial(getattr(importlib.import_module("rq.callbacks"), name), job)
        if getattr(job, f"{kind}_callback"):
            execute(worker.death_penalty_class, *args)

    if cut_off.how == "stop":
        call("stopped")
        return
    error = (JobTimeoutException if cut_off.how == "timeout" else AbandonedJobError)(cut_off.failure.error)
    try:
        call("failure", type(error), error, None)
    finally:
        worker.handle_exception(job, type(error), error, None)
