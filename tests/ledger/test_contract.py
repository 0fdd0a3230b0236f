"""What the ledger promises, on every framework."""

import os

import pytest
from redis import ResponseError
from support.ledgers import ANY_CRASH, HOST_LOST_ONLY, NEVER
from support.looking import only_celery, only_rq

from watchbill.core.errors import WatchbillError
from watchbill.core.job import CrashRule
from watchbill.core.ledger import Lease, Offer
from watchbill.core.ledger.lease import NextClaimPlan


def test_claims_come_in_order_and_are_counted_until_they_end(bench):
    sent = bench.send(3)
    first, second = bench.claim(jobs=2)
    assert [first.info.id, second.info.id, *bench.listed()] == sent
    assert (first.info.name, bench.summary().running) == ("jobs.quick", 2)
    assert bench.lease.renew([]).owned == {first.token, second.token}
    assert [bench.lease.finish(first.token) for _ in range(2)] == ["ok", "missing"]
    assert bench.summary().running == 1


def test_ending_a_claim_can_take_the_next(bench):
    _, second = bench.send(2)
    claim = bench.running()
    ownership, following = bench.lease.finish_and_claim(
        claim.token, NextClaimPlan("next", f'[["q", ["{claim.list}"]]]')
    )
    assert (ownership, following.info.id, bench.lease.renew([]).owned) == ("ok", second, {"next"})


@pytest.mark.parametrize("end", ["front", "back"])
def test_a_job_is_put_back_at_either_end(bench, end):
    first, second = bench.send(2)
    bench.lease.put_back(bench.running().token, end)
    assert bench.listed() == ([first, second] if end == "front" else [second, first])


def test_a_live_lease_is_not_adopted_and_a_lapsed_one_loses_every_right(bench):
    bench.send()
    claim, other = bench.running(), Lease(bench.ledger, 60)
    assert (other.renew([]).lapsed, other.adopt(bench.lease.id)) == ({}, [])
    bench.lapse(bench.lease)
    assert (list(other.renew([]).lapsed), other.adopt(bench.lease.id)) == ([bench.lease.id], [claim.token])
    late = bench.lease
    answers = late.confirm(claim.token), late.finish(claim.token), late.put_back(claim.token), bench.start(claim)
    assert {*answers, bench.hold(claim, "backoff", due=1)} == {"taken"}
    assert (bench.fail(claim), late.renew([]).taken, other.renew([]).owned) == (False, {claim.token}, {claim.token})


def test_a_dead_hosts_lease_does_not_outlast_a_clock_that_stepped_back(bench):
    dead, leases = Lease(bench.ledger, 5), f"{bench.ledger.prefix}leases"
    dead.renew([])
    bench.redis.zincrby(leases, 3600, dead.id)
    now = bench.lease.renew([]).now
    assert bench.redis.zscore(leases, dead.id) == pytest.approx(now + 5, abs=0.001)


def test_who_runs_again_after_what(bench):
    verdicts = {}
    for rule in (NEVER, HOST_LOST_ONLY, ANY_CRASH):
        for cause in ("crash", "host_lost", "interrupt", "final"):
            bench.holds.clear("q")
            bench.send()
            verdicts[rule, cause] = bench.lease.recover(bench.running(rule).token, cause)
    assert {case for case, verdict in verdicts.items() if verdict != "failed"} == {
        *((HOST_LOST_ONLY, cause) for cause in ("host_lost", "interrupt")),
        *((ANY_CRASH, cause) for cause in ("crash", "host_lost", "interrupt")),
    }


def test_a_job_that_had_not_started_always_goes_back(bench):
    sent = bench.send(2)
    assert bench.lease.recover(bench.claim()[0].token, "crash") == "requeued"
    assert bench.listed() == sent


def test_crashes_are_counted_and_a_failed_job_can_be_retried_once(bench):
    [id] = bench.send()
    assert bench.lease.recover(bench.running(CrashRule(2)).token, "crash") == "requeued"
    claim = bench.running(CrashRule(2))
    assert bench.lease.recover(claim.token, "crash") == "failed"
    assert bench.fail(claim)
    assert (bench.failed_ids(), bench.summary().running) == ([id], 0)
    assert [bench.failed.retry(id) for _ in range(2)] == [True, False]
    assert (bench.listed(), bench.failed_ids()) == ([id], [])


