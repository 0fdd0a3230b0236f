import re
import signal
import time
from datetime import datetime

import pytest
from support.alerting import checking, config, queue, settings
from support.failover import NamedRedis
from support.fake_slack import FakeSlack, Reply
from support.site import Site
from support.waiting import until

from watchbill.alerts.checker import leadership
from watchbill.alerts.checker.checker import _idle_rest
from watchbill.alerts.incidents.chart_marks import history
from watchbill.alerts.incidents.mutes import Mutes
from watchbill.alerts.incidents.store import IncidentStore
from watchbill.alerts.overview import overview
from watchbill.core.fleet.election import Election, Role, leader
from watchbill.core.job import JobInfo
from watchbill.core.ledger.failed import Failure
from watchbill.core.redis.private_server import RedisServer
from watchbill.core.status import Status


def more_checks(slack, count=3):
    """Wait for whole checks, which the heartbeat counts."""
    target = slack.pings + count
    until(lambda: slack.pings >= target)


def beating(slack, **options):
    return settings(slack, f'interval = 0.2\nheartbeat_url = "{slack.url}/beat"', **options)


def headlines(slack):
    return [post.text.splitlines()[0] for post in slack.posts]


def test_a_crossing_is_checked_at_once_however_long_the_interval(site, slack):
    site.configure(settings(slack, f'interval = "1d"\nheartbeat_url = "{slack.url}/beat"'))
    with checking(site):
        until(lambda: slack.pings)
        site.send("noop", "secret-argument")
        [post] = until(lambda: slack.posts)
    assert post.mentions("Diagnosis: no_workers")
    assert not post.mentions("secret-argument")


def test_two_checkers_and_a_takeover_tell_an_incident_once(site, slack):
    site.configure(beating(slack))
    site.send("noop", "a")
    with checking(site) as first:
        until(lambda: slack.posts)
        with checking(site) as second:
            more_checks(slack)
            assert second.status is None
            first.stop()
            until(lambda: second.status)
            more_checks(slack)
            site.queue().empty()
            until(lambda: slack.about("resolved"))
    assert headlines(slack) == ["Long wait: main/q", "Resolved: Long wait: main/q"]
    assert [mark.event for mark in history(site.project().store, 0)] == ["firing", "resolved"]
    assert all(site.redis.ttl(key) != -1 for key in site.redis.scan_iter("watchbill:alerts:*"))


def test_checks_go_on_while_slack_hangs(site, slack):
    site.configure(beating(slack))
    site.send("noop", "a")
    slack.answering.clear()
    with checking(site):
        until(lambda: slack.hung)
        site.queue().empty()
        until(lambda: len(history(site.project().store, 0)) == 2)
        slack.answering.set()
        until(lambda: slack.about("resolved"))
    assert headlines(slack) == ["Long wait: main/q", "Resolved: Long wait: main/q"]


def test_an_undelivered_alert_outlasts_a_restart(site, slack):
    site.configure(settings(slack))
    site.send("noop", "a")
    slack.faults.append(Reply(404, "no_service"))
    with checking(site):
        until(IncidentStore(site.project().store).backlogs)
    with checking(site):
        until(lambda: slack.posts)
    assert headlines(slack) == ["Long wait: main/q"]


def test_a_bot_threads_edits_and_draws_a_chart(site, slack):
    site.configure(settings(slack, "interval = 0.2\nrepeat = 1", bot=True))
    site.send("noop", "a")
    with checking(site):
        until(lambda: slack.about("still firing"))
        site.queue().empty()
        [edit] = until(lambda: slack.edits)
    first, *replies = slack.posts
    assert {reply.message["thread_ts"] for reply in replies} == {first.ts} == {edit.ts}
    assert [reply.message["reply_broadcast"] for reply in replies[-2:]] == [False, True]
    assert edit.mentions("resolved")
    [chart] = slack.files
    assert (chart["thread_ts"], chart["content"][:4]) == (first.ts, b"\x89PNG")


def test_a_fault_in_the_diagnosis_or_the_chart_stops_no_alert(site, slack, monkeypatch, caplog):
    for name in ("diagnose_queue", "chart.png"):
        monkeypatch.setattr(f"watchbill.core.diagnosis.{name}", lambda *_: 1 / 0)
    site.configure(settings(slack, bot=True))
    site.send("noop", "a")
    with checking(site):
        until(lambda: "without its chart" in caplog.text)
    assert slack.posts[0].mentions("Diagnosis: unknown")


