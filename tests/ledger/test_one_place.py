"""Whatever two hosts and an operator do, in any order, each job is in exactly one place."""

from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from support.ledgers import ANY_CRASH, HOST_LOST_ONLY, NEVER

from watchbill.core.ledger import Lease

HOSTS = st.integers(0, 1)
HOLDS = st.sampled_from(
    [
        ("backoff", {"due": 1}),
        ("countdown", {"due": 4e9}),
        ("overlap", {"gate": "g"}),
        ("rate_limit", {}),
        ("fast_lane", {}),
    ]
)
has_claims = precondition(lambda self: self.seen)


class Fleet(RuleBasedStateMachine):
    def __init__(self, bench):
        super().__init__()
        bench.redis.flushall()
        self.bench, self.leases = bench, [Lease(bench.ledger, 600) for _ in range(2)]
        self.sent, self.done = [], []
        self.seen = []  # every (lease, claim) that there ever was, so that stale owners act too

    def pick(self, data):
        return data.draw(st.sampled_from(self.seen[-4:]))

    @initialize()
    def send(self):
        self.sent = self.bench.send(6)

    @rule(host=HOSTS, jobs=st.integers(1, 2))
    def claim(self, host, jobs):
        self.seen += [(self.leases[host], claim) for claim in self.bench.claim(self.leases[host], jobs)]

    @has_claims
    @rule(data=st.data(), crashes=st.sampled_from([NEVER, HOST_LOST_ONLY, ANY_CRASH]))
    def start(self, data, crashes):
        lease, claim = self.pick(data)
        self.bench.start(claim, crashes, lease)

    @has_claims
    @rule(data=st.data())
    def finish(self, data):
        lease, claim = self.pick(data)
        if lease.finish(claim.token) == "ok":
            self.done.append(claim.info.id)

    @has_claims
    @rule(data=st.data(), end=st.sampled_from(["front", "back"]))
    def put_back(self, data, end):
        lease, claim = self.pick(data)
        lease.put_back(claim.token, end)

    @has_claims
    @rule(data=st.data(), kind=HOLDS)
    def hold(self, data, kind):
        lease, claim = self.pick(data)
        self.bench.hold(claim, kind[0], lease, **kind[1])

    @has_claims
    @rule(data=st.data(), cause=st.sampled_from(["crash", "host_lost", "interrupt", "final"]))
    def recover(self, data, cause):
        lease, claim = self.pick(data)
        if lease.recover(claim.token, cause) == "failed":
            assert self.bench.fail(claim, lease)

    @rule(host=HOSTS)
    def lose_host(self, host):
        lost, other = self.leases[host], self.leases[1 - host]
        self.bench.lapse(lost)
        self.seen += [(other, other.inspect(token).claim) for token in sorted(other.adopt(lost.id))]

    @rule()
    def open_gates(self):
        self.bench.holds.wake("g", 1, 1)
        for line in self.bench.holds.rate_limit_lines():
            self.bench.holds.give_turns(line, 1)

    @rule()
    def promote(self):
        self.bench.holds.promote("q")

    @rule()
    def release(self):
        self.bench.holds.hand_back()

    @rule()
    def retry_failed(self):
        for id in self.bench.failed_ids():
            assert self.bench.failed.retry(id)

    @invariant()
    def each_job_is_in_one_place(self):
        bench = self.bench
        claimed = [lease.inspect(token).claim.info.id for lease in self.leases for token in lease.renew([]).owned]
        held, listed, summary = [job.id for job in bench.holds.page("q")], bench.listed(), bench.summary()
        scheduled = [id.decode() for id in bench.redis.zrange("rq:scheduled:q", 0, -1)]
        places = [*listed, *claimed, *held, *scheduled, *bench.failed_ids(), *self.done]
        assert Counter(places) == Counter(self.sent)
        assert (summary.listed, summary.running, sum(summary.held_by.values())) == tuple(
            map(len, (listed, claimed, held))
        )


def test_a_job_is_always_in_exactly_one_place(bench):
    run_state_machine_as_test(lambda: Fleet(bench), settings=settings(max_examples=30, stateful_step_count=40))
