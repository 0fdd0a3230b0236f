import json
from itertools import count

import pytest
from support.looking import failed, only_celery, only_rq, summary
from support.waiting import until

from watchbill.core.config.jobs import FailedSettings
from watchbill.core.job import JobInfo
from watchbill.core.ledger import FailedJobs, Failure, Filter


@pytest.mark.slow
def test_failed_jobs_are_listed_shown_retried_and_forgotten(site):
    site.configure('[jobs."jobs.flaky"]\ntags = ["tag:{tag}"]', max_processes=1)
    site.start()
    first, second = site.send_many("flaky", [("a",), ("b",)])
    crashed = site.send("crash", "c")
    until(lambda: len(failed(site)) == 3)

    listed = site.ask("failed", "list")
    assert [(job["id"], job["reason"]) for job in listed] == [(crashed, "crashed"), (second, "error"), (first, "error")]
    assert {(job["connection"], job["queue"]) for job in listed} == {("main", "q")}
    assert [job["id"] for job in site.ask("failed", "list", "--tag", "tag:b", "--text", "IS DOWN")] == [second]
    shown = site.ask("failed", "show", first)
    assert (shown["job"], shown["attempts"]) == ("jobs.flaky", 1)
    assert "raise ConnectionError" in shown["traceback"]
    assert shown["payload"].get("args") == ["a"] or shown["payload"]["description"] == "jobs.flaky('a')"

    site.raise_flag("fixed")
    assert site.run("watchbill", "failed", "retry").returncode == 2
    assert site.run("watchbill", "failed", "retry", first, "no-such-id").returncode == 2
    assert site.ask("failed", "forget", second)["forgotten"] == 1
    assert site.ask("failed", "retry", "--all")["retried"] == 2
    until(lambda: len(site.tags("end")) == 2)
    assert (site.tags("end"), failed(site)) == (["a", "c"], [])


@only_celery
def test_a_retried_task_goes_on_with_its_chain(site):
    site.configure(max_processes=1)
    site.start()
    app = site.celery()
    (app.signature("jobs.flaky", ["first"], queue="q") | app.signature("jobs.sleep", [0], queue="q")).apply_async()
    [job] = until(lambda: failed(site))
    site.raise_flag("fixed")
    site.project().failed("main").retry(job.id)
    until(lambda: site.tags("end") == ["first", "first"])  # the second step got the first one's result


@only_rq
def test_a_retried_job_releases_its_dependents(site):
    site.configure(max_processes=1)
    site.start()
    parent = site.queue().enqueue("jobs.crash", "parent")
    site.queue().enqueue("jobs.quick", "child", depends_on=parent)
    until(lambda: failed(site))
    assert parent.get_status() == "failed"
    site.raise_flag("fixed")
    site.project().failed("main").retry(parent.id)
    until(lambda: site.tags("end") == ["parent", "child"])
    assert site.queue().failed_job_registry.get_job_ids() == []


@only_rq
def test_a_job_that_rq_has_requeued_is_not_queued_twice(site):
    site.configure(max_processes=1)
    site.start()
    id = site.send("flaky", "j")
    until(lambda: failed(site))
    site.raise_flag("fixed")
    site.queue().failed_job_registry.requeue(id)
    until(lambda: site.tags("end") and not failed(site))
    assert not site.project().failed("main").retry(id)


def test_messages_that_cannot_be_run_are_kept_and_the_queue_goes_on(site):
    site.configure(max_processes=1)
    unknown = site.send("next_release.job", "j")
    site.send("quick", "garbled")
    if site.framework == "celery":
        message = json.loads(site.redis.lpop("q"))
        site.redis.lpush("q", json.dumps({**message, "body": "e30gbm90IGpzb24="}), b"\xff not json", "[]")
    else:
        site.redis.hset(f"rq:job:{site.redis.lindex('rq:queue:q', -1).decode()}", "data", b"not a pickle")
        ids = site.send_many("quick", [("bad time",), ("no data",)])
        site.redis.hset(f"rq:job:{ids[0]}", "created_at", "yesterday")
        site.redis.hdel(f"rq:job:{ids[1]}", "data")
    site.send("quick", "good")
    fleet = site.start()
    until(lambda: site.tags("end") and len(failed(site)) == 4)
    assert site.tags("start") == ["good"]
    assert all(site.project().failed("main").details(job.id) for job in failed(site))

    register = "from celery_site import app\napp.task(job)" if site.framework == "celery" else ""
    site.add_module("next_release", f"from jobs import quick\ndef job(tag): quick(tag)\n{register}")
    site.configure(max_processes=1)
    fleet.terminate()
    fleet.wait()
    site.start()
    site.project().failed("main").retry(unknown)
    until(lambda: site.tags("end") == ["good", "j"])
    until(lambda: summary(site).running == 0)


@only_celery
def test_the_list_is_bounded_but_keeps_every_job_in_doubt(site):
    site.configure()
    jobs, serial = FailedJobs(site.project().ledger("main"), FailedSettings(max_jobs=600), "main"), count()
    for reason in ["in_doubt"] * 3 + ["error"] * 700:
        id = str(next(serial))
        jobs.add("q", "q", id.encode(), JobInfo(id, "job"), Failure(reason, "Oops", f"bad \udc80 {id}"))
    kept = [int(job.id) for job in jobs.matching(Filter())]
    assert kept == [*range(702, 102, -1), 2, 1, 0]
    assert jobs.exceptions() == [("Oops", 603)]
    assert [job.id for job in jobs.matching(Filter(reason="error", text=" 69"))] == [
        str(n) for n in range(699, 689, -1)
    ]

    while FailedJobs(jobs.ledger, FailedSettings(retention=1e-6), "main").maintain():
        pass
    assert jobs.count(Filter()) == 3
