"""Timeouts that are in the wrong order, cannot work, or are missing."""

from collections import defaultdict
from collections.abc import Iterator

from watchbill.adapters.doctor.facts import Facts
from watchbill.adapters.protocol.finding import Finding, listing
from watchbill.core.figures import seconds

_CANNOT_STOP = ("solo", "thread")


def past_visibility(facts: Facts) -> Iterator[Finding]:
    if not (visibility := facts.framework.visibility_timeout):
        return
    spans = {f"the timeout of supervisor {name}": (s.timeout or 0, False) for name, s in facts.supervisors.items()}
    spans["a countdown that waits now"] = facts.framework.longest_countdown, True
    for one in facts.placed:
        job, stock = one.job, one.supervisor is None
        own = one.limit if job.time_limit or job.soft_time_limit or "timeout" in one.policy.own else 0
        # Acked early, a running job is not sent again, but those prefetched behind it are.
        spans[job.name] = max(own or 0, facts.runtime(job.name)), stock and job.acks_late
        spans[f"the retry delay of {job.name}"] = job.longest_delay, stock
    if over := {what: span for what, span in spans.items() if span[0] > visibility}:
        longest = max(length for length, _ in over.values())
        yield Finding(
            code="timeout_order",
            severity="error" if any(doubles for _, doubles in over.values()) else "warning",
            message=f"Celery's visibility_timeout is {seconds(visibility)}, and {listing(over)} can last longer "
            f"({seconds(longest)}). On a stock worker such a job is delivered again, and runs twice.",
            fix=f"Set visibility_timeout in broker_transport_options above {longest:.0f}, for every worker on this "
            "database, or leave these queues to `watchbill run` alone.",
        )


def past_consumer_timeout(facts: Facts) -> Iterator[Finding]:
    limit, spans = facts.framework.consumer_timeout, {}
    for job, most in ((one.job, one.limit) for one in facts.placed if one.supervisor is None):
        spans[job.name] = max(most or 0, facts.runtime(job.name)) if job.acks_late else 0
        spans[f"the retry delay of {job.name}"] = job.longest_delay
    if limit and (over := [what for what, span in spans.items() if span > limit]):
        yield Finding(
            code="timeout_order",
            severity="warning",
            message=f"RabbitMQ's consumer_timeout is {seconds(limit)} by default, and {listing(over)} can last longer. "
            "It then closes a stock worker's channel, and delivers that worker's jobs again.",
            fix=f"Set consumer_timeout above {seconds(max(spans.values()))}, or leave these queues to `watchbill run`.",
        )


def past_grace(facts: Facts) -> Iterator[Finding]:
    for name, settings in facts.supervisors.items():
        spans = {"its timeout": settings.timeout or 0}
        for one in facts.placed:
            if one.supervisor == name and one.limit != settings.timeout:
                spans[one.job.name] = one.limit or 0
            elif one.supervisor == name:
                spans[one.job.name] = facts.runtime(one.job.name)
        grace = settings.shutdown_grace
        if grace is not None and (over := [what for what, length in spans.items() if length > grace]):
            yield Finding(
                code="timeout_order",
                severity="warning",
                message=f"Supervisor {name} has a shutdown_grace of {seconds(grace)}, and {listing(over)} can last "
                f"longer ({seconds(max(spans.values()))}). A deploy cuts such a job off.",
                fix=f"Raise shutdown_grace, and the platform's own grace period, above {max(spans.values()):.0f}; "
                "or lower the timeout.",
            )


def soft_after_hard(facts: Facts) -> Iterator[Finding]:
    jobs = facts.framework.jobs
    if late := [job.name for job in jobs if 0 < (job.time_limit or 0) <= (job.soft_time_limit or 0)]:
        yield Finding(
            code="timeout_order",
            severity="warning",
            message=f"The soft_time_limit of {listing(late)} is not below its time_limit, so it is killed unwarned.",
            fix="Set soft_time_limit a few seconds below time_limit.",
        )


def inert(facts: Facts) -> Iterator[Finding]:
    for name, settings in facts.supervisors.items():
        limited = [one.job.name for one in facts.placed if one.supervisor == name and one.limit]
        if settings.pool == "threads" and (settings.timeout or limited):
            yield Finding(
                code="inert_timeout",
                severity="error",
                message=f'Supervisor {name} has pool = "threads", where no job can be stopped, so '
                f"{'its timeout' if settings.timeout else 'the timeout of ' + listing(limited)} does nothing.",
                fix='Use pool = "prefork" or "gevent", or remove the timeout.',
            )
    framework = facts.framework
    pools = [f"worker {worker.name}" for worker in framework.workers if worker.pool in _CANNOT_STOP]
    pools += ["the app's worker_pool"] if framework.stock_pool in _CANNOT_STOP else []
    if pools and (limited := [one.job.name for one in facts.placed if one.supervisor is None and one.limit]):
        yield Finding(
            code="inert_timeout",
            severity="error",
            message=f"The time limit of {listing(limited)} does nothing on {listing(pools)}: "
            "Celery's solo and threads pools ignore time limits.",
            fix="Run these jobs in the prefork pool.",
        )


def missing(facts: Facts) -> Iterator[Finding]:
    unlimited: dict[str | None, list[str]] = defaultdict(list)
    for one in facts.placed:
        endless = one.limit == -1 or not (one.limit or facts.framework.default_timeout)
        if endless and not (one.settings and one.settings.pool == "threads"):
            unlimited[one.supervisor].append(one.job.name)
    places: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name, names in unlimited.items():
        places[tuple(names)].append(f"timeout in [supervisors.{name}]" if name else "task_time_limit")
    for jobs, settings in places.items():
        yield Finding(
            code="no_timeout",
            severity="info",
            message=f"There is no timeout on {listing(jobs)}. A job that hangs keeps its process for ever.",
            fix=f"Set {listing(settings)}, or a timeout on each job.",
        )


CHECKS = (past_visibility, past_consumer_timeout, past_grace, soft_after_hard, inert, missing)
