"""SIGTERM wins over a wait for Redis."""

import pytest
from support.processes import processes_of
from support.trouble import paused, stopped
from support.waiting import until

from watchbill.core.redis.private_server import RedisServer


def test_a_finished_job_does_not_keep_a_run_alive_and_is_not_run_again(fleet, site, server):
    fleet.configure()
    run = fleet.start()
    id, _ = fleet.running("gated", "charge")
    fleet.running("gated", "slow", "later")
    with (paused if site.framework == "rq" else stopped)(server):
        site.raise_flag("go")
        until(lambda: site.tags("end"))
        run.terminate()
        fleet.says(run, f"stops waiting for Redis: jobs.gated {id}")
        assert run.poll() is None  # the other job is still at work
    fleet.says(run, "Reconnected to Redis")
    site.raise_flag("later")
    assert run.wait() == 0
    until(lambda: not processes_of(site))
    assert sorted(site.tags("start")) == sorted(site.tags("end")) == ["charge", "slow"]
    assert [(job.id, job.reason) for job in fleet.failed()] == [(id, "crashed")]


@pytest.mark.parametrize("framework", ["celery"])
@pytest.mark.slow
def test_alive_fails_and_a_stop_wins_while_the_result_backend_takes_no_writes(fleet, site, tmp_path):
    with RedisServer(tmp_path / "results") as results:
        site.celery_conf["result_backend"] = results.url
        fleet.configure(processes=1)
        run = fleet.start("a")
        site.env["WATCHBILL_HOST"] = "a"
        results.client.replicaof("127.0.0.1", results.port)
        id, _ = fleet.running("quick", "charge")
        until(lambda: "waiting for the store or the result backend" in str(site.ask("alive")["problems"]), step=8)
        run.terminate()
        assert run.wait() == 0
    assert (site.tags("start"), [job.id for job in fleet.failed()]) == (["charge"], [id])
