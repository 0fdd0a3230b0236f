"""What counts as throughput and as completed, as workers come and go and jobs are removed."""

import time

import pytest
from support.waiting import until
from support.watching import Watcher

from watchbill.core.job import JobRun
from watchbill.core.ledger import Holds, Terms
from watchbill.core.metrics import Metrics, Recorder


def record(watcher, *outcomes):
    recorder = Recorder(watcher.project.store, watcher.project.config)
    for outcome in outcomes:
        recorder.add(JobRun("main", "q", "jobs.quick", "id", outcome, 0.1, None))
    recorder.flush()


def end_on_stock(watcher, count, registry="finished"):
    for item in watcher.take(count):
        if watcher.site.framework == "rq":
            watcher.site.redis.zadd(f"rq:{registry}:q", {item: time.time() + 500})


def forget_the_minute(watcher):
    watcher.site.redis.delete(*watcher.site.redis.scan_iter("watchbill:metrics:*:10:*"))
    watcher.restart()


def test_only_jobs_that_succeed_are_completed(watcher):
    record(watcher, *["failed"] * 20)
    assert (watcher.row().throughput, watcher.row().completed) == (20, 0)
    record(watcher, "done", "done", "retried", "dropped")
    assert (watcher.row().throughput, watcher.row().completed) == (24, 2)
    assert Metrics(watcher.project).for_job("jobs.quick").completed == 2


def test_jobs_that_fail_on_stock_workers_are_not_completed(watcher):
    watcher.send(30)
    watcher.rows()
    end_on_stock(watcher, 20, "failed")
    end_on_stock(watcher, 3)
    row = watcher.row()
    assert (row.throughput, row.completed) == (23, 3 if watcher.site.framework == "rq" else None)


@pytest.mark.parametrize("refilled", [0, 5])
@pytest.mark.parametrize("how", ["purge", "clear", "wipe"])
def test_removing_jobs_is_not_throughput(watcher, how, refilled):
    holds = Holds(watcher.project.ledger("main"))
    watcher.send(50)
    holds.add("q", watcher.key, watcher.take()[0], Terms("a", "quick", "backoff", due=time.time() + 3600))
    watcher.rows()
    watcher.rows()
    redis = watcher.site.redis
    {"purge": lambda: redis.delete(watcher.key), "clear": lambda: holds.clear("q"), "wipe": redis.flushall}[how]()
    watcher.send(refilled)
    for _ in range(3):
        row = watcher.row()
        assert (row.depth, row.throughput or 0, row.completed or 0) == (refilled, 0, 0)


@pytest.mark.parametrize("framework", ["rq"])
def test_cancelled_jobs_and_cleared_holds_are_not_throughput(watcher):
    holds, ids = Holds(watcher.project.ledger("main")), watcher.send(9)
    for item in watcher.take(3):
        holds.add("other", "rq:queue:other", item, Terms(item.decode(), "quick", "backoff", due=time.time() + 3600))
    watcher.rows()
    holds.clear("other")
    for id in ids[5:7]:
        watcher.site.queue().fetch_job(id).cancel()
    assert [row.throughput for row in watcher.rows().values()] == [0, 0]


def test_the_end_of_a_backlog_that_workers_drain_is_throughput(watcher):
    watcher.send(300)
    watcher.rows()
    time.sleep(1)
    watcher.take(299)
    watcher.rows()
    time.sleep(0.01)
    watcher.take()
    assert watcher.row().throughput == 300


def test_going_back_from_a_supervisor_to_stock_workers_gives_the_real_rate(watcher):
    watcher.send(45)
    watcher.rows()
    end_on_stock(watcher, 5)
    watcher.site.redis.hincrby(watcher.project.ledger("main").prefix + "pulled", "q", 5)
    record(watcher, *["done"] * 5)
    assert watcher.row().throughput == 5
    forget_the_minute(watcher)
    end_on_stock(watcher, 30)
    row = watcher.row()
    assert (row.throughput, row.failures) == (30, None)


def test_taking_watchbill_out_of_the_workers_gives_the_real_rate(watcher):
    watcher.send(150)
    watcher.rows()
    end_on_stock(watcher, 5)
    record(watcher, *["done"] * 5)
    assert watcher.row().throughput == 5
    end_on_stock(watcher, 100)
    watcher.rows()
    watcher.rows()
    forget_the_minute(watcher)
    end_on_stock(watcher, 30)
    assert watcher.row().throughput >= 30


@pytest.mark.parametrize("framework", ["rq"])
@pytest.mark.slow
def test_stock_workers_beside_and_after_a_supervisor_are_counted_once(site):
    site.configure(max_processes=1)
    watcher = Watcher(site)
    watcher.rows()
    fleet = site.start()
    watcher.send(5)
    until(lambda: watcher.row().throughput == 5)
    site.stock_worker()
    until(lambda: watcher.row().other_workers)
    watcher.send(20)
    until(lambda: len(site.events("end")) == 25)
    fleet.terminate()
    fleet.wait()
    watcher.send(10)
    until(lambda: len(site.events("end")) == 35 and watcher.row().throughput >= 35)
    assert (watcher.row().throughput, watcher.row().arrivals) == (35, 35)


@pytest.mark.parametrize("framework", ["celery"])
def test_a_rate_of_zero_becomes_unknown_when_a_stock_worker_comes(watcher):
    watcher.send()
    watcher.take()
    watcher.rows()
    assert watcher.row().throughput == 0
    with watcher.site.redis.pubsub() as worker:
        worker.psubscribe("/0.celery.pidbox")
        until(lambda: watcher.row().throughput is None)


@pytest.mark.parametrize("framework", ["celery"])
@pytest.mark.parametrize(("installed", "throughput"), [(True, 0), (False, None)])
def test_no_record_means_no_job_only_while_a_worker_records(watcher, monkeypatch, installed, throughput):
    monkeypatch.setattr("watchbill.core.waits.connection.OWN_WORKER_SEEN_S", 0)
    if installed:
        watcher.project.ledger("main").note_own_worker()
    watcher.send()
    watcher.rows()
    watcher.take()
    record(watcher, "done")
    watcher.rows()
    with watcher.site.redis.pubsub() as worker:
        worker.psubscribe("/0.celery.pidbox")
        until(watcher.site.redis.pubsub_numpat)
        forget_the_minute(watcher)
        watcher.rows()
        assert watcher.row().throughput == throughput
