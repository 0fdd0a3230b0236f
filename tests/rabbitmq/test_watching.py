"""What a sample shows of queues on RabbitMQ, beside stock workers."""

import json
import time
from itertools import pairwise

import amqp
import kombu
import pytest
from support.rabbit_watching import RabbitWatcher
from support.waiting import until

from watchbill.adapters.celery.attempt.stamps import _stamp
from watchbill.adapters.celery.messages import ENQUEUED_AT
from watchbill.core.diagnosis import diagnose_queue


def declare(rabbit, name, messages=0, timestamp=None, **options):
    with rabbit.connect() as connection:
        channel = connection.channel()
        channel.queue_declare(name, **{"durable": True, "auto_delete": False, **options})
        channel.confirm_select()
        for _ in range(messages):
            channel.basic_publish_confirm(amqp.Message("{}", timestamp=timestamp), "", name)


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_watching_takes_no_message_and_creates_no_queue(rabbit_site, rabbit, kind):
    declare(rabbit, "q", 3, arguments={"x-queue-type": kind})
    watcher, began = RabbitWatcher(rabbit_site, rabbit.url, "[waits]\nq = 60\nelsewhere = 5"), time.time()
    watcher.sample()
    seen = time.time()
    for _ in range(25):  # a quorum queue deletes a job that is put back 20 times
        before, rows = time.time(), watcher.sample()
    assert rows.keys() == {"q"}
    row = rows["q"]
    assert (row.depth, row.wait_exact, row.processes, row.held) == (3, False, 0, None)
    assert before - seen - 0.01 <= row.wait_s <= time.time() - began
    assert diagnose_queue(watcher.project, row, watcher.status).cause == "no_workers"
    assert rabbit.depth("elsewhere") is rabbit.depth("celery") is None
    with rabbit.connect() as connection:
        channel = connection.channel()
        assert [channel.basic_get("q").delivery_info["redelivered"] for _ in range(3)] == [False] * 3


def test_jobs_that_a_stock_worker_has_prefetched_wait_and_its_countdowns_and_running_jobs_do_not(rabbit_site, rabbit):
    site = rabbit_site
    site.celery_conf["task_acks_late"] = True
    site.send("quick", "later", countdown=600)
    site.send("gated", "long")
    site.stock_worker(queue="q,other")
    until(lambda: site.tags("start"))
    watcher = RabbitWatcher(site, rabbit.url)  # nothing names the queues but the worker
    row = watcher.row_when(lambda row: row.running)
    assert (row.depth, row.wait_s, row.wait_exact, row.processes, row.running) == (0, 0, True, 1, 1)

    sent = time.time()
    site.send_many("quick", [("a",), ("b",)])
    row = watcher.row_when(lambda row: row.wait_s > 1)
    assert row.wait_s <= time.time() - sent
    assert (rabbit.depth("q"), row.depth, row.prefetched, row.wait_exact) == (0, 2, 2, False)
    other = watcher.sample()["other"]
    assert (other.depth, other.running, other.busy_elsewhere) == (0, 0, 1)

    site.raise_flag("go")
    watcher.row_when(lambda row: (row.depth, row.wait_s, row.running) == (0, 0, 0) and row.throughput)


def test_a_consumer_that_does_not_say_what_it_holds_leaves_even_an_empty_queue_a_lower_bound(rabbit_site, rabbit):
    declare(rabbit, "q", 2)
    watcher = RabbitWatcher(rabbit_site, rabbit.url, queues=["q"])
    with rabbit.connect() as connection, kombu.Consumer(connection, [kombu.Queue("q")], prefetch_count=2):
        row = watcher.row_when(lambda row: row.depth == 0)
        assert (row.wait_s, row.wait_exact, row.processes, row.consumers) == (0, False, None, 1)
        declare(rabbit, "q", 1)
        row = watcher.row_when(lambda row: row.wait_s > 1)
        assert diagnose_queue(watcher.project, row, watcher.status).cause != "no_workers"