def test_a_redis_that_hangs_is_told_once_and_clears_no_other_incident(site, slack):
    site.configure(beating(slack))
    site.send("noop", "a")
    with checking(site), checking(site):
        until(lambda: slack.posts)
        site.server.process.send_signal(signal.SIGSTOP)
        until(lambda: slack.about("unreachable"))
        site.server.process.send_signal(signal.SIGCONT)
        until(lambda: slack.about("resolved"))
        more_checks(slack)
    redis = "Redis is unreachable: Watchbill"
    assert headlines(slack) == ["Long wait: main/q", redis, f"Resolved: {redis}"]


def test_a_redis_that_is_already_full_at_the_start_is_told(site, slack, caplog):
    site.configure(settings(slack))
    site.redis.config_set("maxmemory", 1)
    with checking(site):
        until(lambda: slack.about("Redis is full"))
        site.redis.config_set("maxmemory", 0)
        until(lambda: slack.about("resolved"))
    assert headlines(slack) == ["Redis is full: Watchbill", "Resolved: Redis is full: Watchbill"]
    assert "Alert: Redis is full" in caplog.text


@pytest.mark.parametrize("bot", [False, True])
def test_a_full_redis_silences_no_other_alert(site, slack, bot):
    site.configure(settings(slack, bot=bot))
    site.send("noop", "a")
    site.redis.config_set("maxmemory", 1)
    with checking(site):
        until(lambda: slack.about("Redis is full") and slack.about("Diagnosis: no_workers"))
        site.redis.delete("rq:queue:q")
        until(lambda: slack.about("Resolved: Long wait"))
    assert [alert.title for alert in overview(site.project()).alerts] == ["Redis is full"]


def test_a_full_broker_with_empty_queues_is_not_healthy(site, tmp_path):
    with RedisServer(tmp_path / "store") as store:
        site.configure(f'[store]\nurl = "{store.url}"')
        site.redis.config_set("maxmemory", 1)
        assert [(alert.title, alert.connection) for alert in overview(site.project()).alerts] == [
            ("Redis is full", "main")
        ]


@pytest.mark.parametrize("table", ["", '[alerts.slack]\nwebhook_url = ""'])
def test_having_no_slack_is_said_once_and_alerts_are_still_logged(site, caplog, table):
    site.configure(f"[waits]\nq = 0.1\n{table}")
    site.send("noop", "a")
    with checking(site):
        until(lambda: "Alert: Long wait: main/q" in caplog.text)
    assert caplog.text.count("will not go to Slack") == 1


def test_a_checker_that_cannot_deliver_makes_way_for_one_that_can(site, slack):
    site.configure('[waits]\nq = 0.1\n[alerts.slack]\nwebhook_url = ""')
    site.send("noop", "a")
    with checking(site) as blind:
        until(lambda: blind.status)
        assert "alerts are only logged" in overview(site.project()).warnings[-1]
        site.configure(settings(slack))
        with checking(site):
            until(lambda: slack.posts and blind.status is None)
            assert leader(site.project().store, "alerts").abilities == {"Slack"}


@pytest.mark.slow
def test_checkers_with_different_destinations_each_tell_theirs(site, slack):
    pager = slack.url.replace("http", "json") + "/services/pager?:message=text"
    site.configure(settings(slack))
    with checking(site) as first:
        until(lambda: first.status)
        site.configure(f'[waits]\nq = 0.3\n[alerts]\ninterval = 0.2\n[[alerts.apprise]]\nurl = "{pager}"')
        with checking(site):
            site.send("noop", "a")
            until(lambda: len(slack.posts) == 2)
            site.queue().empty()
            until(lambda: len(slack.about("resolved")) == 2)
    assert sorted(post.channel for post in slack.posts) == ["alerts", "alerts", "pager", "pager"]


def test_a_standby_delivers_what_the_leaders_dead_webhook_cannot(site, slack):
    site.configure(settings(slack).replace("/services/", "/revoked/"))
    site.send("noop", "a")
    with checking(site):
        until(IncidentStore(site.project().store).backlogs)
        site.configure(settings(slack))
        with checking(site):
            until(lambda: slack.posts)


