"""A failover by name: the old primary stays up as a replica, and keeps its clients."""

import threading

import pytest
from redis import ConnectionError as RedisConnectionError
from support.failover import NamedRedis
from support.trouble import REPEATABLE
from support.waiting import until

from watchbill.core.fleet.controls import Order
from watchbill.core.operations import ordering
from watchbill.core.redis import demotion
from watchbill.core.redis.endpoint import Endpoint


@pytest.fixture
def server(tmp_path):
    with NamedRedis(tmp_path / "redis") as running:
        yield running


def test_a_refused_write_moves_every_connection_of_the_process(server, monkeypatch):
    monkeypatch.setattr(demotion, "ROLE_CHECK_EVERY", float("inf"))
    writer, listener = (Endpoint.from_url(server.url).connect(None) for _ in range(2))
    news, ended = listener.pubsub(), threading.Event()
    news.subscribe("news")

    def listen():
        with pytest.raises(RedisConnectionError):
            list(news.listen())
        ended.set()

    threading.Thread(target=listen, daemon=True).start()
    writer.set("key", 1)
    server.fail_over()
    with pytest.raises(RedisConnectionError, match="takes no writes"):
        writer.eval("return redis.call('SET', 'key', 2)", 0)
    until(ended.is_set)
    assert writer.incr("key") == 2


def test_a_client_that_only_reads_moves_too(server):
    reader = Endpoint.from_url(server.url).connect()
    reader.ping()
    server.fail_over()
    until(lambda: reader.info("replication")["role"] == "master")


def test_a_fleet_goes_on_after_a_failover_though_the_name_moves_late(fleet, site, server):
    site.celery_conf["result_backend"] = site.url
    fleet.configure(REPEATABLE)
    run = fleet.start()
    fleet.serves("before")
    if site.framework == "rq":
        id, _ = fleet.running("gated", "first")
        site.queue().enqueue("jobs.quick", "second", depends_on=id)
    else:
        second = site.celery().signature("jobs.quick", ["second"], immutable=True, queue="q")
        id, _ = fleet.running("gated", "first", chain=[second])
    server.swap_roles()
    site.raise_flag("go")
    fleet.says(run, "Lost Redis at")
    fleet.says(run, "takes no writes")
    server.move_name()
    # Cut off, the old primary no longer passes on what is published on the new one.
    server.replica.client.replicaof("127.0.0.1", server.replica.port)
    fleet.says(run, "Reconnected to Redis at")
    until(lambda: server.primary.client.pubsub_numpat())  # the framework's remote control listens there
    fleet.project = site.project()
    fleet.finishes_once("first")
    fleet.finishes_once("second")
    fleet.send_in(1, "quick", "scheduled")
    fleet.finishes_once("scheduled")
    if site.framework == "rq":
        assert site.queue().fetch_job(id).return_value() == "first"
    else:
        assert b'"SUCCESS"' in site.redis.get(f"celery-task-meta-{id}")
        assert until(lambda: site.celery().control.ping(limit=1))
    order = Order(action="scale", supervisor="pool", processes=1)
    [answer] = ordering.give(fleet.project, order, until(lambda: ordering.masters(fleet.project, True)), 60)
    assert answer.error is None


@pytest.mark.parametrize("framework", ["celery"])
def test_a_failover_that_drops_the_last_writes_repeats_only_the_job_whose_claim_it_dropped(fleet, site, server):
    fleet.configure(REPEATABLE, processes=2)
    fleet.start()
    fleet.running("gated", "end dropped", "first")
    fleet.running("gated", "untouched")
    site.send("gated", "claim dropped")
    with server.losing_writes():
        site.raise_flag("first")
        until(lambda: site.tags("start", "claim dropped"))
    fleet.project = site.project()
    site.raise_flag("go")
    until(lambda: len(site.tags("end")) >= 4)
    fleet.settle()
    assert sorted(site.tags("end")) == ["claim dropped", "claim dropped", "end dropped", "untouched"]
    assert fleet.failed() == []


@pytest.mark.parametrize("framework", ["rq"])
@pytest.mark.slow
def test_alive_fails_for_as_long_as_the_name_leads_to_a_replica(fleet, site, server):
    fleet.configure()
    fleet.start("a")
    site.env["WATCHBILL_HOST"] = "a"
    server.swap_roles()
    until(lambda: "takes no writes" in str(site.ask("alive")["problems"]), step=8)
    server.move_name()
    until(lambda: site.run("watchbill", "alive").returncode == 0, step=1)
    fleet.serves()
