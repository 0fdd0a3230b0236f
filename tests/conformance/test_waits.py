"""What every adapter must get right about the oldest due job."""

import time

import pytest
from support.waiting import until
from support.watching import Watcher

from watchbill.core.ledger import Holds, Terms
from watchbill.core.redis.endpoint import Endpoint
from watchbill.core.waits import read_status, waiting_jobs


def test_a_queue_that_nobody_declared_is_found_at_once(watcher):
    watcher.site.redis.mset({f"cache:{n}": 1 for n in range(20_000)})
    read_status(watcher.project)
    watcher.send(3, queue="odd name:é")
    [row] = read_status(watcher.project).queues
    assert (row.queue, row.depth, row.held, row.processes, row.runtime_ms) == ("odd name:é", 3, 0, 0, None)


def test_an_emptied_queue_stays_listed_with_no_wait(watcher):
    watcher.send_stamped(time.time() - 100)
    assert watcher.row().wait_s >= 100
    watcher.take()
    assert (watcher.row().depth, watcher.row().wait_s) == (0, 0)


def test_the_wait_is_the_age_of_the_oldest_job(watcher):
    now = time.time()
    for age in (300, 200, 100):
        watcher.send_stamped(now - age)
    for age in (300, 200, 100):
        assert watcher.assert_waits_since(now - age, now - age).wait_exact
        watcher.take()


def test_a_fast_producer_clock_does_not_hide_a_wait(watcher):
    watcher.send_stamped(time.time() + 3600)
    seen = watcher.sample_between()
    until(lambda: watcher.row().wait_s > 0.2)
    assert not watcher.assert_waits_since(*seen).wait_exact


def test_a_slow_producer_clock_raises_no_false_alarm(watcher):
    watcher.rows()
    watcher.send_stamped(time.time() - 3600)
    watcher.assert_waits_since(*watcher.sample_between())


def test_a_moving_backlog_keeps_its_age_across_restarts(watcher):
    seen = []
    for _ in range(5):
        watcher.send_stamped(time.time() + 3600, 10)
        seen.append(watcher.sample_between())
        time.sleep(0.1)
    for bounds in seen:
        watcher.take(5)
        watcher.send(7)
        watcher.restart()
        watcher.assert_waits_since(*bounds)
        watcher.take(5)


def test_a_backlog_keeps_its_age_when_thousands_arrive_between_checks(watcher):
    watcher.send_stamped(time.time() + 3600, 10)
    seen = watcher.sample_between()
    watcher.take(3)
    watcher.send()
    watcher.flood(6000)
    assert watcher.assert_waits_since(*seen).depth == 6008


def test_a_job_that_is_not_due_does_not_wait(watcher):
    watcher.send_later(3600, 3)
    row = watcher.row()
    assert (row.depth, row.wait_s, row.held, row.held_by) == (0, 0, 3, {"countdown": 3})


def test_a_delayed_job_waits_from_its_due_time(watcher):
    sent = time.time()
    watcher.send_later(2)
    latest = time.time() + 2
    until(lambda: watcher.row().wait_s > 0.1)
    row = watcher.assert_waits_since(sent + 1, latest)  # RQ rounds due times down
    assert (row.depth, row.held) == (1, 0)


def test_holds_that_are_due_wait_and_gated_ones_are_held(watcher):
    watcher.send(3)
    holds, now = Holds(watcher.project.ledger("main")), time.time()
    terms = [
        Terms("a", "quick", "backoff", due=now - 20),
        Terms("b", "quick", "backoff", due=now + 3600),
        Terms("c", "quick", "downstream", since=now - 50, gate="db"),
    ]
    for item, held in zip(watcher.take(3), terms, strict=True):
        holds.add("q", watcher.key, item, held)
    row = watcher.assert_waits_since(now - 50, now - 50)
    assert (row.depth, row.held) == (1, 2)
    assert 20 <= row.overdue_s < row.wait_s


def test_watching_needs_only_reads_on_the_frameworks_keys(site):
    Watcher(site).send_stamped(time.time() - 100, 2)
    if site.redis.info()["redis_version"] < "7":
        pytest.skip("read-only key patterns came with Redis 7")
    site.redis.execute_command("ACL SETUSER watcher on >pw %R~* ~watchbill:* +@all -@dangerous -@pubsub")
    before = {key: site.redis.dump(key) for key in site.redis.scan_iter()}
    watcher = Watcher(site, endpoint=Endpoint.from_url(site.url.replace("//", "//watcher:pw@")))
    status = watcher.sampler.sample()
    assert (status.queues[0].depth, status.warnings, status.unreachable) == (2, [], {})
    assert {key: site.redis.dump(key) for key in before} == before
    assert all(
        site.redis.ttl(key) > 0 and key.startswith(b"watchbill:") for key in {*site.redis.scan_iter()} - {*before}
    )


def test_a_full_redis_is_still_watched(watcher):
    watcher.send_stamped(time.time() + 3600)
    watcher.site.redis.config_set("maxmemory", 1)
    watcher.assert_waits_since(*watcher.sample_between())
    until(lambda: watcher.row().wait_s > 0.2)
    assert "cannot be saved" in watcher.sampler.sample().warnings[0]


def test_an_outage_is_unknown_and_not_an_empty_queue(watcher):
    watcher.send()
    watcher.rows()
    watcher.site.server.stop()
    status = watcher.sampler.sample()
    assert set(status.unreachable) == {"main", "store"}
    assert [(row.queue, row.depth, row.wait_s) for row in status.queues] == [("q", None, None)]
    watcher.site.server.start()
    assert watcher.row().depth == 0


def test_a_deep_queue_takes_no_more_commands_than_a_shallow_one(watcher):
    watcher.send(100)
    shallow = watcher.commands_per_sample()
    watcher.flood(30_000)
    assert watcher.commands_per_sample() <= shallow + 15
    assert watcher.row().depth == 30_100


def test_waiting_jobs_are_listed_in_order(watcher):
    ids = watcher.send(5)
    page = waiting_jobs(watcher.project, "main", "q", 1, 3)
    assert [(job.id, job.job) for job in page] == [(id, "jobs.quick") for id in ids[1:4]]
    assert "j1" in str(page[0].payload)
