"""Groups and chords on real workers, as the Groups page tells of them."""

import re

import pytest
from rq import Retry
from rq.group import Group
from support.guarding import Fleet
from support.waiting import until
from support.web import record, serving, words

from watchbill.core.groups.progress import Groups
from watchbill.core.job import GroupRole, JobRun

SEND = """
import os
from celery import chain, chord, group
from celery_site import app
def task(name, tag):
    return app.signature(name if "." in name else f"jobs.{name}", (tag,), immutable=True)
def quick(count):
    return [task("quick", "a") for _ in range(count)]
revoked = task("quick", "revoked").set(expires=-1)
later = task("quick", "later").set(countdown=600)
retried = app.signature("guarded_jobs.fails", ("retried", 1), immutable=True)
groups = {
    "chord": chord(group(quick(6)), task("flaky", "callback")),
    "broken": chord(group(*quick(1), task("flaky", "member")), task("quick", "never")),
    "mixed": group(*quick(2), retried, task("crash", "killed"), revoked),
    "chains": group(chain(quick(2)), chain(task("flaky", "step"), *quick(1))),
    "slow": group(*quick(1), task("gated", "slow"), *quick(1), later),
}
for name, each in groups.items():
    sent = each.apply_async()
    print(name, sent.parent.id if isinstance(each, chord) else sent.id, flush=True)
os._exit(0)
"""


def shown(web):
    """By group: "ENDED of SIZE DONE FAILED REVOKED CALLBACK"."""
    rows = re.findall(r"<code>([^<]*)</code>(.*?)<td[^>]*Latest job", web.get("/groups").text, re.DOTALL)
    return {id: words(cells) for id, cells in rows}


def comes_to(web, wanted):
    try:
        until(lambda: wanted.items() <= shown(web).items())
    except AssertionError:
        assert shown(web) == wanted


@pytest.mark.parametrize("framework", ["celery"])
@pytest.mark.parametrize("kind", ["run", "own"])
def test_celerys_groups_and_chords(site, kind):
    fleet = Fleet(site, kind)
    fleet.start()
    sent = site.run("python", "-c", SEND)
    assert sent.returncode == 0, sent.stderr
    ids = dict(map(str.split, sent.stdout.splitlines()))
    wanted = {
        "chord": "6 of 6 6 0 0 Failed jobs.flaky",
        "broken": "2 of 2 1 1 0 Not run: a member failed jobs.quick",
        "mixed": "5 of 5 3 1 1 None",
        "chains": "2 of 2 1 1 0 None",
        "slow": "2 of 4 2 0 0 None",
    }
    with serving(fleet.project) as web:
        comes_to(web, {ids[name]: row for name, row in wanted.items()})
        site.raise_flag("fixed")
        web.post("/actions/retry", data={"until": 1e11})
        again = {"chord": "6 of 6 6 0 0 Done jobs.flaky", "mixed": "5 of 5 4 0 1 None", "chains": "2 of 2 2 0 0 None"}
        comes_to(web, {ids[name]: row for name, row in again.items()})


@pytest.mark.parametrize("framework", ["rq"])
@pytest.mark.slow
def test_rqs_groups(site):
    fleet, queue = Fleet(site, "run"), site.queue()
    calls = [("jobs.quick", "a"), ("jobs.quick", "cancelled"), ("jobs.crash", "killed"), ("jobs.flaky", "failed")]
    datas = [queue.prepare_data(name, [tag]) for name, tag in calls]
    datas.append(queue.prepare_data("guarded_jobs.fails", ["retried", 1], retry=Retry(2)))
    datas.append(queue.prepare_data("guarded_jobs.charge", ["after-effect", 1]))
    jobs = Group.create(site.redis, "g").enqueue_many(queue, datas)
    jobs[1].cancel()
    fleet.start()
    with serving(fleet.project) as web:
        comes_to(web, {"g": "6 of 6 2 3 1 None"})
        until(lambda: len(fleet.failed()) == Groups(fleet.project.store).get("g").failed == 3)
        jobs[0].delete()  # as when its result expires
        site.raise_flag("fixed")
        web.post("/actions/retry", data={"until": 1e11})
        web.post("/actions/forget", data={"id": jobs[-1].id})
        comes_to(web, {"g": "6 of 6 5 0 1 None"})


@pytest.mark.parametrize("framework", ["celery"])
def test_a_size_that_cannot_be_known_is_a_lower_bound(site, monkeypatch):
    site.configure()
    project = site.project()
    record(project, *(JobRun("main", "q", "j", "a", "done", 1, 0, group=id, group_role=GroupRole(2)) for id in "gc"))
    site.redis.set("celery-taskset-meta-c.s", 9)
    site.send_many("quick", [["a"]] * 3)
    monkeypatch.setattr("watchbill.core.operations.group_sizes.MOST_UNFINISHED", 2)
    with serving(project) as web:
        assert shown(web) == {"g": "1 of at least 3 1 0 0 None", "c": "1 of 9 1 0 0 None"}
        assert [web.get(f"/groups?id={id}").status_code for id in "gx"] == [200, 404]


@pytest.mark.slow
@pytest.mark.parametrize("framework", ["celery"])
def test_on_the_users_own_workers(site):
    fleet = Fleet(site, "own")
    fleet.start()
    ids = dict(map(str.split, site.run("python", "-c", SEND).stdout.splitlines()))
    with serving(fleet.project) as web:
        comes_to(web, {ids["chord"]: "6 of 6 6 0 0 Failed jobs.flaky"})
