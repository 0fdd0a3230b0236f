"""The synthetic jobs as Celery tasks. RQ needs nothing of the kind: it imports them by name."""

from typing import Any

from watchbill.adapters.load import jobs
from watchbill.core.scaling.capacity.traffic import OUTAGE_RETRIES, OUTAGE_RETRY_S


def register(app: Any) -> None:
    """Teach a Celery application the synthetic jobs. The pool calls this before it starts."""
    options = {"ignore_result": True, "shared": False, "lazy": False}
    app.task(jobs.work, name=jobs.name_of(jobs.work), **options)
    app.task(jobs.bulk, name=jobs.name_of(jobs.bulk), **options)
    app.task(
        jobs.call,
        name=jobs.name_of(jobs.call),
        autoretry_for=(jobs.RehearsedOutageError,),
        max_retries=OUTAGE_RETRIES,
        default_retry_delay=OUTAGE_RETRY_S,
        **options,
    )
