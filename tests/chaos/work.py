"""The application under chaos. It is copied into the site, and knows nothing of Watchbill."""

import os
import sys
import time

from jobs import note


def _run(tag, seconds, attempt=0, fails=0):
    # Its process group names its worker, whether or not that forks for each job.
    note("start", tag, attempt=attempt, worker=os.getpgrp(), at=time.monotonic())  # wall clocks are stepped
    time.sleep(seconds)
    if attempt < fails:
        raise ConnectionError("the downstream is down")
    note("end", tag)


def once(tag, seconds, customer=None):
    _run(tag, seconds)


def repeatable(tag, seconds, customer=None):
    _run(tag, seconds)


def late(tag, seconds, customer=None):
    _run(tag, seconds)


def retrying(tag, seconds, customer=None):
    """Succeeds at its third attempt."""
    if "celery_site" in sys.modules:
        attempt = sys.modules["celery"].current_task.request.retries
    else:
        attempt = 2 - sys.modules["rq"].get_current_job().retries_left
    _run(tag, seconds, attempt, fails=2)


if site := sys.modules.get("celery_site"):
    site.app.task(once)
    site.app.task(late, acks_late=True)
    site.app.task(repeatable, acks_late=True, reject_on_worker_lost=True)
    site.app.task(retrying, autoretry_for=[ConnectionError], max_retries=2, default_retry_delay=0.2)
