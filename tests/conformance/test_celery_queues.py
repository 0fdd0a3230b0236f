"""The places where a Celery job can wait."""

import time

import pytest
from support.waiting import until
from support.watching import Watcher

from watchbill.core.waits import waiting_jobs

pytestmark = pytest.mark.parametrize("framework", ["celery"])


def test_priorities_a_custom_separator_and_a_key_prefix_make_one_queue(site):
    options = {"sep": ":", "priority_steps": list(range(10)), "global_keyprefix": "shop[1]*"}
    site.celery_conf["broker_transport_options"] = options
    watcher, now = Watcher(site, sep=":", priority_steps=tuple(range(10))), time.time()
    watcher.send_stamped(now - 90, priority=7)
    watcher.send_stamped(now - 10, 2, priority=1)
    assert watcher.assert_waits_since(now - 90, now - 90).depth == 3
    assert list(watcher.rows()) == ["q"]


def test_only_work_queues_are_found(watcher):
    site = watcher.site
    for queue in ("q", "celeryev.abc", "x.reply.celery.pidbox", "6fa459ea-ee8a-3ca4-894e-db77e160355e"):
        watcher.send(queue=queue)
    site.redis.rpush("sessions", "abc", '{"body": 1}')
    site.celery_conf["broker_transport_options"] = {"global_keyprefix": "other:"}
    watcher.send(queue="theirs")
    assert list(watcher.rows()) == ["q"]


def test_a_due_job_among_countdowns_is_waiting(watcher):
    now = time.time()
    watcher.send_later(3600)
    watcher.flood(1500)
    watcher.send_stamped(now - 40)
    watcher.send_later(3600)
    watcher.flood(700)
    for _ in range(2):
        row = watcher.assert_waits_since(now - 40, now - 40)
        assert (row.depth, row.held) == (1, 2202)
        watcher.restart()
    watcher.take(1502)
    row = watcher.row()
    assert (row.depth, row.held, row.wait_s) == (0, 701, 0)


def test_countdowns_that_a_worker_restores_are_not_waiting(watcher):
    watcher.send_later(3600, 5)
    taken = watcher.take(5)
    watcher.send(2)
    seen = watcher.sample_between()
    watcher.site.redis.rpush(watcher.key, *taken)
    row = watcher.assert_waits_since(*seen)
    assert (row.depth, row.held) == (2, 5)


def test_an_unreadable_message_waits_like_any_other(watcher):
    watcher.site.redis.lpush("q", b"\xff not a message")
    watcher.send()
    assert watcher.assert_waits_since(*watcher.sample_between()).depth == 2


@pytest.mark.parametrize("left_in_list", [0, 2])
def test_being_prefetched_does_not_reset_a_wait(watcher, left_in_list):
    ids = watcher.send(3)
    seen = watcher.sample_between()
    time.sleep(0.2)
    watcher.send(left_in_list)
    watcher.rows()
    watcher.take()
    watcher.prefetch(2)
    for _ in range(2):
        assert watcher.assert_waits_since(*seen).depth == 2 + left_in_list
        watcher.restart()
    assert [job.id for job in waiting_jobs(watcher.project, "main", "q", 0, 2)] == ids[1:]


def test_a_worker_that_restores_its_prefetched_jobs_resets_no_wait(watcher):
    redis = watcher.site.redis
    watcher.send(3)
    seen = watcher.sample_between()
    messages = redis.lrange("q", 0, -1)
    watcher.prefetch(3)
    until(lambda: watcher.row().wait_s > 0.2)
    redis.delete("unacked", "unacked_index")
    redis.rpush("q", *messages)
    assert watcher.assert_waits_since(*seen).depth == 3


def test_a_queue_whose_jobs_are_all_prefetched_is_found_at_once(watcher):
    watcher.send(2)
    watcher.prefetch(2)
    watcher.site.redis.delete(*watcher.site.redis.scan_iter("_kombu*"))
    assert watcher.row().depth == 2


def test_a_prefetched_job_is_found_among_many_countdowns(watcher):
    watcher.send_later(3600, 550)
    watcher.send()
    watcher.send_later(3600, 550)
    watcher.prefetch(1101)
    for _ in range(3):
        row = watcher.row()
        assert (row.depth, row.held) == (1, 1100)


def test_a_stock_workers_prefetched_jobs_wait_and_its_countdowns_do_not(watcher):
    site = watcher.site
    site.stock_worker()
    site.send("gated", "first")
    until(lambda: site.events("start"))
    sent = time.time()
    watcher.send_later(3600)
    watcher.send(2)
    until(lambda: site.redis.hlen("unacked") == 3 and not site.redis.llen("q"))
    row = watcher.assert_waits_since(sent, time.time())
    assert (row.depth, row.held, row.processes) == (2, 1, None)


def test_a_running_job_that_is_acked_late_is_not_waiting(site):
    site.celery_conf["task_acks_late"] = True
    site.configure()
    site.stock_worker()
    site.send("gated", "long")
    until(lambda: site.events("start"))
    [row] = [row for row in site.ask("status")["queues"] if row["queue"] == "q"]
    assert site.redis.hlen("unacked") == 1
    assert (row["depth"], row["wait_s"]) == (0, 0)


def test_acks_late_on_a_base_class_in_another_module_is_known_while_only_watching(site):
    (site.folder / "bases.py").write_text("from celery import Task\nclass Careful(Task):\n    acks_late = True\n")
    (site.folder / "billing.py").write_text(
        "from bases import Careful\nfrom celery_site import app\n@app.task(base=Careful)\ndef charge(tag): pass\n"
    )
    site.celery_conf["imports"] = ["billing"]
    watcher = Watcher(site)
    watcher.send_stamped(time.time() - 100, job="billing.charge")
    watcher.prefetch()
    [row] = [row for row in site.ask("status")["queues"] if row["queue"] == "q"]
    assert (row["depth"], row["wait_s"]) == (0, 0)


def test_what_a_dead_worker_had_taken_is_not_counted_as_prefetched(watcher):
    watcher.send(3)
    watcher.prefetch(2)
    assert (watcher.row().depth, watcher.row().prefetched) == (3, 0)
    with watcher.site.redis.pubsub() as worker:
        worker.psubscribe("/0.celery.pidbox")
        until(lambda: watcher.row().prefetched == 2)
