"""A job that system cron sends: the alert says what became of the run."""

import pytest
from support import periodic
from support.alerting import settings
from support.waiting import until

from watchbill.alerts.checker.once import check_once

TABLE = '[schedules.nightly]\njob = "jobs.{}"\nevery = 0.5\ngrace = 0.5\n'


def until_late(site, **reasons):
    until(lambda: {name: row.late for name, row in periodic.rows(site).items()} == reasons, step=0.1)
    return periodic.rows(site)


@pytest.mark.slow
def test_never_sent_then_waiting_then_running_or_failed(site):
    site.configure(TABLE.format("gated") + TABLE.format("flaky").replace("nightly", "other"), min_processes=2)
    site.start()
    rows = until_late(site, nightly="never_sent", other="never_sent")
    assert (rows["nightly"].state, rows["nightly"].last_success_at) == ("missed", None)

    assert site.run("watchbill", "pause").returncode == 0
    site.send("gated", "secret")
    site.send("flaky", "secret")
    assert "is still waiting" in until_late(site, nightly="waiting", other="waiting")["nightly"].detail

    assert site.run("watchbill", "continue").returncode == 0
    rows = until_late(site, nightly="running", other="failed")
    assert [row.state for row in rows.values()] == ["missed", "failing"]
    assert "secret" not in repr(rows)

    site.raise_flag("go")
    assert until(lambda: periodic.rows(site)["nightly"].last_duration_s) > 0


@pytest.mark.parametrize("framework", ["celery"])
@pytest.mark.slow
def test_beside_workers_that_report_nothing_it_is_unknown_and_the_doctor_says_why(site, slack):
    periodic.set_up(site, "beat")
    site.configure(settings(slack) + TABLE.format("quick").replace("0.5", "0.1"))
    assert site.run("watchbill", "check").returncode == 0
    assert {row["name"]: row["state"] for row in site.ask("schedules")} == dict.fromkeys(
        ["first", "nightly", "second"], "unknown"
    )
    [found] = [each for each in site.ask("doctor")["findings"] if each["code"] == "schedule_unseen"]
    assert ("first, nightly, second" in found["message"], "events = true" in found["fix"]) == (True, True)
    assert not slack.posts


@pytest.mark.parametrize("framework", ["rq"])
@pytest.mark.slow
def test_a_lone_check_counts_the_runs_of_stock_workers_before_it_judges(site):
    site.configure('[waits]\n"*" = 0\n' + TABLE.format("quick").replace("grace = 0.5", "grace = 0.1"))
    project = site.project()

    def late():
        return [alert.kind for alert in check_once(project).alerts] == ["missed_run"]

    until(late)
    site.send("quick", "a")
    site.stock_worker("--burst").wait()
    check_once(project)
    assert periodic.rows(site)["nightly"].last_success_at > site.events("start")[0]["at"] - 1
