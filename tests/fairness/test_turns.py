"""The ledger's lines that go by turns, driven by hand."""

import random

import pytest
from support.ledgers import Bench

from watchbill.core.ledger import Terms
from watchbill.core.ledger.lease import NextClaimPlan
from watchbill.core.ledger.unsorted import Unsorted


class Turns(Bench):
    """A job is known by its value and its number within that, as in "a2"."""

    def __init__(self, site):
        super().__init__(site)
        self.labels, self.unsorted = {}, Unsorted(self.ledger)

    def arrive(self, values):
        for value, id in zip(values, self.send(len(values)), strict=True):
            self.labels[id] = f"{value}{sum(label[0] == value for label in self.labels.values()) + 1}"

    def terms(self, info, reason, gate=None, since=None):
        return Terms(info.id, info.name, reason, since, gate=gate, value=self.labels[info.id][0])

    def sort(self, values="", reason="turn", **terms):
        self.arrive(values)
        seen = self.unsorted.in_list(self.key, 400)
        batch = [(job, self.terms(self.ledger.messages.describe(*job[:2]), reason, **terms)) for job in seen]
        assert self.unsorted.divert("q", self.key, batch) == len(seen)

    def take(self, jobs=400):
        claims = self.claim(jobs=jobs)
        for claim in claims:
            self.lease.finish(claim.token)
        return [self.labels[claim.info.id] for claim in claims]

    def left_in_redis(self):
        kinds = ("turns", "rounds", "value", "backlog", "blocked", "hold", "gate:", "held")
        return [key for kind in kinds for key in self.redis.keys(f"{self.ledger.prefix}{kind}*")]


@pytest.fixture
def turns(site):
    return Turns(site)


def test_values_take_turns_and_a_late_one_waits_one_round_at_most(turns):
    turns.sort("aaaaaabbbb")
    assert turns.take(4) == ["a1", "b1", "a2", "b2"]
    turns.sort("c")
    assert (sorted(turns.take(3)), turns.take()) == (["a3", "b3", "c1"], ["a4", "b4", "a5", "a6"])
    assert turns.left_in_redis() == []


def test_jobs_that_each_have_their_own_value_keep_their_order_and_starve_nobody(turns):
    turns.sort("aaaa")
    taken = []
    for value in "bcdefghijk":
        turns.sort(value)
        taken += turns.take(1)
    others = [label[0] for label in taken if label[0] != "a"]
    assert others == sorted(others)
    assert {"a1", "a2", "a3"} <= set(taken)


@pytest.mark.parametrize("seed", range(3))
def test_order_within_a_value_survives_jobs_that_are_put_back(turns, seed):
    chance, taken = random.Random(seed), []
    for _ in range(15):
        turns.sort("".join(chance.choices("abc", [6, 2, 1], k=chance.randint(1, 8))))
        for claim in chance.sample(claims := turns.claim(jobs=3), len(claims)):
            turns.lease.put_back(claim.token, "front")
        taken += turns.take(chance.randint(1, 4))
    taken += turns.take()
    assert sorted(taken, key=lambda label: label[0]) == sorted(turns.labels.values(), key=lambda label: label[0])
    assert turns.left_in_redis() == []


def test_a_worker_that_claims_its_next_job_takes_the_next_turn(turns):
    turns.sort("aab")
    turns.arrive("c")
    claim, taken = turns.running(), []
    while claim:
        taken.append(turns.labels[claim.info.id])
        plan = NextClaimPlan(f"next{len(taken)}", f'[["q", ["{turns.key}"]]]')
        claim = turns.lease.finish_and_claim(claim.token, plan)[1]
    assert taken == ["a1", "b1", "a2", "c1"]


def test_a_job_that_waits_for_its_turn_is_waiting_and_has_an_owner(turns):
    turns.sort("aaab", since=turns.ledger.now() - 100)
    summary = turns.summary()
    assert (summary.ready, summary.held, summary.backlog_of) == (4, 0, {"a": 3, "b": 1})
    assert summary.oldest_s == pytest.approx(100, abs=30)
    assert {job.id for job in turns.holds.page("q")} == set(turns.labels)
    assert turns.claim()[0].since == pytest.approx(turns.ledger.now() - 100, abs=30)


