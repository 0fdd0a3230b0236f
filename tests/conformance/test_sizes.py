"""Watching many queues, many keys, many countdowns and large jobs, judged by commands and bytes."""

import json
import os
import time
from datetime import UTC, datetime

import pytest
from support.waiting import until
from support.watching import Watcher

from watchbill.adapters.celery.transports.redis import backlog
from watchbill.core.job import JobRun
from watchbill.core.metrics import Recorder
from watchbill.core.waits import lists, marks, read_status, scan, waiting_jobs
from watchbill.core.waits.reader import Allowance

celery_only = pytest.mark.parametrize("framework", ["celery"])


def countdowns(watcher, count, seconds):
    """Copies of one countdown, a second apart and each with a tag of its own, in the order of sending."""
    watcher.send_later(3600)
    message = json.loads(watcher.site.redis.lpop("q"))
    now = time.time()
    for n in range(count):
        message["headers"]["eta"] = datetime.fromtimestamp(now + seconds + n, UTC).isoformat()
        message["properties"]["delivery_tag"] = f"{now}-{n}"
        yield json.dumps(message)


@celery_only
@pytest.mark.parametrize("place", ["list", "unacked"])
@pytest.mark.parametrize("due", ["countdown", "plain"])
def test_a_due_job_among_many_countdowns_is_found_or_the_wait_is_unknown(watcher, monkeypatch, place, due):
    redis, now = watcher.site.redis, time.time()
    redis.lpush("q", *countdowns(watcher, 4000, 3600))
    if due == "plain":
        watcher.send_stamped(now - 100)
    else:
        watcher.send(eta=datetime.fromtimestamp(now - 100, UTC))
    redis.lpush("q", *countdowns(watcher, 4000, 3600))
    if place == "unacked":
        watcher.prefetch(8001)
    monkeypatch.setattr(Allowance, "of_sample", lambda _: Allowance(1500))
    first = watcher.sampler.sample()
    assert (first.queues[0].wait_s, first.queues[0].depth) == (None, None)
    assert "The wait is not known in 1 queue ('q')" in first.warnings[0]
    waits = [watcher.row().wait_s for _ in range(7)]
    assert all(wait is None or wait >= 100 for wait in waits)
    row = watcher.assert_waits_since(now - 100, now - 100)
    assert (row.depth, row.held, row.wait_exact) == (1, 8000, True)
    assert watcher.commands_per_sample() < 100


@celery_only
def test_one_of_many_prefetched_countdowns_waits_once_it_is_due_and_not_once_it_has_gone(watcher):
    redis = watcher.site.redis
    redis.lpush("q", *countdowns(watcher, 3000, 3600))
    watcher.prefetch(3000)
    watcher.rows()
    watcher.send_later(0.5)
    watcher.prefetch()
    until(lambda: watcher.row().wait_s)
    assert (watcher.row().depth, watcher.row().held) == (1, 3000)
    redis.hdel("unacked", redis.zpopmax("unacked_index")[0][0])
    assert (watcher.row().wait_s, watcher.row().held) == (0, 3000)


