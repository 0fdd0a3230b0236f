"""What a released Watchbill stored opens whole, and its masters run beside the new ones."""

import json
from datetime import UTC, datetime, timedelta

from support.alerting import settings
from support.fake_slack import FakeSlack
from support.guarding import Fleet
from support.looking import failed, summary, supervisors
from support.site import kill_family
from support.waiting import until

from watchbill.core.metrics import Metrics

POLICIES = """
    [downstreams.db]
    concurrency = 2
    [jobs."jobs.gated"]
    tries = 2
    [jobs."jobs.sleep"]
    without_overlapping = "one"
"""


def test_everything_that_the_release_stored_opens(site, released):
    fleet = Fleet(site, "run")
    with FakeSlack() as slack:
        alerts = settings(slack, "interval = 0.5", wait=2).replace('"*"', '"*" = 0\nidle')
        site.configure(POLICIES + alerts, {"lease": 2}, queues=["q", "idle"], min_processes=4, max_processes=8)
        old = released.start()
        paid = fleet.send("charge", "paid", 1)
        errored, in_doubt = site.send("flaky", "errored"), fleet.send("charge", "doubt-after-effect", 2)
        until(lambda: fleet.succeeded(paid) and len(failed(site)) == 2)
        until(lambda: Metrics(site.project()).jobs("main", "q").keys() >= {"guarded_jobs.charge", "jobs.flaky"})
        released.run("pause", "--queue", "idle")
        site.send("quick", "paused", queue="idle")
        until(lambda: slack.about("idle"))
        site.send("gated", "claimed")
        crashed = site.send("sleep", "locking", 600)
        until(lambda: site.tags("start", "claimed") and site.tags("start", "locking"))
        site.send("sleep", "held", 0)
        due = datetime.now(UTC) + timedelta(hours=1)
        site.send("quick", "later", eta=due) if site.framework == "celery" else site.queue().enqueue_at(
            due, "jobs.quick"
        )
        until(lambda: summary(site).held_by.get("overlap") and not summary(site).listed)
        kill_family(old)
        before = json.loads(released.run("failed", "list", "--json"))
        announced = len(slack.about("idle"))

        after = site.ask("failed", "list")
        assert {job["id"]: job["reason"] for job in after} == {errored: "error", in_doubt: "in_doubt"}
        assert [{name: new[name] for name in was} for was, new in zip(before, after, strict=True)] == before
        assert "errored" in site.run("watchbill", "failed", "show", errored).stdout
        assert Metrics(site.project()).jobs("main", "q")["guarded_jobs.charge"].runtime_ms is not None
        assert [attempt["outcome"] for attempt in site.ask("jobs", "show", paid)["attempts"]] == ["done"]

        site.raise_flag("go")
        site.raise_flag("fixed")
        site.start()
        duplicate = fleet.send("charge", "duplicate", 1)
        site.run("watchbill", "failed", "retry", errored)
        site.run("watchbill", "failed", "retry", in_doubt)
        until(lambda: sorted(site.tags("end")) == ["claimed", "errored", "held"] and fleet.succeeded(in_doubt))
        assert until(lambda: fleet.result(duplicate)) == "receipt of paid"
        until(lambda: [(job.id, job.reason) for job in failed(site)] == [(crashed, "crashed")])
        queues = {row["queue"]: row for row in site.ask("status")["queues"]}
        assert (queues["q"]["held"], queues["idle"]["paused"], site.tags("start", "paused")) == (1, True, [])

        site.run("watchbill", "continue", "--queue", "idle")
        [news] = until(lambda: slack.about("idle")[announced:])
        assert news.mentions("Resolved")  # the incident was known, and is not announced again


def test_old_and_new_masters_share_the_work_through_a_rolling_deploy(site, released):
    site.celery_conf = {"task_annotations": {"jobs.quick": {"rate_limit": "50/s"}}}
    site.configure(POLICIES, {"lease": 2}, min_processes=2, max_processes=2)
    site.env["WATCHBILL_HOST"] = "old"
    old = released.start()
    site.env["WATCHBILL_HOST"] = "new"
    site.start()
    site.send_many("gated", [(f"gated{n}",) for n in range(4)])
    until(lambda: len(site.tags("start")) == 4)
    for status in (json.loads(released.run("status", "--json")), site.ask("status")):
        assert sorted(each["host"] for each in status["supervisors"]) == ["new", "old"]
    site.send_many("flaky", [(f"failing{n}",) for n in range(6)])
    site.send_many("sleep", [(f"locked{n}", 0.02) for n in range(20)])
    site.send_many("quick", [(f"quick{n}",) for n in range(100)])
    site.raise_flag("go")
    until(lambda: len(site.tags("end")) > 40)
    old.terminate()
    assert old.wait() == 0
    until(lambda: len(site.tags("end")) == 124 and len(failed(site)) == 6)
    assert len(site.tags("start")) == len(set(site.tags("start"))) == 130
    assert len(json.loads(released.run("failed", "list", "--json"))) == 6
    until(lambda: not summary(site).running)
    assert (summary(site).held_by, summary(site).missing, len(supervisors(site))) == ({}, 0, 1)