def test_the_management_api_adds_the_queues_that_hold_jobs_and_the_heads_stamp(rabbit_site, rabbit):
    now = int(time.time())
    declare(rabbit, "old", 2, now - 300, arguments={"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
    declare(rabbit, "later", 1, now + 300)
    for name in ("dead", "celery_delayed_3", "shop_celery_delayed_27", "celeryev.1", "w@host.celery.pidbox"):
        declare(rabbit, name, 1)
    declare(rabbit, "results", 1, arguments={"x-expires": 60_000})
    watcher = RabbitWatcher(rabbit_site, rabbit.url, management_url=f"http://127.0.0.1:{rabbit.node.http_port}/api/")
    row = watcher.row_when(lambda row: row.wait_exact, "old")
    assert 299 <= row.wait_s <= time.time() - now + 300
    row = watcher.row_when(lambda row: row.held, "later")
    assert (row.depth, row.wait_s, watcher.status.warnings) == (0, 0, [])
    assert watcher.sample().keys() == {"old", "later"}
    management = watcher.project.connections["main"].transport.management
    assert (management.dead_letter_target("old"), management.dead_letter_target("later")) == (("", "dead"), None)


def test_the_stamp_is_when_a_job_begins_to_wait():
    plain, later, own, began = {}, {}, {"timestamp": 5}, int(time.time())
    _stamp({}, properties=plain)
    _stamp({"eta": "2100-01-01T00:00:00"}, properties=later)
    _stamp({}, properties=own)
    assert began <= plain["timestamp"] <= time.time()
    assert (later, own) == ({"timestamp": 4102444800}, {"timestamp": 5})


def test_the_stamp_of_the_job_in_the_inbox_is_the_wait(rabbit_site, rabbit):
    declare(rabbit, "q", 4)
    watcher, sent = RabbitWatcher(rabbit_site, rabbit.url, queues=["q"]), time.time() - 100
    headers = {"id": "1", "task": "jobs.quick", ENQUEUED_AT: sent}
    [inbox] = watcher.project.connections["main"].transport.lists("q")
    rabbit_site.redis.lpush(inbox, json.dumps({"body": "", "headers": headers, "properties": {}}))
    row = watcher.sample()["q"]
    assert (row.depth, row.wait_exact) == (5, True)
    assert 100 <= row.wait_s <= time.time() - sent


@pytest.mark.slow
def test_a_worker_that_accepts_no_json_survives_being_asked(rabbit_site, rabbit):
    site = rabbit_site
    site.celery_conf |= {"accept_content": ["pickle"], "task_serializer": "pickle"}
    site.stock_worker()
    site.send("quick", "before")
    until(lambda: site.tags("end"))
    row = RabbitWatcher(site, rabbit.url, queues=["q"]).sample()["q"]
    assert (row.consumers, row.processes, row.wait_exact) == (1, None, False)
    site.send("quick", "after")
    until(lambda: site.tags("end", "after"))


@pytest.mark.slow
@pytest.mark.parametrize("source", ["workers", "management", "depth"])
def test_a_moving_backlog_is_never_said_to_be_older_than_it_is(rabbit_site, rabbit, source):
    """Jobs arrive at twice the pace of the worker."""
    site, sent = rabbit_site, []
    site.celery_conf["worker_enable_remote_control"] = source == "workers"
    api = rabbit.management_url if source == "management" else ""
    site.stock_worker()
    site.send("quick", "first")
    until(lambda: site.tags("end"))
    watcher = RabbitWatcher(site, rabbit.url, "[waits]\nq = 3", management_url=api)
    while len(sent) < 200:
        for number in range(len(sent), round(10 * (time.time() - sent[0])) if sent else 1):
            sent.append(time.time())
            site.send("sleep", f"j{number}", 0.2)
        started, row = len(site.tags("start", "j")), watcher.sample()["q"]
        true = time.time() - sent[min(started, len(sent) - 1)]
        assert (row.wait_s or 0) <= true + 1
        time.sleep(0.3)
    if source == "depth":
        assert row.wait_s is None or row.wait_s > 3
    else:
        # A job is first seen up to a sample late, and `true` is taken up to a sample after the reading.
        slowest_sample = max(later - earlier for earlier, later in pairwise(sent))
        assert row.wait_s >= true - {"workers": 3, "management": 7}[source] - 2 * slowest_sample
        assert row.throughput > 50
