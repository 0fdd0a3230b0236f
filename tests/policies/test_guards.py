from dataclasses import replace

import pytest
from redis import RedisError
from support.guarding import PREFIX, call, guards_on, keys_without_expiry, silence

from watchbill.core.policies.guards import MAX_RESULT
from watchbill.core.policies.memory import MemoryGuards
from watchbill.core.policies.policy import Policy
from watchbill.core.policies.verdicts import Duplicate, Refused, Run, Wait

KEYED = Policy(idempotency_key="charge:{account}")
LIMITED = Policy(uses=("db",))


@pytest.fixture
def guards(server):
    yield guards_on(server, downstreams={"db": {"concurrency": 2}, "api": {"rate": "3/h"}})
    assert keys_without_expiry(server) == []


@pytest.fixture(params=["redis", "memory"])
def either(request):
    return request.getfixturevalue("guards") if request.param == "redis" else MemoryGuards()


def started(guards, *args, **fields):
    attempt = call(*args, **fields)
    assert isinstance(guards.admit(attempt), Run)
    return attempt


def test_a_key_goes_from_absent_through_running_to_done(either):
    first = started(either, KEYED)
    assert either.admit(call(KEYED)).reason == "idempotency"
    assert either.admit(call(KEYED, 2)) == Run("charge:2")
    either.settle(first, "success", b"receipt")
    assert either.admit(call(KEYED)) == Duplicate(b"receipt", same_job=False)
    assert either.admit(call(KEYED, id=first.id)) == Duplicate(b"receipt", same_job=True)


def test_an_error_frees_the_key_and_a_timeout_leaves_it_in_doubt(either):
    assert either.settle(started(either, KEYED), "error") is None
    assert either.settle(started(either, KEYED), "cut_off") == "charge:1"
    failure = either.admit(call(KEYED)).failure
    assert (failure.reason, failure.key) == ("in_doubt", "charge:1")
    either.decide("charge:1", happened=False)
    either.settle(started(either, KEYED), "cut_off")
    either.decide("charge:1", happened=True)
    assert isinstance(either.admit(call(KEYED)), Duplicate)


def test_rerun_frees_a_key_that_was_cut_off(either):
    policy = replace(KEYED, on_doubt="rerun")
    assert either.settle(started(either, policy), "cut_off") is None
    started(either, policy)


def test_other_arguments_can_be_made_an_error(either):
    policy = replace(KEYED, on_mismatch="fail")
    either.settle(started(either, policy, 1, 5), "success")
    assert either.admit(call(policy, 1, 6)).failure.exception == "KeyMismatch"
    assert isinstance(either.admit(call(policy, 1)), Duplicate)


def test_a_key_that_cannot_be_built_refuses_the_job(either):
    assert "watchbill.install" in either.admit(call(Policy(idempotency_key="{dispatched_at:%Y}"))).failure.error


def test_a_done_key_lasts_for_its_ttl_and_keeps_no_huge_result(guards, server):
    guards.settle(started(guards, replace(KEYED, idempotency_ttl=500)), "success", b"x" * (MAX_RESULT + 1))
    assert 400 < server.client.ttl(f"{PREFIX}key:charge:1") <= 500
    assert guards.admit(call(KEYED)).result is None


def test_every_step_may_be_repeated_after_a_lost_reply(guards):
    attempt = started(guards, replace(KEYED, uses=("db", "api")))
    assert guards.admit(attempt) == Run("charge:1")
    assert [(use.running, use.started) for use in guards.downstreams()] == [(1, None), (1, 1)]
    assert [guards.settle(attempt, "cut_off"), guards.settle_lost(attempt.token)] == ["charge:1"] * 2
    assert isinstance(guards.admit(attempt), Refused)