def test_values_take_turns_at_a_gate_and_again_once_they_are_through(turns):
    turns.sort("aaaaab", "downstream", gate="downstream:crm", since=turns.ledger.now() - 100)
    assert turns.take() == []
    assert turns.holds.waiting_at("downstream:crm") == (6, pytest.approx(turns.ledger.now() - 100, abs=30))
    assert turns.holds.wake("downstream:crm", 3, 1) == 3
    assert (turns.summary().ready, turns.summary().held) == (3, 3)
    assert sorted(turns.take()) == ["a1", "a2", "b1"]


def test_a_job_that_a_worker_holds_goes_before_those_that_were_sorted_meanwhile(turns):
    turns.arrive("aaaaa")
    [first], [second] = turns.claim(), turns.claim()
    turns.sort("", "downstream", gate="g")
    for claim in (second, first):
        turns.lease.hold(claim.token, turns.terms(claim.info, "downstream", "g"))
    turns.holds.wake("g", 5, 1)
    assert turns.take() == ["a1", "a2", "a3", "a4", "a5"]


def test_slow_jobs_keep_their_turns_and_their_wait_beside_the_fast_lane(turns):
    turns.sort("aaaaa", since=turns.ledger.now() - 100)
    turns.sort("b")
    for claim in sorted(turns.claim(jobs=6), key=lambda claim: turns.labels[claim.info.id]):
        turns.hold(claim, "fast_lane", since=claim.since, last=True)
    assert (len(turns.holds.page("q")), turns.summary().oldest_s) == (6, pytest.approx(100, abs=30))
    assert "b1" in turns.take(3)


@pytest.mark.parametrize("way", ["hand_back", "promote", "hand_back_pool_holds"])
def test_jobs_go_back_to_the_framework_with_their_order_within_each_value(turns, way):
    turns.sort("aaabb")
    getattr(turns.holds, way)(*([] if way == "hand_back" else ["q"]))
    listed = [turns.labels[id] for id in turns.listed()]
    assert sorted(listed, key=lambda label: label[0]) == ["a1", "a2", "a3", "b1", "b2"]
    assert turns.left_in_redis() == []


def test_a_hold_whose_record_is_gone_is_counted_once_and_blocks_nothing(turns):
    turns.sort("aaa")
    turns.redis.delete(f"{turns.ledger.prefix}hold:{next(iter(turns.labels))}")
    assert turns.take() == ["a2", "a3"]
    assert (turns.summary().missing, turns.summary().held_by, turns.summary().backlog_of) == (1, {}, {})
    turns.sort("a")
    assert turns.take() == ["a4"]
    assert turns.left_in_redis() == []


@pytest.mark.parametrize("framework", ["rq"])
def test_a_job_that_rq_withdraws_and_queues_again_runs_once(turns):
    turns.sort("aab")
    queue = turns.site.queue()
    replaced, cancelled, _ = (queue.fetch_job(id) for id in turns.labels)
    replaced.delete()
    queue.enqueue("jobs.quick", "new", job_id=replaced.id)
    cancelled.cancel()
    queue.enqueue_job(cancelled)
    assert turns.take() == ["b1", "a1", "a2"]
    assert (turns.left_in_redis(), turns.summary().missing) == ([], 0)


def test_a_countdown_that_comes_due_does_not_pass_those_who_wait_for_their_turn(turns):
    turns.arrive("b")
    turns.hold(*turns.claim(), "countdown", due=1)
    turns.sort("aa")
    assert [turns.take(1) for _ in range(3)] == [["a1"], ["a2"], ["b1"]]


@pytest.mark.parametrize("framework", ["celery"])
def test_a_list_that_is_left_to_the_sorter_keeps_no_other_priority_waiting(turns):
    turns.site.send("quick", "low", priority=9)
    turns.lease.leave_to_sorter(turns.claim()[0].token)
    turns.redis.set(f"{turns.ledger.prefix}sorting:q", turns.ledger.transport.lists("q")[-1])  # with no expiry
    turns.arrive("a")
    assert (turns.take(), turns.summary().listed) == (["a1"], 1)
