"""A busy worker claims its own next job. Nothing that holds for a job from the pool may stop holding."""

import os
import random
from unittest.mock import Mock

import pytest
from redis import ConnectionError as RedisConnectionError
from support.ledgers import Bench
from support.looking import failed, only_celery, only_rq, summary
from support.waiting import until

from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.execution.services import Services
from watchbill.core.ledger import Lease, Offer, Terms
from watchbill.core.ledger.lease import NextClaimPlan, StartAhead
from watchbill.core.metrics import Metrics
from watchbill.core.supervisor.worker.next_claim import NextClaim
from watchbill.core.supervisor.worker.shared_state import SharedState
from watchbill.core.supervisor.worker.supervised_job import SupervisedJob


@pytest.mark.slow
def test_crashes_and_timeouts_among_relayed_jobs_hit_only_their_own(site):
    site.configure(
        '[jobs."jobs.in_c"]\ntimeout = 0.2', min_processes=2, max_processes=2, reuse_processes=True, timeout_grace=0.1
    )
    bad = []
    for batch in range(4):
        site.send_many("quick", [(f"j{batch}-{n}",) for n in range(100)])
        bad.append(site.send("in_c", "bad", 600) if batch % 2 else site.send("crash", "bad"))
    site.start()
    until(lambda: Metrics(site.project()).throughput_for_queue("q") == 404)
    assert len(site.tags("start", "j")) == len(set(site.tags("end", "j"))) == 400
    assert ({job.id for job in failed(site)}, summary(site).running) == (set(bad), 0)


@only_celery
def test_a_countdown_among_relayed_jobs_is_held_and_order_is_kept(site):
    site.configure(max_processes=1)
    for n in range(30):
        site.send("quick", f"j{n}", countdown=3600 if n % 3 == 1 else None)
    site.start()
    until(lambda: len(site.tags("end")) == 20)
    assert site.tags("start") == [f"j{n}" for n in range(30) if n % 3 != 1]
    assert summary(site).held_by == {"countdown": 10}


@only_rq
def test_a_dependent_that_is_added_while_its_parent_runs_is_queued(site):
    site.configure(max_processes=1, reuse_processes=True)
    site.start()
    parent = site.queue().enqueue("jobs.gated", "parent")
    until(lambda: site.tags("start"))
    site.queue().enqueue("jobs.quick", "child", depends_on=parent)
    site.raise_flag("go")
    until(lambda: site.tags("end") == ["parent", "child"])
    assert len(parent.results()) == 1


def test_repeating_a_finish_whose_reply_was_lost_claims_no_second_job(site):
    site.configure()
    _, second, _ = site.send_many("quick", [("a",), ("b",), ("c",)])
    lease = Lease(site.project().ledger("main"), 10)
    [first], _ = lease.claim([Offer("q", 1)], 1)
    onward = NextClaimPlan("next", f'[["q", ["{first.list}"]]]')
    claims = [lease.finish_and_claim(first.token, onward)[1] for _ in range(2)]
    assert [claim.info.id for claim in claims] == [second, second]
    assert (summary(site).listed, summary(site).running) == (1, 1)


def test_such_a_repeat_gives_the_same_job_if_that_was_started_ahead(site):
    bench = Bench(site)
    bench.send(3)
    first = bench.running()
    once, again = (bench.start_ahead(first)._replace(at=0, data={}) for _ in range(2))
    assert (again, bench.summary().listed) == (once, 1)


@pytest.mark.parametrize("arrived", [True, False])
def test_a_worker_that_may_claim_no_more_learns_of_a_claim_whose_reply_was_lost_and_makes_no_other(site, arrived):
    bench = Bench(site)
    _, second = bench.send(2)
    first, finish = bench.running(), bench.lease.finish_and_claim
    job = SupervisedJob(first, bench.lease, Services(site.project(), "main"), SharedState(), "w", os.getpid())
    job.plan_next = Mock(side_effect=[NextClaimPlan("next", f'[["q", ["{first.list}"]]]'), None])

    def lose_the_reply(*args):
        del bench.lease.finish_and_claim
        if arrived:
            finish(*args)
        raise RedisConnectionError

    bench.lease.finish_and_claim = lose_the_reply
    job.finish()
    assert (job.next and job.next.info.id, bench.summary().running) == ((second, 1) if arrived else (None, 0))


