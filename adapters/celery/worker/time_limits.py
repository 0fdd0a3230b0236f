"""Which time limits apply to a task under a supervisor, and how they strike a greenlet."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from watchbill.core.policies.policy import Policy


class Limits(NamedTuple):
    soft: float | None  # when an exception is raised in the job
    hard: float | None  # when its process is killed
    named: float  # the limit to name in a failure


def time_limits(request: Any, policy: Policy, node: Any, grace: float) -> Limits:
    """The job's policy beats the call's and the task's own limits, those the supervisor's, and that the app's."""
    task, conf = request.task, request.app.conf
    hard, soft = request.time_limits
    hard, soft = hard or task.time_limit, soft or task.soft_time_limit
    # Celery copies the app's limits to each task and each message, so those values count as unset.
    own_hard, own_soft = hard and hard != conf.task_time_limit, soft and soft != conf.task_soft_time_limit
    if policy.timeout and ("timeout" in policy.own or not (own_hard or own_soft)):
        return Limits(policy.timeout, policy.timeout + grace, policy.timeout)
    if policy.timeout and not own_hard:
        return Limits(soft, max(soft, policy.timeout) + grace, soft)
    hard, soft = hard or node.time_limit, soft or node.soft_time_limit
    return Limits(soft, hard, hard or 0)


@contextlib.contextmanager
def gevent_soft_limit(seconds: float, error: Callable[[], BaseException]) -> Iterator[None]:
    import gevent

    with gevent.Timeout(seconds, error()):
        yield


@contextlib.contextmanager
def gevent_hard_limit(seconds: float, error: Callable[[], BaseException]) -> Iterator[None]:
    """Inside the task it is no Exception, so neither `except Exception` nor `autoretry_for` gets past it."""
    import gevent

    with gevent.Timeout(seconds, False):
        yield
        return
    raise error()
