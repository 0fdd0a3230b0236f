"""A backlog drains on a Redis that has reached maxmemory, since nothing else can free that memory."""

import json

import pytest
from support.waiting import until

only_celery = pytest.mark.parametrize("framework", ["celery"])

WORK = """
import sys, jobs
from watchbill.core.redis import full_redis

full_redis.MARGIN = 0

def huge():
    return "x" * 100_000

def fails(tag):
    jobs.note("start", tag)
    raise ValueError(tag)

if site := sys.modules.get("celery_site"):
    for function in (huge, fails):
        site.app.task(function)
"""


@only_celery
def test_results_chords_retries_and_failures_are_all_recorded(fleet, site):
    from celery import chord

    site.celery_conf.update(result_backend=site.url, task_track_started=True)
    site.add_module("work", WORK)
    fleet.configure('[jobs."work.fails"]\ntries = 2\nbackoff = 0')
    app = site.celery()
    app.backend.on_task_call = app.backend.add_pending_result = lambda *_, **__: None  # nobody here waits for one
    good = site.send_many("quick", [(f"good{n}",) for n in range(10)])
    bad, huge, crash = site.send("work.fails", "bad"), site.send("work.huge"), site.send("crash", "crash")
    members = [app.signature("jobs.quick", [tag], queue="q") for tag in "ab"]
    joined = chord(members, app.signature("jobs.quick", ["body"], immutable=True, queue="q"), app=app).delay().id

    def state(id):
        return json.loads(site.redis.get(f"celery-task-meta-{id}"))

    site.redis.set("cache", "x" * 10_000_000)
    site.redis.config_set("maxmemory", "8mb")
    run = fleet.start()
    until(lambda: site.tags("end", "body") and len(fleet.failed()) == 2)
    fleet.settle()
    assert [state(id)["result"] for id in [*good, joined]] == [*(f"good{n}" for n in range(10)), "body"]
    assert (site.tags("start", "bad"), state(bad)["status"]) == (["bad", "bad"], "FAILURE")
    assert {job.id for job in fleet.failed()} == {bad, crash}
    # A result far past the limit gives way to an error for its caller, and the job is not offered for a retry.
    assert "no room for a result" in state(huge)["result"]["exc_message"][0]
    assert f"The result of work.huge {huge} is lost" in site.log(run)
    assert "its sidecar" not in site.log(run)
