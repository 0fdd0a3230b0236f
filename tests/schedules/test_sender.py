"""Several senders on one Redis, with a clock that the test moves."""

import time
from dataclasses import replace

import pytest
from redis import ConnectionError as RedisConnectionError

from watchbill.core.schedules.entry import Entry, Listing
from watchbill.core.schedules.sender import Sender

pytestmark = pytest.mark.parametrize("framework", ["rq"])


class Hosts:
    def __init__(self, site):
        site.configure()
        self.redis, self.ledger = site.redis, site.project().ledger("main")
        self.start = self.now = (time.time() // 100 + 2) * 100  # ahead of Redis, which refuses an old decision
        self.ledger.now = lambda: self.now

    def entry(self, key="job", *, interval=True, **fields):
        next_after = (lambda last: last + 100) if interval else lambda last: last // 100 * 100 + 100
        made = Entry(key, key, "job", "when", next_after, interval=interval, prepare=lambda: [("RPUSH", "sent", key)])
        return replace(made, **fields)

    def sent_at(self, seconds, *entries, leads=True, seen=None):
        """What a host that has just started sends."""
        self.now, listing = self.start + seconds, Listing({entry.key: entry for entry in entries})
        self.sender = Sender(self.ledger, lambda: listing)
        for _ in range(4):
            self.sender.step(listing, seen or {}, leads=leads)
        return [key.decode() for key in self.redis.lpop("sent", 100) or []]


@pytest.fixture
def hosts(site):
    return Hosts(site)


def test_a_new_leader_keeps_the_rhythm_and_downtime_is_caught_up_once(hosts):
    entry = hosts.entry()
    times = [0, 60, 102, 199, 200, 1050, 1100, 1150]
    assert [at for at in times for _ in hosts.sent_at(at, entry)] == [102, 200, 1050, 1150]


def test_a_calendar_entry_catches_up_once(hosts):
    entry = hosts.entry(interval=False)
    assert [at for at in [10, 100, 101, 1050, 1051, 1100] for _ in hosts.sent_at(at, entry)] == [100, 1050, 1100]


def test_another_host_sends_what_the_leader_has_not_but_only_the_same_entry(hosts):
    entry = hosts.entry()
    assert hosts.sent_at(0, entry, hosts.entry("removed")) == hosts.sent_at(1, entry) == []
    assert hosts.sent_at(100.1, entry, leads=False) == []
    others = [replace(entry, call=2), replace(entry, when="other"), replace(entry, host_zone="CET")]
    for other in [*others, hosts.entry("removed"), hosts.entry("new", first=0)]:
        assert hosts.sent_at(101, other, leads=False) == []
    assert hosts.sent_at(101, entry, leads=False) == ["job"]
    assert hosts.sent_at(102, entry) == []


def test_a_host_that_froze_while_it_built_the_message_sends_nothing(hosts):
    entry = hosts.entry()
    hosts.sent_at(0, entry)

    def frozen():
        assert hosts.sent_at(101, entry) == ["job"]
        return entry.prepare()

    assert hosts.sent_at(100, replace(entry, prepare=frozen)) == []


def test_a_decision_that_reaches_redis_late_is_refused(hosts):
    hosts.start -= 1000
    assert hosts.sent_at(0, hosts.entry(first=0)) == []


@pytest.mark.parametrize("arrived", [True, False])
def test_a_lost_connection_neither_doubles_nor_loses_nor_builds_the_message_again(hosts, monkeypatch, arrived):
    built, script = [], hosts.ledger.run
    entry = hosts.entry(prepare=lambda: built.append(1) or [("RPUSH", "sent", "job")])
    hosts.sent_at(0, entry)

    def cut(*args):
        monkeypatch.undo()
        if arrived:
            script(*args)
        raise RedisConnectionError

    monkeypatch.setattr(hosts.ledger, "run", cut)
    with pytest.raises(RedisConnectionError):
        hosts.sent_at(100, entry)
    hosts.sender.step(Listing({"job": entry}), {}, leads=True)
    assert (hosts.redis.llen("sent"), built) == (1, [1])


def test_an_entry_that_is_changed_or_enabled_again_has_nothing_to_catch_up(hosts):
    moved, off = hosts.entry("moved", interval=False), hosts.entry("off", interval=False)
    hosts.sent_at(10, moved, off)
    hosts.sent_at(20, moved)
    assert hosts.sent_at(550, replace(moved, when="other"), off) == []
    assert hosts.sent_at(600, replace(moved, when="other"), off) == ["moved", "off"]


def test_it_goes_on_from_the_last_run_of_the_scheduler_before(hosts):
    stored, seen = hosts.entry("stored", last_sent=hosts.start - 70, first=0), hosts.entry("seen", first=0)
    assert hosts.sent_at(0, stored, seen, seen={"seen": hosts.start - 40}) == []
    assert [hosts.sent_at(at, stored, seen) for at in (30, 60)] == [["stored"], ["seen"]]


def test_a_single_run_is_not_repeated_if_its_sender_died_before_it_could_disable_it(hosts):
    told = []
    entry = hosts.entry(once=True, first=0, sent=told.append)
    assert hosts.sent_at(0, replace(entry, sent=lambda _: 1 / 0)) == ["job"]
    assert (hosts.sent_at(500, entry), told) == ([], [hosts.start])


def test_an_entry_that_cannot_be_built_stops_no_other_and_its_error_is_not_quoted(hosts, caplog):
    def refuse():
        raise ValueError("card 4242")

    assert hosts.sent_at(0, hosts.entry("bad", first=0, prepare=refuse), hosts.entry(first=0)) == ["job"]
    assert hosts.sender.unsent == {"bad": "It could not be sent (ValueError)."}
    assert "4242" not in caplog.text
    assert hosts.sent_at(10, hosts.entry("bad")) == ["bad"]
