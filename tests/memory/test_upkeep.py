"""What every worker does in the background, on a Redis that is full, has lost records, or has many queues."""

import contextlib
import json
import time

import pytest
from support.failing import text_of
from support.failover import NamedRedis
from support.guarding import PREFIX, call, config_of, guards_on, keys_without_expiry, silence
from support.waiting import until

from watchbill.adapters.projects.opening import open_project
from watchbill.core.config import Config
from watchbill.core.execution.hold_releaser import HoldReleaser
from watchbill.core.execution.lost_own_workers import fail_orphans, receipt_for
from watchbill.core.execution.services import Services
from watchbill.core.job import JobInfo
from watchbill.core.ledger import Filter, Holds, Terms
from watchbill.core.policies.policy import Policy
from watchbill.core.policies.verdicts import Duplicate, Receipt, Run

KEYED = Policy(idempotency_key="charge:{account}")
LIMITED = Policy(uses=("db",))
TABLES = {"downstreams": {"db": {"concurrency": 1}}, "retry_budget": {"min_per_second": 0, "ratio": 1}}


def services_on(url, name="main", **others):
    connections = {each: {"adapter": "celery", "url": at} for each, at in {name: url, **others}.items()}
    config = Config.model_validate({"connections": connections, "store": {"url": url}, **TABLES})
    return Services(open_project(config), name)


@contextlib.contextmanager
def releasing(services):
    loops = HoldReleaser(services).start()
    yield
    for loop in loops:
        loop.stop()


def hold_behind_a_permit(services, id):
    holder = call(LIMITED)
    assert services.guards.admit(holder) == Run()
    services.guards.keep_alive(holder.owner, 3600)
    wait = services.guards.admit(call(LIMITED, id=id))
    Holds(services.ledger).add("q", "q", id.encode(), Terms(id, "charge", wait.reason, gate=wait.gate))
    return holder


def test_gates_open_and_budgets_work_on_a_full_redis(server):
    services = services_on(server.url)
    holder = hold_behind_a_permit(services, "held")
    server.client.config_set("maxmemory", 1)
    with releasing(services):
        services.guards.settle(holder, "success")
        until(lambda: server.client.lrange("q", 0, -1) == [b"held"])
    before = services.guards.budgets()[0]
    assert services.guards.admit(call()) == Run()
    assert services.guards.spend(call())
    after = services.guards.budgets()[0]
    assert (after.first_attempts, after.retries) == (before.first_attempts + 1, before.retries + 1)


def test_holds_are_released_after_a_failover_by_name(tmp_path):
    with NamedRedis(tmp_path) as server:
        services = services_on(server.url)
        with releasing(services):
            services.guards.settle(hold_behind_a_permit(services, "before"), "success")
            until(lambda: server.client.rpop("q") == b"before")
            server.fail_over()
            others = services_on(server.primary.url)
            others.guards.settle(hold_behind_a_permit(others, "after"), "success")
            until(lambda: others.ledger.redis.rpop("q") == b"after")


def test_idle_queues_cost_nothing_each_and_a_missing_hold_is_reported_once(server, caplog):
    services = services_on(server.url)
    holds, now = Holds(services.ledger), time.time()
    for n in range(300):
        holds.add(f"q{n}", f"q{n}", b"later", Terms(f"later{n}", "job", "countdown", due=now + 3600))
    holds.add("q7", "q7", b"lost", Terms("lost", "job", "countdown", due=now))
    server.client.delete(f"{services.ledger.prefix}hold:lost")
    holds.add("q8", "q8", b"soon", Terms("soon", "job", "countdown", due=now + 0.5))

    def calls(name=None):
        stats = server.client.info("commandstats")
        return stats[f"cmdstat_{name}"]["calls"] if name else sum(each["calls"] for each in stats.values())

    with releasing(services):
        until(lambda: server.client.llen("q8") and calls("zmscore") >= 3)
        commands, rounds = calls(), calls("zmscore")
        until(lambda: calls("zmscore") >= rounds + 3)
        assert calls() - commands - calls("info") < 3 * 150
    assert sum("lost" in record.getMessage() for record in caplog.records) == 1


def test_results_are_bounded_and_their_keys_are_not(server, caplog):
    server.client.config_set("maxmemory", "10mb")
    guards, result = guards_on(server), text_of(100_000).encode()
    for account in range(150):
        attempt = call(KEYED, account)
        guards.admit(attempt)
        guards.settle(attempt, "success", result if account else b"small")
    assert sum(server.client.memory_usage(key, samples=0) for key in server.client.keys(f"{PREFIX}*")) < 2**20
    answers = [guards.admit(call(KEYED, account)) for account in range(150)]
    kept = 149 - guards.evicted_results()
    assert kept >= 5
    assert answers == [Duplicate(each, False) for each in [b"small", *[None] * (149 - kept), *[result] * kept]]
    assert "the result was evicted" in caplog.text
    assert keys_without_expiry(server) == []


def test_an_expired_result_leaves_its_room_to_those_that_last(server):
    server.client.config_set("maxmemory", "10mb")
    guards, result = guards_on(server), text_of(300_000).encode()
    for account, ttl in enumerate([3600, 0.001, 0.001, 0.001]):
        attempt = call(Policy(idempotency_key="charge:{account}", idempotency_ttl=ttl), account)
        guards.admit(attempt)
        guards.settle(attempt, "success", result)
        settled = guards.store.now()
        until(lambda settled=settled: guards.store.now() > settled + 0.02)
    assert guards.admit(call(KEYED, 0)).result == result


def orphan(server, services, id, *, as_released=False):
    receipt = receipt_for(services, "q", "q", b"payload\nof " + id.encode(), JobInfo(id, "charge"), ())
    if as_released:
        head, _, item = receipt.data.partition(b"\n")
        head = {name: value for name, value in json.loads(head).items() if name != "ledger"}
        receipt = Receipt(receipt.place, json.dumps(head).encode() + b"\n" + item)
    attempt = call(KEYED, id, id=id, receipt=receipt)
    services.guards.admit(attempt)
    silence(server, "host")
    services.guards.reap()
    if as_released:
        server.client.delete(f"{PREFIX}places")
    return attempt


@pytest.mark.parametrize("as_released", [False, True])
def test_a_renamed_connection_lists_the_jobs_of_its_dead_workers(server, as_released):
    orphan(server, services_on(server.url, "old"), "cut", as_released=as_released)
    unrelated = Services(open_project(config_of(server.url)), "main")
    assert not fail_orphans(unrelated)
    renamed = services_on(server.url, "new")
    assert [fail_orphans(renamed), fail_orphans(renamed)] == [True, False]
    assert [(job.id, job.reason) for job in renamed.failed.matching(Filter())] == [("cut", "in_doubt")]
    assert renamed.failed.retry("cut")
    assert server.client.lrange("q", 0, -1) == [b"payload\nof cut"]


def test_connections_that_swap_names_list_their_own_jobs(server):
    second = server.url.removesuffix("0") + "1"
    orphan(server, services_on(server.url, "a", b=second), "cut")
    swapped = services_on(server.url, "b", a=second)
    assert not fail_orphans(Services(swapped.project, "a"))
    assert fail_orphans(swapped)


def test_a_missing_receipt_is_reported_once(server, caplog):
    services = services_on(server.url)
    server.client.delete(f"{PREFIX}receipt:{orphan(server, services, 'cut').token}")
    assert [fail_orphans(services), fail_orphans(services)] == [False, False]
    assert caplog.text.count("its receipt is gone") == 1