def test_the_classes_to_start_ahead_were_last_tiny_and_share_the_ended_jobs_rule(site):
    bench, limits = Bench(site), {}
    runner = Mock(max_jobs=None, max_memory_mb=None, can_start_ahead=True, rate_limit=limits.get)
    next_claim = NextClaim(bench.lease, SupervisorSettings(queues=["q"]), runner, Mock(valid=True))
    once, again = (StartAhead(limit, False, 1, "w", 60) for limit in (0, 3))

    def after(name, like):
        return next_claim.plan_next("q", name, like).names

    assert [after("a", once), after("b", once), after("c", again)] == [("a",), ("a", "b"), ("c",)]
    assert [after("a", None), after("b", once)] == [(), ("b",)]
    assert [after("b", again), after("a", once)] == [("c", "b"), ("a",)]
    limits["b"] = 1
    assert [after("b", again), after("c", again)] == [(), ("c",)]
    assert [after(f"class {number}", once) for number in range(40)][-1] == tuple(f"class {n}" for n in range(24, 40))


@pytest.mark.parametrize("pool", ["threads", "gevent"])
def test_jobs_that_share_a_process_share_no_list_of_tiny_classes(site, pool):
    runner = Mock(max_jobs=None, max_memory_mb=None, can_start_ahead=True, rate_limit=lambda name: None)
    next_claim = NextClaim(Bench(site).lease, SupervisorSettings(queues=["q"], pool=pool), runner, Mock(valid=False))
    assert (next_claim.plan_next("q", "a", StartAhead(0, False, 1, "w", 60)), next_claim._tiny) == (None, {})


def claimed_ahead(bench):
    return bench.start_ahead(bench.running())


def test_a_job_that_was_started_ahead_is_not_run_again_and_counts_once(site):
    bench = Bench(site)
    _, second = bench.send(2)
    claim = claimed_ahead(bench)
    assert (claim.started_as, [job.id for job in bench.ledger.running("q")]) == (second, [second])
    assert bench.lease.recover(claim.token, "crash") == "failed"
    assert (bench.start(claim), bench.summary().started) == ("ok", 2)


def test_one_that_comes_from_a_hold_with_no_name_has_its_own(site):
    bench = Bench(site)
    bench.send(2)
    first, [second] = bench.running(), bench.claim()
    bench.lease.hold(second.token, Terms(second.info.id, "unknown", "turn", value="customer"))
    claim = bench.start_ahead(first)
    assert (claim.started_as, claim.info.name) == (second.info.id, "jobs.quick")


def test_one_that_is_put_back_unrun_is_as_it_was(site):
    bench = Bench(site)
    bench.send(2)
    claim = claimed_ahead(bench)
    bench.lease.put_back(claim.token, "front", unrun=True)
    [again] = bench.claim()
    assert (again.item, again.started_as, bench.summary().started) == (claim.item, None, 1)


@pytest.mark.parametrize("kind", ["another class", "revoked", "countdown"])
def test_only_a_plain_job_of_a_tiny_class_is_started_ahead(site, kind):
    if kind == "countdown" and site.framework == "rq":
        pytest.skip("RQ queues a job only once it is due")
    bench = Bench(site)
    bench.send()
    id = site.send(
        "quickly" if kind == "another class" else "quick", "a", **{"countdown": 60} if kind == "countdown" else {}
    )
    bench.holds.revoke([id] * (kind == "revoked"), 60)
    claim = claimed_ahead(bench)
    assert (claim.info.id, claim.started_as, bench.lease.recover(claim.token, "crash")) == (id, None, "requeued")


@only_rq
def test_forked_jobs_pass_on_the_next_whatever_its_size(site):
    site.add_module("sized", "import jobs\ndef carry(tag, load): jobs.quick(tag)")
    site.configure(max_processes=1)
    site.send_many("sized.carry", [(f"j{n}", random.Random(n).randbytes(400_000 * (n % 4 == 3))) for n in range(16)])
    site.start()
    until(lambda: len(site.tags("end")) == 16 and not summary(site).running)
    assert (site.tags("start"), failed(site)) == ([f"j{n}" for n in range(16)], [])
