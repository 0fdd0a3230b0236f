"""Wrong times, wrong keys and unreadable messages give no false wait, and hide no true one."""

import time
from datetime import UTC, datetime

import pytest
from support.watching import Watcher

from watchbill.core.job import JobRun
from watchbill.core.ledger import Holds, Terms
from watchbill.core.metrics import Metrics, Recorder
from watchbill.core.waits import clock, connection, waiting_jobs

YEAR_1, YEAR_9000 = -62135596800 + 86400, 2.2e11


@pytest.mark.parametrize("stamp", [YEAR_1, 0, 946684800, YEAR_9000])
def test_an_absurd_stamp_gives_no_such_wait_and_hides_no_other(watcher, stamp):
    watcher.send_stamped(stamp)
    assert not watcher.assert_waits_since(*watcher.sample_between()).wait_exact
    now = time.time()
    watcher.send_stamped(stamp, queue="other")
    watcher.send_stamped(now - 100, queue="other")
    watcher.site.redis.delete("watchbill:waits:main")
    watcher.restart()
    assert 100 <= watcher.row("other").wait_s <= time.time() - now + 100


def test_an_absurd_due_time_waits_from_when_it_was_seen(watcher):
    watcher.send(queue="held")
    holds, key = Holds(watcher.project.ledger("main")), watcher.project.connections["main"].transport.lists("held")[0]
    holds.add("held", key, watcher.site.redis.lpop(key), Terms("a", "quick", "downstream", since=1, gate="db"))
    began, due = time.time(), datetime(1, 1, 2, tzinfo=UTC)
    if watcher.site.framework == "celery":
        watcher.send(2, eta=due)
        watcher.prefetch()
    else:
        watcher.site.redis.zadd("rq:scheduled:q", {watcher.send()[0]: YEAR_1})
    watcher.rows()
    time.sleep(0.05)
    rows = watcher.rows()
    assert all(0.05 <= rows[queue].wait_s <= time.time() - began for queue in ("q", "held"))


@pytest.mark.parametrize("framework", ["rq"])
def test_an_absurd_wait_is_not_recorded(watcher):
    recorder = Recorder(watcher.project.store, watcher.project.config)
    for wait in (6e10, float("inf"), float("nan"), 2.0):
        recorder.add(JobRun("main", "q", "charge", "id", "done", 0.1, wait))
    recorder.flush()
    point = Metrics(watcher.project).for_queue("q")
    assert (point.throughput, point.wait_p95_s) == (4, 2)


def test_a_key_of_the_wrong_type_is_named_and_the_other_queues_go_on(site):
    site.configure(connection={"queues": ["mail", "q"]})
    watcher, now = Watcher(site), time.time()
    watcher.send_stamped(now - 90)
    keys = ["mail", "mail\x06\x163"]
    if site.framework == "rq":
        keys = [f"rq:{kind}:mail" for kind in ("queue", "scheduled", "wip", "workers", "finished", "failed")]
    for key in keys:
        site.redis.set(key, "x")
        row = watcher.row("mail")
        assert f'"{key}" is a string' in row.error
        assert (row.depth, row.wait_s, row.throughput) == (None, None, None)
        assert waiting_jobs(watcher.project, "main", "mail") == []
        watcher.assert_waits_since(now - 90, now - 90)
        site.redis.delete(key)
        assert (watcher.row("mail").error, watcher.row("mail").wait_s) == (None, 0)


def test_a_wrong_key_that_all_queues_share_does_not_hide_a_late_job(site):
    site.configure('[waits]\n"*" = 30', connection={"queues": ["q"]})
    watcher, now = Watcher(site), time.time()
    watcher.send_stamped(now - 90)
    site.redis.set("rq:queues" if site.framework == "rq" else "unacked_index", "x")
    assert 90 <= watcher.row("q").wait_s < 150


@pytest.mark.parametrize("steps", [[3600], [-3600], [3600, -3600], [-3600, 3600]])
def test_a_step_of_the_redis_clock_changes_no_wait(watcher, steps):
    watcher.send(2)
    earliest, latest = watcher.sample_between()
    time.sleep(0.1)
    for step in steps:
        watcher.rows()
        watcher.step_clock(step)
        for _ in range(2):
            watcher.assert_waits_since(earliest - 0.5, latest + 0.05)
    watcher.restart()
    watcher.take()
    watcher.assert_waits_since(earliest - 0.5, latest + 0.05)


@pytest.mark.parametrize("framework", ["rq"])
def test_a_wait_from_before_the_first_sample_survives_a_clock_that_is_put_back(watcher):
    since = time.time() - 100
    watcher.send_stamped(since)
    watcher.rows()
    watcher.step_clock(-3600)
    watcher.assert_waits_since(since - 0.5, since + 0.05)


def test_a_step_of_the_hosts_clock_changes_no_wait(watcher, monkeypatch):
    now = time.time()
    watcher.send_stamped(now - 90)
    for step in (0, 3600, -3600):
        with monkeypatch.context() as patch:
            patch.setattr(clock.time, "time", lambda step=step: now + step)
            wait = watcher.row().wait_s
        assert 90 <= wait <= time.time() - now + 90


@pytest.mark.parametrize("framework", ["celery"])
@pytest.mark.parametrize("options", [{"serializer": "pickle"}, {"compression": "zlib"}, {}])
@pytest.mark.parametrize("size", [1, 100_000])
def test_a_protocol_1_countdown_is_not_waiting_and_a_due_job_is_not_hidden(site, options, size):
    site.celery_conf["task_protocol"] = 1
    watcher = Watcher(site)
    site.send("quick", "x" * size, countdown=600, **options)
    site.send("quick", "x" * size, queue="due", **options)
    watcher.rows()
    time.sleep(0.02)
    rows = watcher.rows()
    assert (rows["q"].wait_s, rows["q"].held) in [(0, 1), *[(None, 0)] * bool(options)]
    assert rows["due"].wait_s or (options and rows["due"].wait_s is None)


def test_queues_past_the_limits_are_named(watcher, monkeypatch):
    monkeypatch.setattr(connection, "MAX_QUEUES", 2)
    for queue in ("a", "b", "c", "long" * 1000):
        watcher.send(queue=queue)
    status = watcher.sampler.sample()
    assert [row.queue for row in status.queues] == ["a", "b"]
    long, many = status.warnings
    assert ("'longlong" in long, "256 characters" in long, len(long) < 200) == (True, True, True)
    assert many == "main has more than 2 queues, and does not watch 1 queue ('c')."