def test_a_timed_hold_is_claimed_at_its_time_and_ahead_of_the_list(bench):
    _, due, waiting = bench.send(3)
    claims = bench.claim(jobs=2)
    for claim, delay in zip(claims, (3600, -1), strict=True):
        bench.hold(claim, "countdown", due=claim.at + delay)
    claims, again_in = bench.lease.claim([Offer("q", 5)], 5)
    assert [(claim.info.id, claim.held_for) for claim in claims] == [(due, "countdown"), (waiting, None)]
    assert (3000 < again_in <= 3600, bench.summary().held_by) == (True, {"countdown": 1})


def test_a_gate_lets_the_oldest_through(bench):
    first, _ = bench.send(2)
    for since, claim in enumerate(bench.claim(jobs=2), 1):
        bench.hold(claim, "overlap", gate="lock", since=since)
    assert (bench.claim(), bench.holds.wake("lock", 1, 1)) == ([], 1)
    assert [(claim.info.id, claim.gate) for claim in bench.claim(jobs=2)] == [(first, "lock")]


@pytest.mark.parametrize("reason", ["rate_limit", "fast_lane"])
def test_a_line_keeps_its_order_and_goes_back_to_the_list_when_no_pool_serves_it(bench, reason):
    sent = bench.send(6)
    for claim in bench.claim(jobs=5):
        bench.hold(claim, reason, since=5, last=True)
    bench.lease.renew(["q"])
    assert (bench.holds.unserved(), bench.holds.promote("q")[0], len(bench.holds.page("q"))) == ([], 0, 5)
    bench.redis.delete(f"{bench.ledger.prefix}served")
    assert (bench.holds.unserved(), bench.holds.promote("q")[0]) == (["q"], 5)
    assert (bench.listed(), bench.summary().held_by, bench.holds.rate_limit_lines()) == (sent, {}, [])


def test_release_gives_every_kind_of_hold_back(bench):
    sent = bench.send(4)
    kinds = [("backoff", {"due": 1}), ("overlap", {"gate": "g"}), ("rate_limit", {}), ("fast_lane", {})]
    for claim, (reason, terms) in zip(bench.claim(jobs=4), kinds, strict=True):
        bench.hold(claim, reason, **terms)
    assert (bench.holds.hand_back(), bench.listed(), bench.summary().held_by) == (4, sent, {})


@pytest.mark.parametrize("served", [False, True])
def test_a_hold_whose_record_is_gone_is_reported_once_and_stops_counting(bench, caplog, served):
    sent = bench.send(5)
    kinds = [("backoff", {"due": 1}), ("overlap", {"gate": "g"}), ("rate_limit", {}), ("fast_lane", {})]
    for claim, (reason, terms) in zip(bench.claim(jobs=4), kinds, strict=True):
        bench.hold(claim, reason, **terms)
        bench.redis.delete(f"{bench.ledger.prefix}hold:{claim.info.id}")
    bench.lease.renew(["q"] if served else [])
    for _ in range(2):
        bench.holds.wake("g", 1, 1)
        assert bench.holds.promote("q") == (0, None)
        bench.claim(jobs=5)
    summary = bench.summary()
    assert (summary.held_by, summary.oldest_s, summary.missing, summary.running) == ({}, None, 4, 1)
    assert sorted(record.args[0] for record in caplog.records) == sorted(sent[:4])


@only_rq
def test_a_job_whose_hash_is_gone_is_reported_and_a_cancelled_one_is_not(bench, caplog):
    expired, cancelled, good = bench.send(3)
    bench.redis.delete(f"rq:job:{expired}")
    bench.redis.hset(f"rq:job:{cancelled}", "status", "canceled")
    assert [claim.info.id for claim in bench.claim(jobs=3)] == [good]
    assert ([record.args[0] for record in caplog.records], bench.summary().missing) == ([expired], 1)


def test_a_key_of_another_type_is_named_and_costs_no_job(bench):
    [id], [other] = bench.send(), bench.send(queue="other")
    claim = bench.running()
    bench.redis.set(bench.key, "x")
    claims, _ = bench.lease.claim([Offer("q", 1), Offer("other", 1)], 2)
    assert [each.info.id for each in claims] == [other]
    assert (bench.key in bench.summary().error, bench.summary("other").error) == (True, None)
    bench.lease.put_back(claim.token)
    assert bench.holds.promote("q")[0] == 0
    with pytest.raises(WatchbillError, match="is not a list"):
        bench.holds.hand_back()
    bench.redis.delete(bench.key)
    assert (bench.holds.hand_back(), bench.listed()) == (1, [id])


