"""What the one line adds to the user's own workers, besides policies."""

import json

import pytest
from support.guarding import Fleet
from support.waiting import until

from watchbill.adapters.celery.messages import DISPATCHED_AT, ENQUEUED_AT
from watchbill.core.metrics import Metrics
from watchbill.core.redis_server import free_port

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
