"""rq-dashboard and `rq cron`, beside a Watchbill fleet."""

import pytest
from support.looking import failed, only_rq
from support.loopback import client_of
from support.waiting import until

from watchbill.core.redis.private_server import free_port

pytestmark = only_rq


def test_rq_dashboard_shows_workers_and_jobs_and_can_requeue_one(site):
    site.configure(min_processes=2, max_processes=2)
    port = free_port()
    site.spawn("rq-dashboard", "--bind", "127.0.0.1", "--port", str(port), "--redis-url", site.url)
    site.start()
    _, bad, long = site.send("quick", "j"), site.send("flaky", "f"), site.send("gated", "long")
    with client_of(port) as dashboard:

        def counts():
            queues = dashboard.get("/0/data/queues.json").json()["queues"]
            return [
                [queue[f"{kind}_job_registry_count"] for kind in ("finished", "failed", "started")] for queue in queues
            ]

        def workers():
            found = dashboard.get("/0/data/workers.json").json()["workers"]
            return sorted((each["state"], long in str(each["current_job"])) for each in found)

        until(lambda: counts() == [[1, 1, 1]] and workers() == [("busy", True), ("idle", False)] and failed(site))
        assert "the downstream is down" in str(dashboard.get(f"/0/data/job/{bad}.json").json()["exc_info"])
        assert dashboard.get("/0/view/workers").status_code == 200

        site.raise_flag("fixed")
        dashboard.post(f"/job/{bad}/requeue").raise_for_status()
        until(lambda: counts() == [[2, 0, 1]])
        until(lambda: not failed(site))


def test_rq_cron_sends_jobs_that_the_fleet_runs(site):
    pytest.importorskip("rq.cron")
    site.configure(max_processes=1)
    (site.folder / "schedule.py").write_text(
        "import jobs\nfrom rq import cron\ncron.register(jobs.quick, queue_name='q', args=('tick',), interval=1)\n"
    )
    site.spawn("rq", "cron", "schedule.py", "--url", site.url)
    site.start()
    until(lambda: len(site.tags("end", "tick")) >= 2)
    assert failed(site) == []
