import threading

import pytest
from support.guarding import call, config_of, guards_on, silence
from support.waiting import until

from watchbill.adapters.projects.opening import open_project
from watchbill.core.execution import gate_opener
from watchbill.core.execution.gate_opener import GateOpener
from watchbill.core.ledger import Holds, Terms
from watchbill.core.policies.policy import Policy
from watchbill.core.policies.verdicts import Run
from watchbill.core.process.loop import Loop

LIMITED = Policy(uses=("db",))


class Gates:
    """Three gate openers, whose slow look is so slow that no test can pass by it."""

    def __init__(self, server):
        self.server = server
        downstreams = {"db": {"concurrency": 2}, "api": {"rate": "1/s"}}
        self.guards = guards_on(server, downstreams=downstreams, retry_budget={"min_per_second": 0, "max_hold": 1})
        self.holds = Holds(open_project(config_of(server.url)).ledger("main"))
        self.loops = [self.loop() for _ in range(3)]
        self.threads = [threading.Thread(target=loop.run) for loop in self.loops]

    def loop(self):
        opener = GateOpener(self.holds, self.guards)
        loop = Loop("Opening gates", lambda: opener.lead(loop))
        return loop

    def start(self, policy, **fields):
        attempt = call(policy, **fields)
        assert isinstance(self.guards.admit(attempt), Run)
        return attempt

    def hold(self, policy, id, wait=None, **fields):
        wait = wait or self.guards.admit(call(policy, id=id, **fields))
        terms = Terms(id, "charge", wait.reason, wait.since, gate=wait.gate)
        self.holds.add("q", "rq:queue:q", id.encode(), terms)

    def all_looked_at(self):
        return all(at > self.guards.store.now() + 100 for _, at in self.holds.gates())

    def woken(self):
        return [id.decode() for id in self.server.client.zrange(f"{self.holds.ledger.prefix}due:q", 0, -1)]


@pytest.fixture
def gates(server, monkeypatch):
    monkeypatch.setattr(gate_opener, "SAFETY", 3600)
    made = Gates(server)
    for thread in made.threads:
        thread.start()
    yield made
    for loop in made.loops:
        loop.stop()
    for thread in made.threads:
        thread.join()


def test_a_freed_permit_wakes_the_oldest_job_and_no_other(gates):
    holder, _ = gates.start(LIMITED), gates.start(LIMITED)
    for id in "abc":
        gates.hold(LIMITED, id)
    until(gates.all_looked_at)
    assert gates.woken() == []
    gates.guards.settle(holder, "success")
    assert until(gates.woken) == ["a"]


def test_a_done_key_wakes_all_its_duplicates(gates):
    policy = Policy(idempotency_key="k")
    holder = gates.start(policy)
    for id in "abc":
        gates.hold(policy, id)
    until(gates.all_looked_at)
    gates.guards.settle(holder, "success")
    assert until(gates.woken) == ["a", "b", "c"]


def test_a_lock_that_is_freed_before_the_hold_is_written_still_wakes_it(gates):
    policy = Policy(without_overlapping="k")
    holder = gates.start(policy)
    wait = gates.guards.admit(call(policy))
    gates.guards.settle(holder, "success")
    gates.hold(policy, "a", wait)
    assert until(gates.woken) == ["a"]


def test_time_alone_opens_a_rate_and_ends_a_hold_for_the_budget(gates):
    gates.hold(Policy(), "overdue", retries=1, charged=True)
    verdicts = (gates.guards.admit(call(Policy(uses=("api",)))) for _ in range(1000))
    gates.hold(None, "paced", next(verdict for verdict in verdicts if verdict != Run()))
    until(lambda: sorted(gates.woken()) == ["overdue", "paced"])


def test_a_dead_holders_lock_comes_back_also_after_an_outage(gates, server):
    policy = Policy(without_overlapping="k")
    gates.start(policy, owner="dead")
    gates.hold(policy, "a")
    until(gates.all_looked_at)
    server.client.save()
    server.stop()
    server.start()
    until(lambda: server.client.pubsub_numsub(gates.guards.channel)[0][1])
    assert until(lambda: silence(server, "dead") or gates.woken(), step=0.2) == ["a"]


def test_a_limit_that_only_the_jobs_hosts_have_raised_opens_the_gate(gates, server):
    raised = guards_on(server, downstreams={"db": {"concurrency": 8}})
    gates.start(LIMITED), gates.start(LIMITED)
    assert gates.guards.look("downstream:db", 20).room == 0
    raised.share_limits(30)
    assert gates.guards.look("downstream:db", 20).room == 6