def test_an_unmute_and_the_peak_wait_need_no_regular_check(site, slack):
    site.configure(settings(slack, 'interval = "1d"\nresolve_after = 0'))
    mutes = Mutes(site.project().store)
    mute = mutes.add(600)
    site.send("noop", "a")
    with checking(site) as checker:
        until(lambda: history(mutes.store, 0))
        mutes.remove(mute.id)
        until(lambda: slack.posts)
        checked = checker.status.queues[0].wait_s
        until(lambda: checker.status.queues[0].wait_s > checked + 0.9)
        site.queue().empty()
        [post] = until(lambda: slack.about("resolved"))
    assert float(re.search(r"peak wait was (?:at least )?([\d.]+) s", post.text)[1]) > checked + 0.4


def test_checks_and_the_heartbeat_go_on_when_the_hosts_clock_steps(site, slack, monkeypatch):
    offset, true_time = 0, time.time

    class Stepped(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.fromtimestamp(time.time(), tz)

    monkeypatch.setattr(time, "time", lambda: true_time() + offset)
    for module in (
        "apscheduler.schedulers.base",
        "apscheduler.triggers.interval",
        "watchbill.alerts.checker.scheduler",
    ):
        monkeypatch.setattr(f"{module}.datetime", Stepped)
    site.configure(beating(slack))
    with checking(site):
        for step in (0, -3600, 3600, 10**9):
            offset += step
            more_checks(slack)
        site.send("noop", "a")
        until(lambda: slack.posts)
    assert not slack.about("delayed")


def test_the_checker_follows_a_failover_by_name(slack, tmp_path):
    with NamedRedis(tmp_path / "redis") as server, Site("rq", server, tmp_path) as site:
        site.configure(beating(slack))
        with checking(site):
            more_checks(slack)
            server.fail_over()
            # Not by the name: the checker shuts down every connection that this process has to it.
            site.redis = server.primary.client
            site.send("noop", "a")
            until(lambda: slack.about("long wait"))
    assert not slack.about("lost")


def test_a_standby_obeys_a_mute_when_redis_goes_away(site, slack, monkeypatch, caplog):
    monkeypatch.setitem(leadership._ALERTS_AFTER, Role.STANDBY, 0)
    monkeypatch.setattr("watchbill.core.fleet.election.TERM", 600)
    site.configure(settings(slack))
    store = site.project().store
    Election(store, "alerts", ["Slack"]).claim()
    Mutes(store).add(600)
    with checking(site) as standby:
        until(lambda: standby._leadership._role is Role.STANDBY and standby._leadership.mutes)
        site.server.stop()
        until(lambda: "Alert: Redis is unreachable" in caplog.text)
    assert [incident.told for incident in standby._outage.incidents._memory.state.incidents.values()] == [{}]


@pytest.mark.parametrize(
    ("waits", "rows", "rest"),
    [
        ({}, [queue()], 3),
        ({"*": 10, "nightly": 0}, [], 0.5),
        ({}, [queue(wait=1)], 0),
        ({}, [queue(wait=None)], 0),
        ({}, [queue(running=1)], 0),
        ({}, [queue(arrivals=6)], 0),
    ],
)
def test_only_an_idle_fleet_lets_the_checker_rest_and_never_for_much_of_a_threshold(waits, rows, rest):
    assert _idle_rest(config().model_copy(update={"waits": waits}), Status(at=0, queues=rows)) == rest


def test_a_resting_checker_tells_of_a_crashed_job_as_soon_as_its_grace_is_over(site, slack, monkeypatch):
    monkeypatch.setattr("watchbill.alerts.checker.checker.IDLE_REST", 3600)
    site.configure(settings(slack, 'interval = "1d"', wait=86400))
    site.redis.hset("rq:job:a", "status", "failed")
    site.project().failed("main").add("q", "rq:queue:q", b"a", JobInfo("a", "charge"), Failure("crashed", "Lost", ""))
    with checking(site):
        until(lambda: slack.about("1 job crashed"))


def test_a_destination_that_hangs_delays_no_other(site, slack, monkeypatch):
    monkeypatch.setattr("watchbill.alerts.delivery.dispatcher.SHORT_WAIT", 3600)
    with FakeSlack() as other:
        site.configure(f'{settings(slack)}[[alerts.routes]]\nqueue = "mail"\nwebhook_url = "{other.webhook_url}"')
        slack.answering.clear()
        site.send("noop", "a")
        with checking(site):
            until(lambda: site.redis.exists("watchbill:alerts:outbox:Slack"))
            site.send("noop", "b", queue="mail")
            until(lambda: other.about("main/mail"))
            assert site.redis.exists("watchbill:alerts:outbox:Slack")
