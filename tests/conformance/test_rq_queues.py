"""The places where an RQ job can wait."""

import time
from datetime import UTC, datetime

import pytest
from support.waiting import until
from support.watching import Watcher

from watchbill.adapters.rq.queues import reader
from watchbill.core.metrics import Metrics
from watchbill.core.waits import waiting_jobs
from watchbill.core.waits.lists import follow

pytestmark = pytest.mark.parametrize("framework", ["rq"])


@pytest.mark.parametrize("in_front", [3, 1200])
def test_the_oldest_job_is_found_behind_jobs_put_at_the_front(watcher, in_front):
    now = time.time()
    watcher.send_stamped(now - 90)
    watcher.send(400)
    watcher.send(in_front, at_front=True)
    assert watcher.assert_waits_since(now - 90, now - 90).depth == 401 + in_front


def test_a_queue_that_is_missing_from_rqs_own_set_is_found(watcher):
    watcher.send(3)
    watcher.site.redis.lmove(watcher.key, f"{watcher.key}:intermediate")
    watcher.site.redis.delete("rq:queues")
    assert {queue: row.depth for queue, row in watcher.rows().items()} == {"q": 2}


def test_jobs_that_arrive_during_a_sample_are_counted_once(watcher, monkeypatch):
    watcher.send()
    watcher.rows()
    with monkeypatch.context() as patch:
        patch.setattr(reader, "follow", lambda *args: (follow(*args), watcher.send(3))[0])
        watcher.rows()
    assert watcher.row().arrivals == 3


def test_jobs_put_at_the_front_are_arrivals_and_reset_no_wait(watcher):
    now = time.time()
    watcher.send_stamped(now - 90, 2)
    watcher.rows()
    watcher.send(5, at_front=True)
    assert watcher.assert_waits_since(now - 90, now - 90).arrivals == 5
    watcher.take(5)
    watcher.assert_waits_since(now - 90, now - 90)


@pytest.mark.parametrize("expired", [2, 1700])
def test_expired_jobs_are_not_waiting(watcher, expired):
    now = time.time()
    watcher.site.redis.delete(*(f"rq:job:{id}" for id in watcher.send_stamped(now - 500, expired)))
    assert (watcher.row().depth, watcher.row().wait_s) == (0, 0)
    watcher.send(3)
    assert watcher.assert_waits_since(now, time.time()).depth == 3


@pytest.mark.parametrize("cancelled", [1, 2])
def test_cancelling_a_job_resets_no_wait(watcher, cancelled):
    now, ids = time.time(), []
    for stamp in (now - 90, now, now):
        ids += watcher.send_stamped(stamp) if not ids else watcher.send()
        watcher.rows()
    watcher.site.queue().fetch_job(ids[cancelled]).cancel()
    row = watcher.assert_waits_since(now - 90, now - 90)
    assert (row.depth, row.arrivals) == (2, 2)


def test_a_job_that_no_scheduler_enqueues_is_overdue_since_it_was_made(watcher):
    sent = time.time()
    watcher.site.queue().enqueue_at(datetime(2020, 1, 1, tzinfo=UTC), "jobs.quick", "t")
    row = watcher.assert_waits_since(sent, time.time())
    assert (row.depth, row.overdue_s) == (1, row.wait_s)


def test_rate_limited_jobs_are_held_and_waiting(watcher):
    limit = pytest.importorskip("rq.rate_limit").RateLimit("api", 1)
    sent = time.time()
    for _ in range(30):
        watcher.site.queue().enqueue("jobs.quick", "t", rate_limit=limit)
    watcher.take()
    row = watcher.assert_waits_since(sent - 1, time.time())
    assert (row.depth, row.held_by) == (0, {"rate_limit": 29})
    assert row.wait_s > 0


def test_a_key_prefix_is_followed(site):
    if not hasattr(pytest.importorskip("rq.defaults"), "RQ_KEY_PREFIX"):
        pytest.skip("this RQ has no key prefix")
    site.env["RQ_KEY_PREFIX"] = "shop"
    assert site.run("rq", "enqueue", "-u", site.url, "-q", "q", "jobs.quick", "t").returncode == 0
    assert Watcher(site, key_prefix="shop").row().depth == 1


def test_a_stock_workers_running_job_is_seen(watcher):
    watcher.site.queue().enqueue("jobs.gated", "long")
    watcher.send(queue="low")
    watcher.site.stock_worker("low")
    until(lambda: watcher.site.events("start"))
    assert (watcher.row("low").busy_elsewhere, watcher.row().busy_elsewhere) == (1, 0)
    row = watcher.row()
    assert (row.depth, row.running, row.processes) == (0, 1, 1)
    assert row.longest_running_s > 0


def test_a_retry_is_not_timed_from_its_last_attempt(watcher):
    id = watcher.site.queue().enqueue("jobs.quick", "j").id
    watcher.take()
    watcher.site.redis.hset(f"rq:job:{id}", "started_at", "2020-01-01T00:00:00.000000Z")
    watcher.site.redis.zadd("rq:wip:q", {f"{id}:execution": time.time() + 60})
    row = watcher.row()
    assert (row.running, row.longest_running_s) == (1, None)


def test_the_keys_of_the_applications_own_classes_are_followed(site):
    watcher, now = Watcher(site, changed_keys={"job": "shop:job:\0", "queue": "shop:\0:list"}), time.time()
    watcher.rows()
    ids = watcher.send(2)
    for id in ids:
        site.redis.rename(f"rq:job:{id}", f"shop:job:{id}")
    site.redis.rename("rq:queue:q", "shop:q:list")
    row = watcher.assert_waits_since(now, time.time())
    assert (row.depth, list(Metrics(watcher.project).jobs("main", "q"))) == (2, ["jobs.quick"])
    assert [job.id for job in waiting_jobs(watcher.project, "main", "q")] == ids


def test_a_job_that_has_only_its_data_waits(watcher):
    for id in "ab":
        watcher.site.redis.hset(f"rq:job:{id}", "data", "x")
    watcher.site.redis.rpush(watcher.key, "a")
    watcher.site.redis.zadd("rq:scheduled:q", {"b": time.time() - 50})
    assert (watcher.row().depth, watcher.row().wait_s >= 50) == (2, True)
