"""With only `watch` beside the framework's own workers."""

from datetime import UTC, datetime, timedelta

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families
from support.alerting import checking
from support.orders import add_shop, found, searching
from support.waiting import until
from support.web import serving

from watchbill.adapters.stock import StockJobs, record_once
from watchbill.alerts.checker.once import check_once
from watchbill.core.history.started import started_jobs
from watchbill.core.metrics import Metrics
from watchbill.core.metrics.totals import read_totals
from watchbill.core.waits import read_status


def attempts(project):
    counted = read_totals(project.store).items()
    return {(*name[1:], outcome): n for name, each in counted for outcome, n in each.attempts.items() if n}


def start_heard(site, project, *flags):
    """A stock worker, once a job of its own has been recorded."""
    site.stock_worker(*flags)

    def heard():
        if len(site.tags("end", "warm")) == len(sent):
            sent.append(site.send("quick", "warm"))
        return ("q", "jobs.quick", "done") in attempts(project)

    sent = []
    until(heard, step=0.5)


def serves_history_failures_and_runtimes(site, project):
    start_heard(site, project)
    done = [site.send("shop.charge", f"ORD-{n}", "hunter2") for n in range(10, 15)]
    failed = site.send("shop.charge", "ORD-2", kwargs={"password": "hunter2", "mode": "declined"})
    running = site.send("shop.charge", "ORD-3 " + "a b " * 90 + "333", "hunter2", "gated")
    states = {**dict.fromkeys(done, "done"), failed: "failed", running: "running"}
    until(lambda: found(project, "ord-") == states and ("q", "shop.charge", "failed") in attempts(project))
    assert (found(project, "order:ORD-10"), found(project, "hunter2")) == ({done[0]: "done"}, {})
    assert found(project, "333") == found(project, "order:ORD-3") == {running: "running"}
    [attempt] = searching(project).story(failed)[0].attempts
    assert (attempt.queue, "ValueError" in attempt.error, "no card for ••••••" in attempt.error) == ("q", True, True)
    assert attempt.host
    site.raise_flag("go")
    until(lambda: attempts(project).get(("q", "shop.charge", "done")) == 6)
    point = Metrics(project).jobs("main", "q", 300)["shop.charge"]
    assert (point.throughput * 5, point.failures * 5, point.runtime_ms > 0) == (pytest.approx(7), 1, True)


def configure(site, extra=""):
    add_shop(site)
    events = {"events": True} if site.framework == "celery" else {}
    site.configure('[jobs."shop.charge"]\ntags = ["order:{order}"]\n' + extra, events)


def test_watching_gives_history_failures_and_runtimes_by_class(site):
    configure(site)
    site.celery_conf = {"broker_transport_options": {"global_keyprefix": "shop:"}} if site.framework == "celery" else {}
    site.spawn("watchbill", "watch")
    project = site.project()
    serves_history_failures_and_runtimes(site, project)
    [row] = [row for row in read_status(project).queues if row.queue == "q"]
    assert (row.throughput, row.failures) == (sum(attempts(project).values()), 1)
    with serving(project) as web:
        families = text_string_to_metric_families(web.get("/metrics").text)
    samples = [each for family in families for each in family.samples if each.labels.get("job_name") == "shop.charge"]
    values = {(each.name, each.labels.get("outcome") or each.labels.get("le")): each.value for each in samples}
    assert values["watchbill_job_attempts_total", "failed"] == 1
    assert (
        values["watchbill_job_runtime_seconds_bucket", "+Inf"]
        == values["watchbill_job_runtime_seconds_count", None]
        == 7
    )


def test_the_same_on_rabbitmq(rabbit_site):
    configure(rabbit_site, f'[store]\nurl = "{rabbit_site.url}"')
    rabbit_site.spawn("watchbill", "watch")
    project = rabbit_site.project()
    serves_history_failures_and_runtimes(rabbit_site, project)
    assert "wait in the broker of main were not searched" in rabbit_site.run("watchbill", "jobs", "find", "x").stderr


