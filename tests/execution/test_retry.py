import pytest

from watchbill.core.execution.retry import FrameworkRules, crash_rule, decide
from watchbill.core.job import CrashRule
from watchbill.core.policies.policy import Policy
from watchbill.core.policies.verdicts import RefusedError

CELERY = FrameworkRules(retries_after=("crash",))
AUTORETRY = CELERY._replace(has_retry=True, max_retries=3, delay="default")
RQ = FrameworkRules(retries_after=("crash", "host_lost"), crash_spends_retry=True)
RQ_RETRY = RQ._replace(has_retry=True, delay="chosen")


def own(**settings):
    return Policy(**settings, own=frozenset(settings))


supervisors = Policy


@pytest.mark.parametrize(
    ("policy", "rules", "attempt", "end", "again"),
    [
        (Policy(), CELERY, 1, "error", "framework"),
        (supervisors(tries=3), CELERY, 2, "error", "yes"),
        (supervisors(tries=3), CELERY, 3, "error", "no"),
        (supervisors(tries=3), CELERY._replace(max_retries=0), 1, "error", "framework"),
        (supervisors(tries=3), CELERY._replace(max_retries=5), 5, "error", "yes"),
        (supervisors(tries=3), AUTORETRY, 1, "error", "framework"),
        (supervisors(tries=3), RQ_RETRY, 9, "error", "framework"),
        (own(tries=2), RQ_RETRY, 1, "error", "yes"),
        (own(tries=2), AUTORETRY, 2, "error", "no"),
        (own(tries=2), CELERY, 1, "timeout", "yes"),
        (own(tries=1), CELERY, 1, "timeout", "no"),
        (supervisors(tries=1), CELERY, 1, "timeout", "framework"),
        (own(tries=2, fail_on_timeout=True), CELERY, 1, "timeout", "never"),
        (own(tries=2, fail_on_timeout=True), CELERY, 1, "error", "yes"),
        (own(tries=9), RQ_RETRY, 1, "in_doubt", "never"),
        (own(tries=9), RQ_RETRY, 1, "stop", "no"),
        (Policy(), CELERY, 1, "crash", "framework"),
        (Policy(), CELERY, 1, "host_lost", "never"),
        (Policy(), RQ_RETRY, 1, "host_lost", "framework"),
        (own(tries=9), CELERY, 1, "crash", "never"),
        (own(max_crashes=2), RQ_RETRY, 1, "crash", "never"),
        (own(idempotency_key="k", on_doubt="rerun"), RQ_RETRY, 1, "crash", "never"),
    ],
)
def test_whether_a_job_runs_again(policy, rules, attempt, end, again):
    assert decide(policy, rules, attempt, end).again == again


@pytest.mark.parametrize(
    ("policy", "delay_is", "delay"),
    [
        (supervisors(backoff=(1, 5)), "none", 5),
        (supervisors(backoff=7), "default", 7),
        (supervisors(backoff=7), "chosen", None),
        (own(backoff=7), "chosen", 7),
        (Policy(), "default", None),
    ],
)
def test_whose_delay_applies(policy, delay_is, delay):
    assert decide(policy, FrameworkRules(delay=delay_is), 2, "error").delay == delay


@pytest.mark.parametrize("spelling", [LookupError, "LookupError", "builtins.LookupError"])
def test_dont_retry_on_covers_subclasses_and_a_refusal_is_final(spelling):
    policy = own(tries=2, dont_retry_on=(spelling,))
    errors = KeyError(), OSError(), RefusedError("no")
    assert [decide(policy, CELERY, 1, "error", error).again for error in errors] == ["never", "yes", "never"]


@pytest.mark.parametrize(
    ("policy", "rules", "rule"),
    [
        (Policy(), CELERY, CrashRule(0)),
        (Policy(), CELERY._replace(redelivers="host_lost"), CrashRule(3, host_lost_only=True)),
        (Policy(), CELERY._replace(redelivers="any_crash"), CrashRule(3)),
        (own(max_crashes=7), CELERY, CrashRule(7)),
        (own(idempotency_key="k", on_doubt="rerun"), RQ, CrashRule(3)),
        (supervisors(tries=2), RQ, CrashRule(3)),
        (supervisors(tries=2), RQ_RETRY, CrashRule(0)),
        (supervisors(tries=2), AUTORETRY, CrashRule(3)),
        (supervisors(tries=2), AUTORETRY._replace(max_retries=0), CrashRule(0)),
    ],
)
def test_how_often_the_ledger_reruns_a_job_that_was_cut_off(policy, rules, rule):
    assert crash_rule(policy, rules) == rule
