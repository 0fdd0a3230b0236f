"""The doctor, against real applications, workers and Redis."""

import time
from datetime import UTC, datetime, timedelta

import pytest
from rq import Retry
from support.waiting import until

from watchbill.adapters.doctor.examination import examine
from watchbill.adapters.doctor.servers import examine_server
from watchbill.core.fleet.election import Election
from watchbill.core.job import JobInfo, JobRun
from watchbill.core.ledger import Failure
from watchbill.core.metrics import Recorder

celery_only = pytest.mark.parametrize("framework", ["celery"])
rq_only = pytest.mark.parametrize("framework", ["rq"])


@pytest.fixture(autouse=True)
def persistent(server):
    server.client.config_set("save", "3600 1")


def by_code(findings):
    found = {}
    for finding in findings:
        assert finding["fix"]
        found[finding["code"]] = f"{found.get(finding['code'], '')}{finding['severity']}: {finding['message']}\n"
    return found


def ask(site):
    return by_code(site.ask("doctor")["findings"])


def look(site):
    """In this process, and so without the application."""
    return by_code(finding.model_dump() for finding in examine(site.project()))


def record(site, runtimes):
    project = site.project()
    recorder = Recorder(project.store, project.config)
    for job, runtime in runtimes.items():
        recorder.add(JobRun("main", "q", job, job, "done", runtime, 0))
    recorder.flush()


def test_a_healthy_running_project_gets_no_findings(site):
    site.configure('[jobs."jobs.sleep"]\nwithout_overlapping = "{tag}"', timeout=30, tries=3, max_processes=2)
    site.start()
    site.send("quick", "a")
    until(lambda: site.tags("end"))
    done = site.run("watchbill", "doctor")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "Nothing to report."), done.stderr


def test_a_queue_with_jobs_and_no_worker_is_an_error(site):
    site.configure(timeout=30)
    site.send("quick", "a", queue="orphan")
    done = site.run("watchbill", "doctor")
    assert done.returncode == 1
    assert "error unserved_queue" in done.stdout.splitlines()[:2]
    assert "orphan" in done.stdout


@celery_only
def test_faults_are_read_from_the_celery_app(site):
    site.add_module(
        "tasks",
        """
        import tenacity
        from celery import current_app as app
        print("noise")

        @tenacity.retry
        def call(): ...

        @app.task(autoretry_for=(OSError,), time_limit=5, soft_time_limit=9)
        def twice(): call()

        @app.task(queue="stock", acks_late=True, time_limit=900)
        def long(): ...
        """,
    )
    site.celery_conf = {"broker_transport_options": {"visibility_timeout": 600}, "worker_pool": "solo"}
    site.configure('[jobs."jobs.quick"]\nidempotency_key = "{absent}"', max_processes=2)
    found = ask(site)
    assert "error: Celery's visibility_timeout is 10 min, and tasks.long can" in found["timeout_order"]
    assert "soft_time_limit of tasks.twice" in found["timeout_order"]
    assert "tasks.long does nothing on the app's worker_pool" in found["inert_timeout"]
    assert "error: No supervisor or running worker serves the queue stock" in found["unserved_queue"]
    assert "tasks.twice is retried as a job, and again inside it by tenacity" in found["stacked_retries"]
    assert "tasks.twice wait a fixed time" in found["no_jitter"]
    assert "jobs.crash" in found["no_timeout"]
    assert "absent" in found["job_policy"]


@celery_only
def test_a_redis_client_that_kombu_refuses_is_an_error(site):
    site.add_module("tasks", "import redis; redis.VERSION = (2, 0, 0)")
    site.configure(timeout=30)
    assert ask(site)["broker_client"].startswith("error: Celery can neither send nor take jobs. Redis transport")


@celery_only
def test_a_timeout_on_threads_is_a_finding_and_not_a_refusal(site):
    site.configure(pool="threads", timeout=5000)
    found = ask(site)
    assert found["inert_timeout"].startswith("error")
    assert found["timeout_order"].startswith("warning: Celery's visibility_timeout is 60 min")


