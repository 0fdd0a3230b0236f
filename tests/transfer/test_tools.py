"""Flower and periodic jobs, beside `watchbill run` on RabbitMQ."""

from functools import partial

import pytest
from support import periodic
from support.alerting import settings
from support.flower import start_flower, task_in, three_tasks
from support.waiting import until

from watchbill.core.ledger.outbox import Outbox

pytestmark = pytest.mark.slow


def test_flower_shows_the_worker_and_its_tasks_and_can_terminate_one(site):
    site.configure(min_processes=2, max_processes=2)
    site.start()
    with start_flower(site) as flower:
        task = partial(task_in, flower)
        good, _, long = three_tasks(site, flower)
        assert (task(good)["name"], task(good)["result"]) == ("jobs.quick", "'j'")

        def inspected():
            found = flower.get("/api/workers", params={"refresh": 1, "workername": task(good)["worker"]}).json()
            return [each for each in found.values() if each.get("active") and each.get("active_queues")]

        [worker] = until(inspected)
        assert [each["id"] for each in worker["active"]] == [long]
        assert [each["name"] for each in worker["active_queues"]] == ["q"]
        assert flower.get(f"/worker/{task(good)['worker']}").status_code == 200

        flower.post(f"/api/task/revoke/{long}", params={"terminate": "true"}).raise_for_status()
        until(lambda: task(long)["state"] == "REVOKED")
    assert site.tags("start", "long") == ["long"]


def test_beats_jobs_run_and_slack_hears_when_it_stops(site, slack):
    periodic.set_up(site, "beat")
    site.configure(periodic.tables(slack, 3).replace("schedules.flaky", "schedules.first"), max_processes=1)
    beat = periodic.start_scheduler(site, "beat")
    site.start()
    periodic.until_states(site, first="ok", second="ok")
    assert not slack.posts
    beat.terminate()
    [alert] = until(lambda: slack.posts)
    assert alert.mentions("Missed run: first")
    assert alert.mentions("was never sent"), alert.text


def test_two_schedulers_send_each_run_once_across_lost_connections(site, rabbit, slack):
    site.configure(settings(slack, wait=600), connection=periodic.set_up(site, "beat"), max_processes=1)
    for host in "ab":
        site.env["WATCHBILL_HOST"] = host
        site.start()
    periodic.until_states(site, first="ok", second="ok")
    until(rabbit.drop_connections, step=0.5)
    before = len(site.tags("end", "a"))
    until(lambda: len(site.tags("end", "a")) >= before + 3)
    starts = [event["at"] for event in site.events("start", "a")]
    assert len(starts) <= starts[-1] - starts[0] + 3
    until(lambda: not Outbox(site.project().ledger("main")).size())
    assert not slack.posts