def test_undeclared_late_queues_among_many_keys_are_found_in_one_lap(watcher, monkeypatch):
    monkeypatch.setattr(scan, "KEYS_PER_STEP", 10)  # so that these keys take as many steps as a million do
    redis, clock = watcher.site.redis, [0.0]
    redis.mset({f"cache:{n}": 1 for n in range(10_000)})
    monkeypatch.setattr(scan, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    watcher.rows()
    watcher.rows()
    for n in range(10):
        watcher.send_stamped(time.time() - 100, queue=f"late{n}")
    redis.delete("rq:queues", *redis.scan_iter("_kombu*", 20_000))
    redis.config_resetstat()
    for _ in range(45):
        clock[0] += 1
        rows = watcher.rows()
    assert [row.wait_s >= 100 for row in rows.values()] == [True] * 10
    assert redis.info("commandstats")["cmdstat_scan"]["calls"] < 45 * 30
    redis.delete("watchbill:waits:main")
    assert len(read_status(watcher.project).queues) == 10


@pytest.mark.parametrize(("queues", "allowed"), [(300, 330), (1000, 560)])
def test_idle_queues_cost_little_and_are_noticed_when_they_wake(site, queues, allowed):
    names = [f"q{n}" for n in range(queues)]
    site.configure(queues=names, balance=False, max_processes=2)
    watcher, now = Watcher(site), time.time()
    recorder = Recorder(watcher.project.store, watcher.project.config)
    with site.redis.pipeline(transaction=False) as pipe:
        for name in names:
            recorder.add(JobRun("main", name, "jobs.quick", "id", "done", 0.1, None))
            pipe.zadd(f"rq:finished:{name}", {"a": now + 500}).zadd(f"rq:failed:{name}", {"b": now + 5000})
            pipe.sadd(f"rq:workers:{name}", "rq:worker:one")
        pipe.hset("rq:worker:one", "birth", "x").execute()
    until(lambda: recorder.flush() or site.redis.hlen("watchbill:metrics:ended:main") == queues)
    watcher.rows()
    assert min(watcher.commands_per_sample() for _ in range(2)) <= allowed
    assert {(row.wait_s, row.throughput, row.failures) for row in watcher.rows().values()} == {(0, 1, 0)}

    watcher.send(3, queue="q150")
    recorder.add(JobRun("main", "q151", "jobs.quick", "id", "failed", 0.1, None))
    recorder.flush()
    site.redis.zadd("rq:scheduled:q152", {watcher.send(queue="other")[0]: now})
    site.redis.zadd("rq:wip:q153", {"a:b": now + 600})
    rows = watcher.rows()
    assert (rows["q150"].depth, rows["q150"].arrivals, rows["q151"].failures) == (3, 3, 1)
    assert site.framework == "celery" or (rows["q152"].depth, rows["q153"].running) == (1, 1)


@pytest.mark.parametrize("framework", ["rq"])
def test_jobs_that_pass_unseen_through_one_of_many_quiet_queues_are_counted(site):
    site.configure(connection={"queues": [f"q{n}" for n in range(100)]})
    watcher = Watcher(site)
    watcher.rows()
    site.redis.zadd("rq:finished:q50", dict.fromkeys("abcde", time.time() + 500))
    rows = [watcher.row("q50") for _ in range(11)]
    assert (rows[-1].arrivals, rows[-1].throughput, rows[-1].completed) == (5, 5, 5)


def send_large(watcher, count, size, **options):
    watcher.site.send("quick", os.urandom(size // 2).hex(), **options)
    watcher.flood(count - 1, 10)


@celery_only
@pytest.mark.parametrize("options", [{}, {"countdown": 3600}])
def test_large_messages_between_small_ones_are_read_a_few_at_a_time(watcher, options):
    redis, now = watcher.site.redis, time.time()
    watcher.send_later(3600)
    send_large(watcher, 40, 1 << 20, **options)
    watcher.send_stamped(now - 100)
    before = redis.info("memory")
    redis.config_resetstat()
    row = watcher.row()
    after, stats = redis.info("memory"), redis.info("stats")
    assert (row.depth, row.held) == ((1, 41) if options else (41, 1))
    assert stats["total_net_output_bytes"] < 300_000
    assert after["used_memory_lua"] < before["used_memory_lua"] + 1e6
    assert after["used_memory_peak"] < before["used_memory_peak"] + 15e6


def test_listing_large_jobs_reads_only_their_start(watcher):
    redis = watcher.site.redis
    watcher.rows()
    [small] = watcher.send()
    send_large(watcher, 3, 4 << 20)
    if watcher.site.framework == "celery":
        watcher.prefetch(2)
    redis.config_resetstat()
    page = waiting_jobs(watcher.project, "main", "q")
    assert watcher.row().depth == 4
    assert redis.info("stats")["total_net_output_bytes"] < 200_000
    assert redis.info("memory")["used_memory_lua"] < 1e6
    assert [(job.job, job.cut, job.size > 2e6) for job in page[1:]] == [("jobs.quick", True, True)] * 3
    assert (page[0].id, page[0].cut) == (small, False)
    assert all("raw" not in job.payload for job in page)


@celery_only
def test_huge_messages_are_not_read_at_every_sample(watcher):
    watcher.site.send("quick", "x" * (16 << 20))
    seen = watcher.sample_between()
    watcher.site.redis.config_resetstat()
    watcher.assert_waits_since(*seen)
    assert "cmdstat_lindex" not in watcher.site.redis.info("commandstats")
    watcher.send()
    assert watcher.assert_waits_since(*seen).depth == 2


@celery_only
def test_the_notes_of_many_backlogs_share_one_bound(watcher, monkeypatch):
    monkeypatch.setattr(marks, "_IN_FULL", 1)
    monkeypatch.setattr(lists, "MAX_MARKS", 40)
    monkeypatch.setattr(backlog, "_MAX_RUNS", 40)
    redis, queues, messages = watcher.site.redis, ["a", "b", "c", "d"], list(countdowns(watcher, 30, 3600))
    for queue in queues:
        watcher.send(queue=queue)
    for message in messages:
        for queue in queues:
            redis.lpush(queue, message)
        rows = watcher.rows()
    tracks = [json.loads(text)["lists"]["0"] for text in redis.hmget("watchbill:waits:main", queues)]
    assert sum(len(track["marks"]) for track in tracks) == 40 >= sum(len(track["runs"]) for track in tracks) > 0
    assert [(rows[queue].depth, rows[queue].held) for queue in queues] == [(1, 30)] * 4
