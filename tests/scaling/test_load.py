"""load, explain, plan and simulate, as a team would use them on a real fleet."""

import tomllib

import pytest
from support.waiting import until

from watchbill.adapters.doctor.examination import examine
from watchbill.core.metrics import Metrics

WORK = "watchbill.adapters.load.jobs.work"


@pytest.mark.slow
def test_a_test_burst_is_explained_planned_for_and_replayed(site):
    site.configure(min_processes=2, max_processes=2)
    site.start()
    sent = site.ask(
        "load", "burst", "-q", "q", "--rate", "10", "--runtime", "0.3", "--duration", "1", "--factor", "200"
    )
    assert sent["sent"] == sent["planned"] > 600

    explained = until(lambda: (found := site.ask("explain", "q"))["diagnosis"] == "under_provisioned" and found)
    assert explained["figures"]["processes_needed"] > 2
    assert list(explained["jobs"]) == [WORK]
    shown = site.run("watchbill", "explain", "q").stdout
    assert all(part in shown for part in ("under_provisioned", "Runtime, ms", WORK))

    assert tomllib.loads(site.ask("plan")["toml"])["supervisors"]["pool"]["max_processes"] > 2
    current, proposed, _ = site.ask("simulate", "--last", "5m", "--set", "max_processes=30")["results"]
    assert proposed["wait_p95_s"] < current["wait_p95_s"]


def test_load_runs_on_the_users_own_workers_which_the_doctor_knows_from_stock_ones(site):
    if site.framework == "celery":
        site.add_module("line", "import celery_site, watchbill; watchbill.install(celery_site.app)")
    site.configure('[jobs."jobs.quick"]\nidempotency_key = "{tag}"')
    site.stock_worker(*(["-w", "watchbill.adapters.rq.Worker"] if site.framework == "rq" else []))
    sent = site.ask("load", "steady", "-q", "q", "--runtime", "0", "--duration", "1")["sent"]
    project = site.project()
    until(lambda: Metrics(project).throughput_for_job(WORK) == sent > 0)
    assert "stock_worker" not in {finding.code for finding in examine(project)}


def test_load_touches_only_its_queues_whatever_the_routes_say(site):
    site.celery_conf["task_routes"] = {"*": {"queue": "live", "exchange": "live", "routing_key": "live"}}
    site.configure()
    sent = site.ask("load", "outage", "-q", "a", "-q", "b", "--rate", "20", "--duration", "1")["sent"]
    depths = {row["queue"]: row["depth"] for row in site.ask("status")["queues"] if row["depth"]}
    assert (set(depths), sum(depths.values())) == ({"a", "b"}, sent)


def test_a_queue_that_does_not_exist_gets_the_nearest_name(site):
    site.configure(queues=["emails"])
    answer = site.run("watchbill", "explain", "email")
    assert answer.returncode == 2
    assert "Did you mean emails?" in answer.stderr
