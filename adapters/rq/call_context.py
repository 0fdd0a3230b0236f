"""The context inside an RQ job."""

import math
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC
from functools import partial
from typing import Any

from rq import Retry, get_current_job
from rq.timeouts import JobTimeoutException

from watchbill.adapters.protocol.call_context import CallContext
from watchbill.adapters.rq.queues.address import endpoint_of
from watchbill.core.execution.retry import decide_from_error
from watchbill.core.execution.soft_timeout import signal_alarm
from watchbill.core.policies.policy import Policy


def context() -> CallContext | None:
    job = get_current_job()
    if job is None:
        return None
    on_worker = job.worker_name not in (None, "sync")
    return CallContext(
        job.id,
        job.func_name,
        job.func,
        job.instance,
        job.created_at.replace(tzinfo=job.created_at.tzinfo or UTC).timestamp(),
        on_worker,
        # With is_async=False and a real Redis, the keys are the fleet's.
        eager=_is_fake(job.connection),
        endpoint=partial(endpoint_of, job.connection),
        serializer=job.serializer,
        retry=partial(_retry, job) if on_worker else None,
        timed=partial(_timed, job) if on_worker else None,
    )


def _is_fake(client: object) -> bool:
    """Only what is known to be. Any other client, such as a tracer's proxy, may be a real worker's."""
    return any(kind.__module__.startswith(("fakeredis", "unittest.mock", "mock.")) for kind in type(client).__mro__)


def _timed(job: Any, seconds: float) -> AbstractContextManager[object]:
    """A stock worker kills a job that outlasts its own timeout, so ours can only be shorter."""
    if 0 < (job.timeout or 0) <= seconds:
        return nullcontext()
    return signal_alarm(seconds, lambda: JobTimeoutException(f"The job took more than {seconds:g} seconds."))


def _retry(job: Any, policy: Policy, error: Exception) -> None:
    """Give the job the Retry that its producer did not. RQ does the counting from there."""
    if decide_from_error(policy, 1, error).again == "never":
        job.retries_left = job.retries_left and 0
    elif job.retries_left is None and policy.tries and policy.tries > 1:
        job.retries_left = policy.tries - 1
        job.retry_intervals = [math.ceil(policy.delay(retries)) for retries in range(min(job.retries_left, 100))]


def is_retry(result: object) -> bool:
    return isinstance(result, Retry)
