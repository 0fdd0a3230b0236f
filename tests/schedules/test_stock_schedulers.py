"""Watching the frameworks' own schedulers, with nothing declared but a short grace."""

import pytest
from support import periodic
from support.waiting import until

EACH = pytest.mark.parametrize(("scheduler", "framework"), periodic.SCHEDULERS.items())


def headlines(slack):
    return [post.text.splitlines()[0] for post in slack.posts]


@EACH
@pytest.mark.slow
def test_stopping_the_scheduler_gives_one_alert_and_starting_it_one_all_clear(site, slack, scheduler):
    periodic.set_up(site, scheduler)
    site.configure(periodic.tables(slack, 3).replace("schedules.flaky", "schedules.first"), max_processes=1)
    stock = periodic.start_scheduler(site, scheduler)
    site.start()
    periodic.until_states(site, first="ok", second="ok")
    assert not slack.posts

    stock.terminate()
    stock.wait()
    [alert] = until(lambda: slack.posts)
    assert alert.mentions("was never sent")
    # The other has the default grace, which a deploy fits into.
    states = {row["name"]: row["state"] for row in site.ask("schedules")}
    assert (states["first"], states["second"]) == ("missed", "ok")

    periodic.start_scheduler(site, scheduler)
    until(lambda: slack.about("resolved"))
    assert headlines(slack) == ["Missed run: first, job jobs.flaky", "Resolved: Missed run: first, job jobs.flaky"]


@pytest.mark.parametrize(
    ("scheduler", "framework"), [("cron", "rq"), pytest.param("beat", "celery", marks=pytest.mark.slow)]
)
@pytest.mark.slow
def test_beside_stock_workers_the_entry_that_fails_is_the_one_named(site, slack, scheduler):
    periodic.set_up(site, scheduler)
    site.configure(periodic.tables(slack, 3))
    site.stock_worker(*["-E"] * (scheduler == "beat"))
    periodic.start_scheduler(site, scheduler)
    site.spawn("watchbill", "watch")
    periodic.until_states(site, first="ok", second="ok")
    site.journal.with_suffix(".b").unlink()
    [alert] = until(lambda: slack.posts)
    assert alert.mentions("failed")
    site.raise_flag("b")
    until(lambda: slack.about("resolved"))
    assert headlines(slack) == ["Missed run: second, job jobs.flaky", "Resolved: Missed run: second, job jobs.flaky"]
