"""Holds, the fast lane and the failed list on RabbitMQ, under a supervisor and in the user's own worker."""

from support.waiting import until

from watchbill.core.ledger import Filter

POLICIES = """
    [jobs."jobs.gated"]
    uses = ["crm"]
    [jobs."jobs.flaky"]
    tries = 2
    backoff = "0.2s"
    [downstreams.crm]
    concurrency = 1
"""
INSTALL = "import watchbill\nfrom celery_site import app\nwatchbill.install(app)"


def obeys_the_policies(site):
    project = site.project()
    site.send("gated", "first")
    until(lambda: site.tags("start", "first"))
    site.send("gated", "second", compression="gzip")
    id = site.send("flaky", "fails")
    until(lambda: project.ledger("main").summaries(["q"])["q"].held_by == {"downstream": 1})
    until(lambda: [job.id for job in project.failed("main").matching(Filter())] == [id])
    site.raise_flag("fixed")
    site.raise_flag("go")
    assert project.failed("main").retry(id)
    until(lambda: len(site.tags("end")) == 3)
    assert sorted(site.tags("start")) == ["fails", "fails", "fails", "first", "second"]


def test_under_a_supervisor(site):
    site.configure(POLICIES, min_processes=2, max_processes=2)
    site.start()
    obeys_the_policies(site)


def test_in_an_own_worker(site):
    site.add_module("installed", INSTALL)
    site.configure(POLICIES)
    site.stock_worker("-c", "2")
    obeys_the_policies(site)


def test_a_quick_job_passes_a_backlog_of_slow_ones_in_the_fast_lane(site):
    site.configure(min_processes=2, max_processes=2, fast_lane=True, wait_target="0.3s")
    site.start()
    site.send("quick", "known to be quick")
    site.send("sleep", "known to be slow", 0.5)
    until(lambda: len(site.tags("end")) == 2)
    site.send_many("sleep", [("slow", 600)] * 20)
    site.send("quick", "overtakes")
    until(lambda: site.tags("end", "overtakes"))
    assert site.tags("start", "slow") == ["slow"]
