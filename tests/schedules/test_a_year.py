"""A year of runs, sent as each scheduler would send them, with some dropped. The watcher is told only of the ends."""

import random
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import product
from zoneinfo import ZoneInfo

import pytest
from celery import Celery
from celery.schedules import crontab
from rq.cron import CronJob

from watchbill.adapters.celery.schedules.timing import Timing
from watchbill.adapters.rq.schedules.cron_config import _next_after
from watchbill.adapters.schedules import cron_lines
from watchbill.core.schedules.ends import End
from watchbill.core.schedules.entry import Entry
from watchbill.core.schedules.record import count, define, look_ahead

START = datetime(2027, 1, 1, 12, 7, tzinfo=UTC).timestamp()
END = START + 365 * 86400
# Lord Howe's clocks move by half an hour, and Santiago's at midnight.
ZONES = ["Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"]
LINES = {
    "30 2 * * *": lambda wall: (wall.hour, wall.minute) == (2, 30),
    "0 0 * * *": lambda wall: (wall.hour, wall.minute) == (0, 0),
    "15,45 1,2,23 * * 0,6": lambda wall: wall.minute in (15, 45) and wall.hour in (1, 2, 23) and wall.weekday() > 4,
    "15 * * * 0": lambda wall: wall.minute == 15 and wall.weekday() == 6,
    "0 3 1 * *": lambda wall: (wall.day, wall.hour, wall.minute) == (1, 3, 0),
}


def by_beat(line, zone, monkeypatch):
    app, now = Celery(set_as_current=False), START
    app.conf.timezone = zone
    minute, hour, day, month, weekday = line.split()
    watched = Timing(crontab(minute, hour, weekday, day, month), app)
    schedule = crontab(
        minute, hour, weekday, day, month, app=app, nowfun=lambda: datetime.fromtimestamp(now, app.timezone)
    )
    sent, last = [], schedule.now()
    while now < END:
        due, pause = schedule.is_due(last)
        if due:
            sent.append(now)
            last = schedule.now()
        # Beat wakes every few minutes, which matters only when the clocks change.
        steady = schedule.now().utcoffset() == datetime.fromtimestamp(now + pause, app.timezone).utcoffset()
        now += (pause if steady else min(pause, max(60, pause - 7200))) + 0.01
    return sent, watched.next_after


def by_rq_cron(line, zone, monkeypatch):
    monkeypatch.setenv("TZ", zone)
    time.tzset()
    job, sent = CronJob("q", func_name="jobs.quick", cron=line), [START]
    while sent[-1] < END:
        job.set_enqueue_time(datetime.fromtimestamp(sent[-1], UTC))
        sent.append(job.next_enqueue_time.timestamp() + 0.01)
    return sent[1:-1], partial(_next_after, job)


def by_system_cron(line, zone, monkeypatch):
    """It looks at the clock. A fixed time that was skipped is made up for, and one that comes again is not repeated."""
    sent, step, matches = [], timedelta(minutes=15), LINES[line]
    reached = datetime.fromtimestamp(START - 420, ZoneInfo(zone)).replace(tzinfo=None)
    for now in range(int(START) + 480, int(END), 900):
        wall = datetime.fromtimestamp(now, ZoneInfo(zone)).replace(tzinfo=None)
        passed = [reached + step * number for number in range(1, (wall - reached) // step + 1)]
        if matches(wall) if line.split()[1] == "*" else any(map(matches, passed)):
            sent.append(now + 1)
        reached = max(reached, wall)
    return sent, partial(cron_lines.next_after, line, ZoneInfo(zone))


@pytest.fixture(autouse=True)
def own_time_zone():
    with pytest.MonkeyPatch.context() as patch:
        yield patch
    time.tzset()


def cases():
    quick = [*((by_beat, zone) for zone in ZONES), (by_rq_cron, ZONES[0]), (by_system_cron, ZONES[2])]
    every = product([by_beat, by_rq_cron, by_system_cron], ZONES)
    return [pytest.param(*case, marks=() if case in quick else pytest.mark.slow) for case in every]


@pytest.mark.parametrize(("scheduler", "zone"), cases())
def test_no_false_alarm_and_no_dropped_run_unnoticed(scheduler, zone, own_time_zone):
    for line in LINES:
        sent, next_after = scheduler(line, zone, own_time_zone)
        chance, entry = random.Random(line), Entry("entry", "entry", "job", line, next_after, grace=600)
        # Once with every run, so that each change of the clocks is met, and then with every other run dropped.
        for dropped in (set(), set(sent[1::2]), set(sent[2::2])):
            record, alarms = define(None, entry, START, sent_by_us=False), set()
            for at in sent:
                wait, runtime = chance.uniform(-2, 200), chance.uniform(0, 200)  # the scheduler's clock may be ahead
                ended = at + 605 if at in dropped else at + wait + runtime
                look_ahead(record, entry, ended)
                if record.is_late(ended) and record.due > at - 5:
                    alarms.add(at)
                if at not in dropped:
                    count(record, entry, End(ended, "job", None, "q", "id", "done", runtime))
                    assert not record.is_late(ended), (line, datetime.fromtimestamp(at, ZoneInfo(zone)))
            assert len(sent) >= 12
            assert not [datetime.fromtimestamp(at, ZoneInfo(zone)) for at in alarms ^ dropped], line
