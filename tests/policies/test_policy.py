import inspect

import pytest
from support.guarding import config_of

import watchbill
from watchbill.core.config.jobs import Backoff
from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.policies.policy import Policies, Policy


@watchbill.idempotent("charge:{account}", ttl="1h")
@watchbill.policy(tries=4, timeout="30s", tags=["account:{account}", "{account.missing}"])
def charge(account, amount=1):
    pass


def test_the_most_specific_setting_wins():
    tables = {"*": {"tries": 2, "max_crashes": 1}, "billing.*": {"max_crashes": 5}, "billing.charge": {"timeout": 9}}
    defaults = SupervisorSettings(queues=["q"], tries=1, backoff=7, timeout=1)
    policy = Policies(config_of(jobs=tables), defaults).resolve("billing.charge", charge)
    assert (policy.tries, policy.max_crashes, policy.timeout, policy.backoff) == (4, 5, 9, 7)
    assert (policy.idempotency_key, policy.idempotency_ttl) == ("charge:{account}", 3600)
    assert "tries" in policy.own
    assert "backoff" not in policy.own


def test_methods_that_share_a_name_keep_their_own_policies():
    class Mail:
        @watchbill.policy(tries=2)
        def run(self):
            pass

    class Card:
        def run(self):
            pass

    policies = Policies(None)
    assert [policies.resolve("run", each.run).tries for each in (Mail(), Card())] == [2, None]


def test_backoff_grows_with_jitter_up_to_its_cap_and_a_list_repeats_its_end():
    policy = Policy(backoff=Backoff(base=2, max=60))
    third = {policy.delay(2) for _ in range(50)}
    assert len(third) > 1
    assert all(4 <= delay <= 8 for delay in third)
    assert 30 <= policy.delay(10**6) <= 60
    assert [Policy(backoff=(1, 5)).delay(n) for n in range(3)] == [1, 5, 5]
    assert Policy(backoff=0).delay(3) == 0


def test_a_tag_that_cannot_be_built_is_left_out():
    policy = Policies(None).resolve("charge", charge)
    assert policy.tags_for(charge, (7,), {}) == ("account:7",)
    assert policy.tags_for(charge, (), {}) == ()


def test_problems_are_found_before_any_job_runs():
    tables = {"charge": {"without_overlapping": "{acount}", "uses": ["payment"]}, "chrage": {"tries": 2}}
    problems = Policies(config_of(jobs=tables, downstreams={"payments": {"rate": "1/s"}})).problems({"charge": charge})
    assert [problem.fatal for problem in problems] == [True, True, False]
    for problem, word in zip(problems, ["acount", "nearest is payments", "nearest is charge"], strict=True):
        assert word in problem.message


def test_decorators_keep_the_signature():
    assert inspect.getfullargspec(charge).args == ["account", "amount"]


@pytest.mark.parametrize(
    ("decorate", "cause"),
    [
        (lambda: watchbill.idempotent("{nope}")(lambda order: None), "nope"),
        (lambda: watchbill.idempotent("{")(lambda order: None), "not a template"),
        (lambda: watchbill.idempotent("k", ttl="soon"), "duration"),
        (lambda: watchbill.idempotent(lambda order: None)(7), "take arguments"),
        (lambda: watchbill.idempotent("k")(lambda: (yield)), "generator"),
        (lambda: watchbill.policy(tries=0), "tries"),
        (lambda: watchbill.policy(dont_retry_on=[3]), "exception classes"),
    ],
)
def test_a_decorator_that_is_misused_says_how(decorate, cause):
    with pytest.raises(watchbill.ConfigError, match=cause):
        decorate()
