"""What `watchbill run` refuses on RabbitMQ, and which Redis it records jobs in."""

import pytest
from celery import Celery
from kombu import Queue
from support.waiting import until

from watchbill.adapters.celery.application import amqp_transport_of
from watchbill.adapters.celery.transports.amqp.store import store_of
from watchbill.core.redis.durability import weakness
from watchbill.core.redis.endpoint import Endpoint
from watchbill.core.redis.no_redis import NO_REDIS
from watchbill.core.redis.private_server import free_port


def refusal(site):
    site.configure(max_processes=1)
    answer = site.run("watchbill", "run")
    assert (answer.returncode, "Traceback" in answer.stderr, "s3cret" in answer.stderr) == (2, False, False), answer
    return " ".join(answer.stderr.split())


@pytest.mark.slow
def test_a_store_that_could_lose_jobs_is_refused_with_the_fix(site):
    site.redis.config_set("appendonly", "no")
    assert "Set `appendonly yes`, or give it a replica" in refusal(site)
    site.names_store = False
    assert "Set [store] url" in refusal(site)


def test_which_stores_could_lose_jobs(server):
    def with_settings(policy, maxmemory):
        server.client.config_set("maxmemory-policy", policy)
        server.client.config_set("maxmemory", maxmemory)
        return weakness(server.client)

    assert "appendonly" in with_settings("noeviction", 0)
    server.client.config_set("appendonly", "yes")
    assert [with_settings("noeviction", 10**9), with_settings("volatile-lru", 0)] == [None, None]
    assert "noeviction" in with_settings("allkeys-lru", 0)
    assert "noeviction" in with_settings("volatile-lru", 10**9)


@pytest.mark.slow
def test_queue_arguments_that_differ_are_named(site, rabbit):
    with rabbit.connect() as connection:
        Queue("q", max_priority=5)(connection.channel()).declare()
    assert "inequivalent arg 'x-max-priority' for queue 'q'" in refusal(site)


@pytest.mark.parametrize(
    ("permissions", "named"),
    [
        ({"read": "^(?!q$).*"}, "'q'"),
        ({"write": "^(?!amq.default).*"}, "'amq.default'"),
        pytest.param({"configure": "^q$"}, "pidbox", marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_a_missing_permission_is_named(site, rabbit, permissions, named):
    site.run_on(rabbit.add_user(**permissions))
    site.celery_conf["task_queues"] = {"q": {"exchange": "jobs" if "read" in permissions else "q"}}
    said = refusal(site)
    assert (named in said, "set_permissions" in said) == (True, True), said


@pytest.mark.slow
def test_the_result_backend_is_the_store_and_a_failover_list_and_tls_are_followed(site, rabbit):
    dead = rabbit.tls_url.replace(str(rabbit.node.tls_port), str(free_port()))
    site.add_module("tls", f"from celery_site import app\napp.conf.broker_url = {f'{dead};{rabbit.tls_url}'!r}")
    site.add_module("ca", f"from celery_site import app\napp.conf.broker_use_ssl = dict(ca_certs='{rabbit.node.cert}')")
    site.names_store, site.celery_conf["result_backend"] = False, site.url
    site.configure(max_processes=1)
    site.start()
    app = site.celery()
    chain = app.signature("jobs.quick", ["first"], queue="q") | app.signature("jobs.quick", queue="q")
    assert chain.delay().get(60) == "first"
    until(lambda: site.redis.keys("watchbill:celery@amqp*:receipts:q"))


def test_the_store_is_read_from_the_result_backend():
    def store(backend, **conf):
        return store_of(None, Celery(set_as_current=False, backend=backend, changes=conf))

    assert store("redis://:pw@cache:1/2") == Endpoint.from_url("redis://:pw@cache:1/2")
    assert store("rediss://cache:1/2?ssl_cert_reqs=required").options["ssl"]
    assert store("redis+socket:///tmp/redis.sock").options["path"] == "/tmp/redis.sock"
    sentinel = store("sentinel://a:1/3;sentinel://b:2/3", result_backend_transport_options={"master_name": "m"})
    assert (sentinel.sentinels, sentinel.master, sentinel.db) == ((("a", 1), ("b", 2)), "m", 3)
    assert [store("rpc://"), store(None), store("cache+memory://")] == [NO_REDIS] * 3


def test_two_brokers_or_vhosts_never_share_a_ledger_or_an_inbox():
    def places(url):
        connection = amqp_transport_of(Celery(set_as_current=False, broker=url), None).connection()
        return connection.ledger_address.prefix("watchbill"), *connection.transport.lists("q")

    different = [places(url) for url in ("amqp://a/one", "amqp://a/two", "amqp://b/one", "amqp://a:5673/one")]
    assert len({key for each in different for key in each}) == 8
    assert places("amqp://user:secret@a:5672/one") == different[0]
