"""What the one line adds to the user's own workers, besides policies."""

import json

import pytest
from celery.app.defaults import NAMESPACES
from support.guarding import Fleet
from support.waiting import until

from watchbill.adapters.celery.messages import DISPATCHED_AT, ENQUEUED_AT
from watchbill.core.ledger import Holds, Terms
from watchbill.core.metrics import Metrics
from watchbill.core.redis.private_server import free_port

SEND = "import celery_site, guarded_jobs; guarded_jobs.daily.apply_async(('stamped', 1), queue='q')"


@pytest.fixture
def fleet(site):
    return Fleet(site, "own")


def test_jobs_are_counted_by_class_and_a_held_job_can_be_called_off(site, fleet):
    fleet.start('[jobs."jobs.*"]\nwithout_overlapping = "one at a time"')
    site.send("gated", "holder")
    until(lambda: site.events("start", "holder"))
    unwanted = site.send("quick", "unwanted")
    until(lambda: fleet.held("overlap"))
    site.send("quick", "wanted")
    until(lambda: fleet.held("overlap") == 2)
    if site.framework == "rq":
        site.queue().fetch_job(unwanted).cancel()
    else:
        with site.celery() as app:
            until(lambda: app.control.revoke(unwanted, reply=True, limit=1))
    site.raise_flag("go")
    metrics = Metrics(fleet.project)
    until(lambda: metrics.throughput_for_job("jobs.quick") and metrics.runtime_for_job("jobs.gated"))
    until(lambda: site.events("end", "wanted"))
    assert site.tags("start") == ["holder", "wanted"]


def test_jobs_run_while_the_store_is_away(site, fleet):
    fleet.start(f'[retry_budget]\n[store]\nurl = "redis://127.0.0.1:{free_port()}"', processes=1)
    ids = [site.send("quick", tag) for tag in "ab"]
    assert [until(lambda id=id: fleet.result(id)) for id in ids] == ["a", "b"]


@pytest.mark.parametrize("framework", ["celery"])
def test_a_producer_stamps_its_messages_and_a_deaf_job_is_killed(site, fleet):
    site.env["SITE_INSTALL"] = "1"
    assert site.run("python", "-c", SEND).returncode == 0
    headers = json.loads(site.redis.lindex("q", 0))["headers"]
    assert headers[ENQUEUED_AT] == headers[DISPATCHED_AT] > 0
    deaf = site.send("in_c", "deaf", 600)
    fleet.start('[jobs."jobs.in_c"]\ntimeout = 0.1')
    assert until(fleet.failed) == {deaf: "timeout"}
    assert site.tags("effect") == ["stamped"]


@pytest.mark.parametrize("framework", ["celery"])
def test_tables_apply_in_processes_that_are_not_forked(site, fleet):
    if "pool_start_method" not in NAMESPACES["worker"]:
        pytest.skip("this Celery can only fork")
    site.celery_conf.update(worker_pool_start_method="spawn", worker_proc_alive_timeout=60, imports=["celery_site"])
    fleet.start('[jobs."jobs.quick"]\nidempotency_key = "always the same"', processes=1)
    ids = [site.send("quick", tag) for tag in "ab"]
    assert [until(lambda id=id: fleet.result(id)) for id in ids] == ["a", "a"]


@pytest.mark.parametrize("framework", ["rq"])
def test_a_work_horse_that_leaves_quietly_does_not_keep_its_key(site, fleet):
    fleet.start(processes=1)
    id = fleet.send("vanishes", "gone", 1)
    assert until(fleet.failed) == {id: "in_doubt"}


@pytest.mark.parametrize("framework", ["rq"])
@pytest.mark.slow
def test_a_burst_does_not_leave_held_jobs_that_could_run(site, fleet):
    site.configure("[downstreams.db]")
    id, ledger = site.send("quick", "held"), fleet.project.ledger("main")
    key = site.queue().key
    Holds(ledger).add("q", key, site.redis.lpop(key), Terms(id, "jobs.quick", "overlap", gate="overlap:free"))
    site.redis.set(f"{ledger.prefix}gate_opener", "a burst that has just ended")
    site.stock_worker("-w", "watchbill.adapters.rq.Worker", "--burst").wait()
    assert site.tags("end") == ["held"]
