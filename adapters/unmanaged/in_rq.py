"""The scene inside an RQ job."""

import math
from datetime import UTC
from functools import partial
from typing import Any

from redis import Redis
from rq import get_current_job

from watchbill.adapters.rq.clients import endpoint_of
from watchbill.adapters.unmanaged.scene import Scene
from watchbill.core.policies.policy import Policy


def scene() -> Scene | None:
    job = get_current_job()
    if job is None:
        return None
    on_worker = job.worker_name not in (None, "sync")
    kind = type(job.connection)
    return Scene(
        job.id,
        job.func_name,
        job.func,
        job.instance,
        job.created_at.replace(tzinfo=job.created_at.tzinfo or UTC).timestamp(),
        on_worker,
        # With is_async=False and a real Redis, the keys are the fleet's.
        eager=not issubclass(kind, Redis) or kind.__module__.startswith("fakeredis"),
        endpoint=partial(endpoint_of, job.connection),
        serializer=job.serializer,
        retry=partial(_retry, job) if on_worker else None,
    )


def _retry(job: Any, policy: Policy, error: Exception) -> None:
    """Give the job the Retry that its producer did not. RQ does the counting from there."""
    if job.retries_left is None and policy.tries and policy.tries > 1:
        job.retries_left = policy.tries - 1
        job.retry_intervals = [math.ceil(policy.delay(retries)) for retries in range(min(job.retries_left, 100))]
