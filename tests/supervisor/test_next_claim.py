"""A busy worker claims its own next job. Nothing that holds for a job from the pool may stop holding."""

import pytest
from support.looking import failed, only_celery, only_rq, summary
from support.waiting import until

from watchbill.core.ledger import Lease, Offer
from watchbill.core.ledger.lease import NextClaimPlan
from watchbill.core.metrics import Metrics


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
