"""Flower, the `celery` command and beat, beside a Watchbill fleet."""

import json
from functools import partial

import pytest
from support.flower import start_flower, task_in, three_tasks
from support.looking import failed, only_celery, summary
from support.waiting import until

pytestmark = only_celery


def start(site, **settings):
    site.celery_conf |= {"result_backend": site.url, "task_default_queue": "q"}
    site.configure(**{"min_processes": 2, "max_processes": 2, **settings})
    site.start()
    app = site.celery()
    until(lambda: app.control.ping(limit=1, timeout=1))
    return app


@pytest.mark.slow
def test_flower_shows_the_worker_and_its_tasks_and_can_terminate_one(site):
    app = start(site)
    with start_flower(site) as flower:
        task = partial(task_in, flower)
        good, bad, long = three_tasks(site, flower)
        assert (task(good)["name"], task(good)["result"]) == ("jobs.quick", "'j'")
        assert "the downstream is down" in task(bad)["traceback"]

        def inspected():
            found = flower.get("/api/workers", params={"refresh": 1, "workername": task(good)["worker"]}).json()
            return [each for each in found.items() if each[1].get("active") and each[1].get("stats")]

        [(name, worker)] = until(inspected)
        assert (name, [each["id"] for each in worker["active"]]) == (task(good)["worker"], [long])
        assert worker["stats"]["pool"]["max-concurrency"] == 2
        page = flower.get(f"/worker/{name}")
        assert (page.status_code, long in page.text) == (200, True)

        flower.post(f"/api/task/revoke/{long}", params={"terminate": "true"}).raise_for_status()
        until(lambda: task(long)["state"] == app.AsyncResult(long).state == "REVOKED")


def test_the_celery_command_sees_and_revokes_jobs_that_have_not_started(site):
    app = start(site, min_processes=1, max_processes=1)
    [name] = app.control.ping(limit=1, timeout=60)[0]

    def celery(group, *words):
        answer = site.run("celery", "-A", "celery_site", group, "--json", "-t", "60", "-d", name, *words)
        assert answer.returncode == 0, answer.stderr
        replies = json.loads(answer.stdout)
        return (replies[0] if group == "control" else replies)[name]

    later = site.send("quick", "later", countdown=3600)
    until(lambda: summary(site).held)
    site.send("gated", "running")
    until(lambda: site.tags("start"))
    waiting = site.send("quick", "waiting")
    site.send("quick", "last")

    [scheduled] = celery("inspect", "scheduled")
    assert (scheduled["request"]["id"], scheduled["request"]["args"]) == (later, ["later"])
    assert app.control.inspect([name], timeout=60).query_task(later)[name][later][0] == "scheduled"
    assert "ok" in celery("control", "revoke", waiting, later)
    assert {waiting, later} == set(app.control.inspect([name], timeout=60).revoked()[name])
    site.raise_flag("go")
    until(lambda: site.tags("end", "last"))
    assert (site.tags("start"), failed(site)) == (["running", "last"], [])
    assert app.AsyncResult(waiting).state == app.AsyncResult(later).state == "REVOKED"


def test_beat_sends_jobs_that_the_fleet_runs(site):
    site.celery_conf["beat_schedule"] = {"tick": {"task": "jobs.quick", "schedule": 0.3, "args": ["tick"]}}
    start(site)
    site.spawn("celery", "-A", "celery_site", "beat")
    until(lambda: len(site.tags("end", "tick")) >= 3)
    assert failed(site) == []


def test_an_embedded_beat_is_refused(site):
    site.configure(worker_args=["-B"])
    answer = site.run("watchbill", "run")
    assert (answer.returncode, "Set scheduler = true" in answer.stderr) == (2, True)