def test_admission_takes_everything_or_nothing(guards):
    holders = [started(guards, LIMITED) for _ in range(2)]
    everything = replace(KEYED, without_overlapping="{account}", uses=("api", "db"))
    assert guards.admit(call(everything)).gate == "downstream:db"
    assert guards.downstreams()[1].started == 0
    guards.settle(holders[0], "error")
    started(guards, everything)


def test_a_rate_counts_starts_and_says_when_it_opens(guards):
    for _ in range(3):
        guards.settle(started(guards, Policy(uses=("api",))), "success")
    assert guards.admit(call(Policy(uses=("api",)))).reason == "downstream"
    opening = guards.look("downstream:api", 1)
    assert opening.room == 0
    assert 3400 < opening.opens_in < 3601


def test_a_newcomer_does_not_jump_the_line_but_one_who_has_waited_keeps_its_place(guards):
    started(guards, LIMITED)
    early = call(LIMITED, since=100.0, waiting_at=lambda gate: 1)
    assert guards.admit(early) == Wait("downstream", "downstream:db", since=100)
    assert guards.admit(replace(early, token="again", since=None)) == Run()


def test_a_silent_owner_loses_its_permits_and_its_key_is_in_doubt(guards, server):
    attempt = started(guards, replace(KEYED, without_overlapping="lock"))
    silence(server, "host")
    started(guards, Policy(without_overlapping="lock"), owner="other")
    assert guards.admit(call(KEYED)).failure.reason == "in_doubt"
    assert guards.settle_lost(attempt.token) == "charge:1"


def test_an_outage_alone_takes_nothing_from_anyone(guards, server):
    policy = replace(KEYED, on_doubt="rerun")
    started(guards, policy)
    silence(server, "host", redis_was_up=False)
    guards.keep_alive("other", 10)
    assert isinstance(guards.admit(call(policy, owner="other")), Wait)


@pytest.mark.parametrize("meanwhile", ["nothing", "retried", "retry fails"])
def test_a_late_success_ends_as_done(guards, meanwhile):
    slow = started(guards, KEYED)
    guards.settle_lost(slow.token)
    if meanwhile != "nothing":
        guards.decide("charge:1", happened=False)
    second = started(guards, KEYED) if meanwhile == "retry fails" else None
    guards.settle(slow, "success", b"late")
    if second:
        guards.settle(second, "error")
    assert guards.admit(call(KEYED)) == Duplicate(b"late", same_job=False)


def test_a_decision_never_frees_a_key_that_is_running_or_done(guards):
    attempt = started(guards, KEYED)
    for happened in (True, False):
        guards.decide("charge:1", happened)
    assert isinstance(guards.admit(call(KEYED)), Wait)
    guards.settle(attempt, "success", b"r")
    for happened in (True, False):
        guards.decide("charge:1", happened)
    assert guards.admit(call(KEYED)).result == b"r"


@pytest.mark.parametrize(("forgotten", "verdict"), [("duplicate", Run), ("original", Duplicate)])
def test_only_forgetting_the_original_is_final(guards, forgotten, verdict):
    guards.settle_lost(started(guards, KEYED, id="original").token)
    guards.decide("charge:1", True, forgotten)
    assert isinstance(guards.admit(call(KEYED)), Duplicate)
    guards.decide("charge:1", False, "the other")
    assert isinstance(guards.admit(call(KEYED)), verdict)


def test_a_step_is_abandoned_with_its_job(guards):
    started(guards, KEYED, parent="job-token")
    assert guards.settle_lost("job-token") == "charge:1"


def test_a_full_redis_still_records_a_success(guards, server):
    attempt = started(guards, KEYED)
    server.client.config_set("maxmemory", 1)
    guards.settle(attempt, "success")
    assert isinstance(guards.admit(call(KEYED)), Duplicate)


def test_without_redis_only_a_job_that_needs_no_guard_runs(server):
    guards = guards_on(server, retry_budget={})
    server.stop()
    assert guards.admit(call()) == Run()
    with pytest.raises(RedisError):
        guards.admit(call(KEYED))