@pytest.mark.parametrize("kind", ["run", pytest.param("own", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_job_that_its_worker_has_recorded_is_not_counted_again(site, kind):
    site.celery_conf = {"worker_send_task_events": True}
    if kind == "own" and site.framework == "celery":
        site.add_module("installed", "import watchbill, celery_site\nwatchbill.install(celery_site.app)")
    named = {"worker_args": ["-n", "mine@here"]} if site.framework == "celery" else {}
    site.configure(**({"max_processes": 1, **named} if kind == "run" else {}))
    project = site.project()
    with checking(site) as checker:
        until(lambda: checker.status)
        own_class = ["-w", "watchbill.adapters.rq.Worker"] if site.framework == "rq" else []
        ours = site.start() if kind == "run" else site.stock_worker(*own_class)
        site.send_many("sleep", [["ours", 0]] * 5)
        until(lambda: len(site.tags("end", "ours")) == 5 and attempts(project))
        ours.terminate()
        ours.wait()
        site.modules = []
        start_heard(site, project)
    assert attempts(project)["q", "jobs.sleep", "done"] == 5


@pytest.mark.parametrize("framework", ["celery"])
def test_workers_are_not_asked_for_events_by_default_and_junk_is_ignored(site, caplog):
    site.configure()
    project, control = site.project(), site.redis.pubsub()
    control.subscribe("/0.celery.pidbox")
    with checking(site):
        until(lambda: site.redis.publish("/0.celeryev/task.multi", "junk"))
        until(lambda: "cannot be read" in caplog.text)
        assert started_jobs(project.store, "main") is None
        assert site.redis.pubsub_numpat() == 0
    assert [control.get_message(timeout=0.1)["type"], control.get_message(timeout=0.1)] == ["subscribe", None]


@pytest.mark.parametrize("framework", ["rq"])
@pytest.mark.slow
def test_a_lone_check_records_what_ended_before_it_and_only_once(site):
    site.configure()
    project, ids = site.project(), []
    for _ in range(2):
        ids += [site.send("quick", 1, result_ttl=-1), site.send("quick", 2, result_ttl=90), site.send("flaky", 3)]
        site.stock_worker("--burst").wait()
        check_once(project)
    check_once(project)
    assert sorted(each.id for each in Metrics(project).recent()) == sorted(ids)


@pytest.mark.parametrize("framework", ["celery"])
def test_an_own_workers_jobs_are_found_as_they_run_and_counted_once(site, monkeypatch):
    monkeypatch.setattr("watchbill.adapters.celery.observer._CONFIRM_EVERY", 0)
    site.add_module("installed", "import watchbill, celery_site\nwatchbill.install(celery_site.app)")
    add_shop(site)
    site.configure('[jobs."shop.receipt"]\nuses = ["mail"]\n[downstreams.mail]\nrate = "1/h"')
    project = site.project()
    site.stock_worker("-E", "--concurrency", "2")
    site.send("shop.receipt", 1)
    until(lambda: attempts(project))
    until(lambda: "no events are being heard" in "".join(searching(project).find("48213", 9).gaps))
    with checking(site):
        until(lambda: site.redis.pubsub_numsub("/0.celeryev/task.multi")[0][1])
        running, held = site.send("shop.charge", 48213, "", "gated"), site.send("shop.receipt", 48213)
        until(lambda: found(project, "48213") == {running: "running", held: "held"})
        unwanted = site.send("shop.charge", 77, "", "gated")
        until(lambda: site.tags("start", "77"))
        [started] = site.events("start", "77")
        site.celery().control.revoke(unwanted, terminate=True)
        until(lambda: not psutil.pid_exists(started["pid"]) and found(project, unwanted) == {unwanted: "revoked"})
        assert searching(project).find("48213", 9).gaps == []
        site.raise_flag("go")
        until(lambda: found(project, "48213") == {running: "done", held: "held"})
    ends = [("q", "shop.receipt", "done"), ("q", "shop.charge", "done"), ("q", "shop.charge", "dropped")]
    assert (attempts(project), project.failed("main").get(unwanted)) == (dict.fromkeys(ends, 1), None)


@pytest.mark.parametrize("framework", ["rq"])
def test_a_lone_check_reads_a_long_registry_to_its_end(site, monkeypatch):
    monkeypatch.setattr("watchbill.adapters.rq.queues.registries._PAGE", 20)
    site.configure()
    project, ids = site.project(), site.send_many("quick", [[n] for n in range(300)])
    with site.redis.pipeline() as pipe:
        for n, id in enumerate(ids):
            at = datetime.now(UTC) - timedelta(seconds=40 - n / 10)
            pipe.hset(f"rq:job:{id}", mapping={"status": "finished", "ended_at": f"{at:%FT%T.%fZ}", "worker_name": "w"})
            pipe.zadd("rq:finished:q", {id: int(at.timestamp()) + 500})
        pipe.delete("rq:queue:q").execute()
    for _ in range(2):
        record_once(project, read_status(project))
        assert attempts(project) == {("q", "jobs.quick", "done"): 300}
    site.redis.delete(marks := project.store.key("history", "observed", "main"))
    assert (StockJobs(project, "main").look(read_status(project)), site.redis.exists(marks)) == (0, 0)


@pytest.mark.parametrize("framework", ["rq"])
@pytest.mark.parametrize("earlier_end", ["", "2020-01-01T00:00:00.000000Z"])
def test_a_job_whose_stock_rq_worker_died_is_recorded_once(site, earlier_end):
    site.configure()
    project, id, now = site.project(), site.send("quick", 1), f"{datetime.now(UTC):%FT%T.%fZ}"
    begun = {"status": "started", "started_at": now, "last_heartbeat": now, "worker_name": "w"}
    site.redis.hset(f"rq:job:{id}", mapping={**begun, "ended_at": earlier_end})
    site.redis.delete("rq:queue:q")
    site.redis.zadd("rq:wip:q", {f"{id}:execution": 1})
    site.queue().started_job_registry.cleanup()
    for _ in range(2):
        record_once(project, read_status(project))
    [attempt] = searching(project).story(id)[0].attempts
    assert (attempts(project), attempt.reason) == ({("q", "jobs.quick", "failed"): 1}, "crashed")
    assert (attempt.runtime_s, "AbandonedJobError" in attempt.error) == (None, True)