def test_a_stock_worker_on_a_guarded_queue_is_an_error(site):
    site.configure('[jobs."jobs.quick"]\nidempotency_key = "{tag}"')
    site.stock_worker()
    site.send_many("gated", [["a"], ["b"]])
    until(lambda: site.tags("start"))
    found = until(lambda: (found := look(site)).get("stock_worker") and found)
    assert found["stock_worker"].startswith("error")
    assert "unserved_queue" not in found
    if site.framework == "celery":
        assert "may take 3 more jobs" in until(lambda: look(site).get("prefetch_hoarding"))


@rq_only
def test_a_timeout_must_fit_in_the_grace(site):
    site.configure(timeout=90, shutdown_grace=25)
    assert "shutdown_grace of 25 s" in look(site)["timeout_order"]
    site.configure(timeout=20, shutdown_grace=25)
    assert look(site) == {}


@rq_only
def test_fast_and_slow_classes_in_one_queue(site):
    site.configure(timeout=90)
    record(site, {"reset": 0.02, "thumbnail": 0.4})
    assert look(site) == {}
    record(site, {"export": 40})
    assert "reset (20 ms) can be stuck behind export" in look(site)["mixed_runtimes"]
    site.configure(timeout=90, fast_lane=True)
    assert look(site) == {}


def test_a_ceiling_above_the_downstream(site):
    tables = '[downstreams.db]\nconcurrency = 4\n[jobs."billing.*"]\nuses = ["db"]'
    site.configure(tables, timeout=9, max_processes=20)
    assert "takes 4 jobs at once, but its jobs can reach 20" in look(site)["over_downstream"]
    site.configure(tables, timeout=9, max_processes=20, fleet_max_processes=4)
    assert look(site) == {}


@rq_only
def test_rq_settings_are_read_from_waiting_jobs(site):
    site.configure(max_processes=2)
    job = site.queue().enqueue("jobs.quick", "a", job_timeout=-1, retry=Retry(3, interval=10))
    site.redis.hset(job.key, "enqueued_at", f"{datetime.now(UTC) + timedelta(hours=1):%Y-%m-%dT%H:%M:%S.%fZ}")
    assert set(look(site)) == {"no_timeout", "no_jitter", "clock_skew"}


@rq_only
def test_a_single_try_that_failed_on_a_passing_error(site):
    site.configure(timeout=9)
    for name, exception in [("sync", "ConnectionError"), ("parse", "ValueError")]:
        site.project().failed("main").add("q", "key", b"item", JobInfo(name, name), Failure("error", exception, ""))
    assert look(site)["single_try"].splitlines() == [
        "warning: sync has one try, and failed 1 time on ConnectionError, which tends to pass."
    ]


@pytest.mark.parametrize(
    ("setting", "value", "expected"),
    [
        ("maxmemory-policy", "noeviction", []),
        ("maxmemory-policy", "allkeys-lru", [("eviction_policy", "error")]),
        ("maxmemory-policy", "volatile-lru", [("eviction_policy", "warning")]),
        ("save", "", [("no_persistence", "warning")]),
    ],
)
def test_redis_settings_that_lose_jobs(server, setting, value, expected):
    server.client.config_set(setting, value)
    assert [(found.code, found.severity) for found in examine_server(server.client, "it")] == expected


def test_a_server_that_hides_its_settings_gets_no_findings(server):
    server.client.config_set("maxmemory-policy", "allkeys-lru")
    server.client.execute_command("ACL", "SETUSER", "default", "-@dangerous")
    assert list(examine_server(server.client, "it")) == []


def test_a_host_whose_clock_is_off(server, monkeypatch):
    true_time = time.time
    monkeypatch.setattr(time, "time", lambda: true_time() - 3600)
    [found] = examine_server(server.client, "it")
    assert (found.code, "60 min behind" in found.message) == ("clock_skew", True)


@rq_only
def test_alerts_that_reach_nobody_are_found(site, monkeypatch):
    monkeypatch.setattr("watchbill.core.fleet.election.TERM", 600)
    site.configure('[alerts.slack]\nwebhook_url = ""')
    assert look(site)["alerts_undeliverable"].startswith("warning: Alerts have no destination on this host")
    site.configure('[alerts.slack]\nwebhook_url = "https://hooks.example.com/services/a"')
    store = site.project().store
    Election(store, "alerts", ["heartbeat"]).claim()
    assert look(site)["alerts_undeliverable"].startswith("error: The checker on")
    Election(store, "alerts", ["heartbeat", "Slack"]).claim()
    assert "alerts_undeliverable" not in look(site)
