"""Retries that come all at once, multiply, or are missing; and policies that cannot work."""

import re
from collections import Counter
from collections.abc import Iterator

from watchbill.adapters.doctor.facts import Facts, Placed
from watchbill.adapters.protocol.finding import Finding, listing
from watchbill.core.config.jobs import Backoff
from watchbill.core.figures import count
from watchbill.core.policies.policy import Policies, layers

_RETRY_LIBRARY = re.compile(r"/(tenacity|backoff|stamina|retry|retrying)(?:/\w+)?\.py$")
_TRANSIENT = re.compile(
    r"Connect|Timeout|TimedOut|Temporar|Unavailable|TooManyRequests|RateLimit|Throttl|Deadlock|OperationalError"
    r"|BrokenPipe|BadGateway|Disconnected|gaierror"
)


def _retries(one: Placed) -> bool:
    return bool(one.job.retries or (one.policy.tries or 1) > 1)


def no_jitter(facts: Facts) -> Iterator[Finding]:
    def in_step(one: Placed) -> bool:
        if one.job.retries and "backoff" not in one.policy.own:
            return not one.job.jitter
        return _retries(one) and not isinstance(one.policy.backoff, Backoff | None)

    if jobs := [one.job.name for one in facts.placed if in_step(one)]:
        yield Finding(
            code="no_jitter",
            severity="info",
            message=f"The retries of {listing(jobs)} wait a fixed time, so jobs that fail together return together.",
            fix='Use backoff = { base = 1, max = "10m" }, or Celery\'s retry_backoff=True with retry_jitter on.',
        )


def stacked(facts: Facts) -> Iterator[Finding]:
    inner = {one.job.name: layer for one in facts.placed if _retries(one) and (layer := _inner_retries(one.job.func))}
    if inner:
        yield Finding(
            code="stacked_retries",
            severity="warning",
            message=f"{listing(inner)} is retried as a job, and again inside it by {listing(inner.values())}. "
            "The counts multiply, and a failing downstream gets every call.",
            fix="Retry in one place: keep the job's tries, which hold no process while they wait.",
        )


def _inner_retries(func: object) -> str | None:
    """A retrying decorator on the job or on a function that it names, or a requests session with retries."""
    for layer in layers(func):
        code, scope = getattr(layer, "__code__", None), getattr(layer, "__globals__", {})
        if code and (library := _RETRY_LIBRARY.search(code.co_filename)) and "-packages" in code.co_filename:
            return library[1]
        for named in (scope[name] for name in (code.co_names if code else ()) if name in scope):
            # By type, since to touch a lazy object, such as Flask's request, can raise.
            if type(named).__name__ == "function" and hasattr(named, "__wrapped__"):
                if library := _RETRY_LIBRARY.search(named.__code__.co_filename):
                    return library[1]
            elif type(named).__module__ == "requests.sessions" and hasattr(named, "adapters"):
                counts = (getattr(getattr(one, "max_retries", None), "total", 0) for one in named.adapters.values())
                if any(counts):
                    return "urllib3"
    return None


def single_try(facts: Facts) -> Iterator[Finding]:
    retried = {one.job.name for one in facts.placed if _retries(one)}
    once = [job for job in facts.failed if job.reason == "error" and job.attempts == 1 and job.job not in retried]
    passing = [job for job in once if _TRANSIENT.search(job.exception)]
    for name, failures in Counter(job.job for job in passing).most_common(10):
        errors = listing(job.exception for job in passing if job.job == name)
        yield Finding(
            code="single_try",
            severity="warning",
            message=f"{name} has one try, and failed {count(failures, 'time')} on {errors}, which tends to pass.",
            fix=f'If it is safe to repeat, set tries = 3 in [jobs."{name}"]. It then runs again after a crash too.',
        )


def crashed(facts: Facts) -> Iterator[Finding]:
    if jobs := [job.job for job in facts.failed if job.reason == "crashed"]:
        yield Finding(
            code="crashed_jobs",
            severity="warning",
            message=f"The failed list has {count(len(jobs), 'crashed job')} of {listing(jobs)}. A crashed job runs "
            "again only where the framework's own worker would run it again, or with tries or max_crashes.",
            fix="Decide with `watchbill failed retry` or `forget`. Give a job that is safe to repeat max_crashes = 3 "
            "in its [jobs] table: autoretry_for does not cover a crash, and acks_late needs reject_on_worker_lost.",
        )


def broken_policies(every: list[Facts]) -> Iterator[Finding]:
    """Over all connections, since a [jobs] table may be for any of them."""
    jobs = {job.name: job.func for facts in every for job in facts.framework.jobs if job.func}
    complete = all(facts.framework.complete for facts in every)
    for fatal, message in Policies(every[0].config).problems(jobs):
        if fatal or complete:
            fix = "Correct the [jobs] table or the decorator."
            yield Finding(code="job_policy", severity="error" if fatal else "warning", message=message, fix=fix)


CHECKS = (no_jitter, stacked, single_try, crashed)
