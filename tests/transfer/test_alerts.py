"""What Slack is told under `watchbill run` on RabbitMQ."""

import re
import time

import pytest
from support.alerting import settings
from support.looking import summary
from support.waiting import until

pytestmark = pytest.mark.slow


def test_a_long_wait_counts_the_backlog_in_rabbitmq_and_names_its_cause(site, slack):
    site.configure(settings(slack, "interval = 0.2\nresolve_after = 0", wait=4), min_processes=1, max_processes=1)
    site.start()
    site.send_many("sleep", [("job", 0.2)] * 500)
    [alert] = until(lambda: slack.posts)
    assert alert.mentions("Diagnosis: under_provisioned"), alert.text
    assert int(re.search(r"depth (\d+)", alert.text)[1]) > 300
    assert alert.mentions("max_processes"), alert.text
    assert site.ask("clear", "q", "--yes")["cleared"] > 300
    until(lambda: slack.about("resolved"))

    assert site.run("watchbill", "pause", "--queue", "q").returncode == 0
    site.send("quick", "behind the pause")
    until(lambda: slack.about("watchbill continue"))


def test_countdowns_behind_a_busy_pool_are_not_a_long_wait(site, slack):
    site.configure(settings(slack, wait=2), min_processes=1, max_processes=1)
    site.start()
    site.send("gated", "busy")
    until(lambda: site.tags("start"))
    site.send_many("quick", [("later",)] * 500, countdown=3600)
    until(lambda: summary(site).held == 500)
    quiet_until = time.monotonic() + 4
    until(lambda: slack.posts or time.monotonic() > quiet_until)
    assert [post.text for post in slack.posts] == []

    site.send("quick", "due", countdown=1)
    [alert] = until(lambda: slack.posts)
    assert alert.mentions("Now: depth 1,"), alert.text


def test_a_wiped_store_is_announced_with_the_jobs_that_it_had(site, slack, rabbit):
    site.configure(settings(slack, wait=600), min_processes=1, max_processes=1)
    site.start()
    site.send("gated", "running")
    site.send_many("quick", [("later",)] * 2, countdown=3600)
    site.send_many("quick", [("waiting",)] * 10)
    until(lambda: site.tags("start") and 0 < summary(site).listed == 10 - rabbit.depth("q"))
    witness = site.redis.dump("watchbill:witness:main")
    for _ in range(5):
        witness = until(lambda last=witness: (now := site.redis.dump("watchbill:witness:main")) != last and now)
    inbox = summary(site).listed
    site.redis.flushall()
    [alert] = until(lambda: slack.about("lost"))
    site.raise_flag("go")
    until(lambda: len(site.tags("end", "waiting")) == 10 - inbox)
    assert f"{inbox + 2} jobs had not finished, in q" in alert.text
    assert "do not send those again" in alert.text
