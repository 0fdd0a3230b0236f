"""What the watcher makes of entries and runs, on a clock that the test moves."""

from dataclasses import replace

import pytest

from watchbill.core.job import JobRun
from watchbill.core.redis.endpoint import Endpoint
from watchbill.core.redis.store import Store
from watchbill.core.schedules.ends import End, note_ends
from watchbill.core.schedules.entry import Entry, Listing
from watchbill.core.schedules.record import Pending, count, define, judge, look_ahead
from watchbill.core.schedules.records import Records
from watchbill.core.schedules.watcher import Watcher

HOUR = 3600


def hourly(key="hourly", minute=0, **fields):
    def next_after(last):
        return (last - minute * 60) // HOUR * HOUR + HOUR + minute * 60

    return Entry(key, key, "job", f"{minute} * * * *", next_after, **{"call": 1, **fields})


class World:
    def __init__(self, server, *entries, runs_jobs=True, heard=True):
        self.store, self.runs_jobs, self.heard = Store(Endpoint.from_url(server.url)), runs_jobs, heard
        self.real_now, self.store.now = self.store.now, lambda: self.now
        self.start = self.now = self.real_now() // HOUR * HOUR
        self.restart()
        self.list(*entries)
        self.until(0.5)

    def restart(self):
        self.watcher = Watcher(self.store, "main", runs_jobs=self.runs_jobs, sends=False)

    def list(self, *entries, **more):
        self.listing = Listing({entry.key: entry for entry in entries}, **more)

    def until(self, hours, *, watched=True):
        """Returns each entry's state, with why it is late."""
        self.now = self.start + hours * HOUR
        if watched:  # as if it had taken a step a moment ago
            self.store.redis.hset(self.store.key("schedules", "summary", "main"), "seen_at", self.now - 1)
        self.watcher.step(self.listing, lambda _: self.heard, {})
        verdicts = {key: judge(each, self.now, None) for key, each in Records(self.store, "main").all().items()}
        return {key: verdict.late or verdict.state for key, verdict in verdicts.items()}

    def run(self, hours, outcome="done", call=1, queue="q", **more):
        run = JobRun("main", queue, "job", "id", outcome, 1, 0, call=call, **more)
        note_ends(self.store, [run], self.real_now() - self.start - hours * HOUR - 2)
        return self.until(hours + 0.001)


def test_an_entry_of_the_application_is_watched_from_its_first_run(server):
    world = World(server, hourly())
    assert world.until(5) == {"hourly": "unknown"}
    assert world.run(6) == {"hourly": "ok"}
    assert world.until(7.09) == {"hourly": "ok"}
    assert world.until(7.11) == {"hourly": "never_sent"}
    assert world.run(9.5) == {"hourly": "ok"}  # by hand
    assert world.until(10.2) == {"hourly": "never_sent"}


def test_a_table_is_watched_from_when_it_is_read(server):
    world = World(server, hourly("schedules.backup", table="backup", call=None, grace=60))
    assert world.until(1.01) == {"schedules.backup": "unknown"}
    assert world.until(1.02) == {"schedules.backup": "never_sent"}
    assert world.run(1.5, call=77) == {"schedules.backup": "ok"}


@pytest.mark.parametrize(
    ("outcome", "at_once", "later"),
    [("failed", "failing", "failed"), ("retried", "failing", "failed"), ("dropped", "ok", "dropped")],
)
def test_a_run_that_does_not_succeed_says_how(server, outcome, at_once, later):
    world = World(server, hourly())
    world.run(1)
    assert world.run(2, outcome) == {"hourly": at_once}
    assert world.until(2.5) == {"hourly": later}
    assert world.run(2.6, "dropped", duplicate=True) == {"hourly": "ok"}


def test_two_entries_of_one_job_are_told_apart_and_other_calls_count_for_neither(server):
    world = World(server, hourly("eu"), hourly("us", call=2), hourly("us-slow", call=2, queue="slow"))
    for call, queue in [(1, "q"), (2, "q"), (2, "slow")]:
        world.run(1, call=call, queue=queue)
    world.run(2, call=3)
    world.run(2, call=2, queue="slow")
    assert world.until(2.5) == {"eu": "never_sent", "us": "never_sent", "us-slow": "ok"}


def test_a_run_that_is_learnt_of_late_answers_only_the_due_time_before_it(server):
    world = World(server, hourly())
    world.run(1)
    world.run(2.05, ended_ago=400)
    assert world.until(2.5) == {"hourly": "never_sent"}


def test_calls_with_other_arguments_take_no_more_room(server):
    world = World(server, hourly())
    note_ends(world.store, [JobRun("main", "q", "job", "id", "done", 1, 0, call=call) for call in range(500)], 0)
    note_ends(world.store, [JobRun("main", "q", "other", "id", "done", 1, 0)], 0)
    assert len(Records(world.store, "main").ends()) == 2