def test_no_call_handles_more_than_a_few_large_jobs(bench):
    sent = bench.send_calls([(os.urandom(400_000).hex(),) for _ in range(8)])
    assert len(bench.listed()) <= 3
    while claims := bench.claim(jobs=8):
        assert len(claims) <= 3
        for claim in claims:
            bench.hold(claim, "backoff", due=claim.at + 3600)
    bench.redis.zadd(f"{bench.ledger.prefix}due:q", {id: place for place, id in enumerate(sent)})
    moved, again_in = bench.holds.promote("q")
    assert (moved <= 3, again_in, bench.holds.hand_back(), bench.holds.clear("q")) == (True, 0, 8 - moved, 8)


@only_celery
def test_empty_queues_are_summarised_together(bench):
    bench.send(2)
    before = bench.commands()
    summaries = bench.ledger.summaries([*(f"q{n}" for n in range(999)), "q"])
    assert (summaries["q"].listed, sum(each.listed for each in summaries.values())) == (2, 2)
    assert bench.commands() - before < 250


@pytest.mark.parametrize("found_by", ["its owner", "another host"])
def test_a_claim_whose_record_is_gone_is_reported_once_and_stops_counting(bench, caplog, found_by):
    bench.send(2)
    gone, kept, lease = bench.running(), bench.running(), bench.lease
    bench.redis.delete(f"{bench.ledger.prefix}claim:{gone.token}")
    if found_by == "another host":
        bench.lapse(lease)
        lease = Lease(bench.ledger, 60)
        assert lease.adopt(bench.lease.id) == [kept.token]
    assert [lease.renew([]).owned for _ in range(2)] == [{kept.token}] * 2
    assert (lease.inspect(gone.token), lease.finish(gone.token)) == (None, "missing")
    assert (bench.summary().running, bench.summary().missing, len(caplog.records)) == (1, 1, 1)


def test_what_an_earlier_release_leaves_of_a_claim_that_was_gone_is_cleared(bench):
    bench.send()
    key = f"{bench.ledger.prefix}claim:{(token := bench.running().token)}"
    bench.redis.delete(key)
    bench.redis.hset(key, "lease", bench.lease.id)
    assert (bench.lease.inspect(token), bench.lease.renew([]).owned, bench.redis.exists(key)) == (None, set(), 0)


@only_rq
def test_a_job_whose_hash_goes_while_it_is_held_is_reported_when_it_is_given_back(bench, caplog):
    [id] = bench.send()
    bench.hold(bench.claim()[0], "backoff", due=1)
    bench.redis.delete(f"rq:job:{id}")
    bench.holds.promote("q")
    assert ([record.args[0] for record in caplog.records], bench.summary().missing) == ([id], 1)


def test_a_failed_job_stays_listed_while_its_queues_key_has_another_type(bench):
    [id] = bench.send()
    bench.fail(bench.running())
    bench.redis.set(bench.key, "x")
    with pytest.raises(ResponseError, match="WRONGTYPE"):
        bench.failed.retry(id)
    bench.redis.delete(bench.key)
    assert (bench.failed.retry(id), bench.listed()) == (True, [id])


@only_celery
def test_large_held_jobs_are_read_a_few_at_a_time_or_only_at_their_ends(bench):
    sent = bench.send(6, size=400_000)
    while claims := bench.claim(jobs=6):
        for claim in claims:
            bench.hold(claim, "countdown", due=claim.at + 3600)

    def bytes_sent():
        return bench.redis.info("stats")["total_net_output_bytes"]

    before, whole = bytes_sent(), bench.holds.items(["absent", *sent])
    assert (next(whole).id, bytes_sent() - before < 1_200_000, len(list(whole))) == (sent[0], True, 5)
    before, ends = bytes_sent(), list(bench.holds.items(sent, longest=16_000))
    assert bytes_sent() - before < 110_000
    assert [(bench.ledger.messages.describe(each.item, {}).id, each.cut) for each in ends] == [
        (id, True) for id in sent
    ]
