import time

import pytest
from support.looking import only_rq
from support.trouble import LEASE, REPEATABLE, full, paused, stopped
from support.waiting import until


def drop_connections(redis):
    for kind in ("normal", "pubsub"):
        redis.client_kill_filter(_type=kind, skipme=True)


@pytest.mark.slow
def test_dropped_connections_lose_and_double_nothing(fleet, site):
    fleet.configure(REPEATABLE, processes=3)
    fleet.start()
    fleet.running("gated", "report")
    tags = [f"job{n:03}" for n in range(150)]
    site.send_many("quick", [(tag,) for tag in tags])
    until(lambda: drop_connections(site.redis) or len(site.tags("end")) >= len(tags), step=0.05)
    fleet.finishes_once("report")
    assert sorted(site.tags("start", "job")) == tags


@pytest.mark.parametrize("outage", [stopped, paused])
def test_an_outage_longer_than_the_lease_doubles_nothing_on_two_hosts(fleet, site, server, outage):
    fleet.configure(REPEATABLE, processes=1)
    runs = [fleet.start(host) for host in "ab"]
    fleet.running("gated", "first")
    fleet.running("gated", "second")
    with outage(server):
        time.sleep(LEASE * 1.5)
        for run in runs:
            fleet.says(run, "Lost Redis at")
    for run in runs:
        fleet.says(run, "Reconnected to Redis at")
    fleet.outlast_a_lease(1.5)
    fleet.finishes_once("first")
    fleet.finishes_once("second")
    fleet.serves()


@pytest.mark.parametrize("outage", [stopped, full])
@pytest.mark.slow
def test_a_job_that_ends_during_an_outage_keeps_its_result_and_what_follows_it(fleet, site, server, outage):
    site.celery_conf["result_backend"] = site.url
    fleet.configure(REPEATABLE)
    run = fleet.start()
    if site.framework == "rq":
        id, _ = fleet.running("gated", "first")
        site.queue().enqueue("jobs.quick", "second", depends_on=id)
    else:
        second = site.celery().signature("jobs.quick", ["second"], immutable=True, queue="q")
        id, _ = fleet.running("gated", "first", chain=[second])
    with outage(server):
        site.raise_flag("go")
        # A full Redis takes the end of a job.
        until(lambda: site.tags("end", "second") or "A job is waiting for Redis" in site.log(run))
    fleet.finishes_once("first")
    fleet.finishes_once("second")
    if site.framework == "rq":
        assert site.queue().fetch_job(id).return_value() == "first"
    else:
        assert b'"SUCCESS"' in site.redis.get(f"celery-task-meta-{id}")


@pytest.mark.slow
def test_waiting_for_redis_does_not_count_towards_a_jobs_timeout(fleet, site, server):
    site.celery_conf["result_backend"] = site.url
    fleet.configure("timeout_grace = 0")
    run = fleet.start()
    limit = {"timeout": 4} if site.framework == "rq" else {"soft_time_limit": 4, "time_limit": 4}
    fleet.running("sleep", "report", LEASE, **limit)
    with stopped(server):
        fleet.says(run, "A job is waiting for Redis")
        time.sleep(4.5 - LEASE)
    fleet.finishes_once("report")


@pytest.mark.parametrize("outage", [stopped, full])
def test_a_job_that_fails_during_an_outage_is_retried_once(fleet, site, server, outage):
    site.add_module("shaky", SHAKY)
    fleet.configure('[jobs."shaky.call"]\ntries = 2\nbackoff = 0\n[failed]\nmax_mb = 1')
    fleet.start()
    fleet.running("shaky.call", "call")
    with outage(server):
        site.raise_flag("go")
        until(lambda: site.tags("end"))
        time.sleep(1.5)  # longer than Celery's own retries of a publish
    [job] = until(fleet.failed)
    fleet.settle()
    assert (job.exception, job.attempts, site.tags("start")) == ("TimeoutError", 2, ["call", "call"])


@pytest.mark.slow
def test_a_fleet_starts_on_a_full_redis_and_keeps_its_jobs(fleet, site, server):
    fleet.configure(REPEATABLE)
    site.send("gated", "report")
    with full(server):
        run = fleet.start("a")
        until(lambda: site.tags("start"))
        fleet.start("b")
        fleet.outlast_a_lease()
        fleet.says(run, "maxmemory")
    fleet.finishes_once("report")


SHAKY = """
import sys, jobs

def call(tag):
    jobs.gated(tag)
    raise TimeoutError

if site := sys.modules.get("celery_site"):
    site.app.task(call)
"""


DROPPED_ONCE = """
import redis, rq

class Worker(rq.Worker):
    dropped = False

    def get_redis_server_version(self):
        if not Worker.dropped:
            Worker.dropped = True
            raise redis.ConnectionError("Connection closed by server.")
        return super().get_redis_server_version()
"""


@only_rq
def test_a_connection_that_drops_while_a_pool_starts_does_not_end_the_run(site):
    site.add_module("dropping", DROPPED_ONCE)
    site.configure(connection={"worker_class": "dropping.Worker"}, max_processes=1)
    site.start()
    site.send("quick", "a")
    assert until(lambda: site.tags("end")) == ["a"]