def test_a_changed_disabled_or_removed_entry_raises_no_alarm(server):
    world = World(server, hourly("moved"), hourly("off"), hourly("new-arguments"))
    world.run(1)
    world.list(hourly("moved", minute=30), hourly("new-arguments", call=5))
    assert world.until(1.2) == world.until(4) == {"moved": "unknown", "new-arguments": "unknown"}
    world.list(hourly("off"))
    assert world.until(4.5) == world.until(7) == {"off": "unknown"}


def test_an_entry_stays_watched_while_it_is_broken_or_its_scheduler_is_down(server):
    world = World(server, hourly("edited"), hourly("elsewhere", origin="rq cron"))
    world.run(1)
    world.list(broken={"edited": "It cannot be read.", "new": "It cannot be read."})
    assert world.until(2.5) == {"edited": "never_sent", "elsewhere": "never_sent", "new": "unknown"}
    world.list(origins=frozenset({"", "rq cron"}))
    assert world.until(2.6) == {}


def test_a_run_that_ends_after_its_scheduler_has_stopped_still_leaves_the_next_one_owed(server):
    interval = replace(hourly("interval", origin="rq cron"), interval=True, next_after=lambda last: last + HOUR)
    world = World(server, hourly(origin="rq cron"), interval)
    world.run(1)
    world.until(2.001)
    world.list()
    assert world.run(2.01) == {"hourly": "ok", "interval": "ok"}
    assert world.until(3.5) == {"hourly": "never_sent", "interval": "never_sent"}


def test_a_schedule_that_raises_stops_no_other(server):
    world = World(server, replace(hourly("bad"), next_after=lambda _: 1 / 0), hourly())
    world.run(1)
    assert world.until(2.5) == {"bad": "unknown", "hourly": "never_sent"}


def test_after_our_own_downtime_the_workers_get_time_to_catch_up_but_no_more(server):
    world = World(server, hourly())
    world.run(1)
    world.restart()
    assert world.until(2.5, watched=False) == {"hourly": "ok"}
    assert world.until(2.52) == {"hourly": "never_sent"}
    world.restart()
    assert world.until(2.6, watched=False) == {"hourly": "never_sent"}


@pytest.mark.parametrize(("kept", "state"), [(0, "unknown"), (2 * HOUR, "never_sent")])
def test_a_run_that_may_have_gone_unseen_is_unknown(server, kept, state):
    world = World(server, hourly(outcome_kept=kept), runs_jobs=False, heard=False)
    world.run(1)
    world.restart()
    world.until(2.5, watched=False)
    assert world.until(2.52) == {"hourly": state}
    assert world.until(3.5) == {"hourly": "never_sent"}


def test_nothing_is_owed_for_a_time_in_which_runs_could_not_be_seen(server):
    world = World(server, hourly())
    world.run(1)
    world.heard = None
    assert world.until(1.5) == world.until(2.5) == {"hourly": "unknown"}
    world.heard = False
    assert world.until(2.6) == {"hourly": "unknown"}
    assert world.until(3.5) == {"hourly": "never_sent"}


def test_a_watcher_that_was_frozen_does_not_undo_what_its_successor_counted(server):
    world = World(server, hourly())
    world.run(1)
    frozen = world.watcher
    world.restart()
    world.run(2)
    world.watcher = frozen
    assert world.until(2.5) == {"hourly": "ok"}


def ran(entry, *runtimes):
    record = define(None, entry, 0, sent_by_us=False)
    look_ahead(record, entry, 0)
    for number, runtime in enumerate(runtimes):
        count(record, entry, End(number + 1 + runtime, "job", 1, "q", "id", "done", runtime))
    return record


@pytest.mark.parametrize(
    ("period", "runtime", "forgets", "grace"),
    [(1, 0, False, 30), (60, 1, False, 122), (HOUR, 0, False, 360), (86400, 900, False, 5400), (HOUR, 0, True, 3960)],
)
def test_the_default_grace(period, runtime, forgets, grace):
    entry = Entry("key", "key", "job", "", lambda last: last + period, interval=True, forgets=forgets)
    assert ran(entry, runtime).grace == grace


def test_a_late_run_is_waiting_or_running_and_a_first_run_may_take_its_whole_period():
    record = ran(hourly(), 1)
    assert judge(record, 1.5 * HOUR, Pending("waiting")) == ("missed", "waiting")
    assert judge(record, 1.5 * HOUR, Pending("running", HOUR)) == ("missed", "running")
    first = ran(hourly(table="hourly"))
    assert judge(first, 1.5 * HOUR, Pending("running", HOUR)) == ("running", None)
    assert judge(first, 2.1 * HOUR, Pending("running", HOUR)) == ("missed", "running")
