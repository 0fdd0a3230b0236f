import signal

import pytest
from support.alerting import checking, settings
from support.waiting import until

from watchbill.alerts import history
from watchbill.alerts.book import Book
from watchbill.alerts.standin import Reply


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
        until(Book(site.project().store).backlogs)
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


def test_an_incident_gets_its_all_clear_after_redis_comes_back_empty(site, slack):
    site.configure(beating(slack))
    site.send("noop", "a")
    with checking(site):
        until(lambda: slack.posts)
        site.server.stop()
        until(lambda: slack.about("unreachable"))
        site.server.start()
        until(lambda: len(slack.about("resolved")) == 2)
    assert sum("main/q" in line for line in headlines(slack)) == 2


def test_a_redis_that_is_already_full_at_the_start_is_told(site, slack):
    site.configure(settings(slack))
    site.redis.config_set("maxmemory", 1)
    with checking(site):
        until(lambda: slack.about("maxmemory"))
        site.redis.config_set("maxmemory", 0)
        until(lambda: slack.about("resolved"))
    assert len(slack.posts) == 2


@pytest.mark.parametrize("table", ["", '[alerts.slack]\nwebhook_url = ""'])
def test_having_no_slack_is_said_once_and_alerts_are_still_logged(site, caplog, table):
    site.configure(f"[waits]\nq = 0.1\n{table}")
    site.send("noop", "a")
    with checking(site):
        until(lambda: "Alert: Long wait: main/q" in caplog.text)
    assert caplog.text.count("will not go to Slack") == 1
