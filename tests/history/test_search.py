"""One search through every state, and one job's story."""

import json
import re
from datetime import datetime

import pytest
from support.orders import add_shop, found, searching, send_later
from support.waiting import until
from support.web import fail_waiting, forms, record, serving

from watchbill.adapters.search import finding
from watchbill.core.job import JobRun
from watchbill.core.operations import failures

POLICY = '[jobs."shop.charge"]\ntags = ["order:{order}"]\ntries = 2\nbackoff = 0.1\n'


def test_a_job_is_found_in_every_state_and_its_story_is_told(site):
    add_shop(site)
    site.configure(POLICY, min_processes=2, max_processes=2)
    project = site.project()
    ids = {
        "done": site.send("shop.charge", "ORD-1", "hunter2"),
        "failed": site.send("shop.charge", "ORD-2", "hunter2", "declined"),
        "running": site.send("shop.charge", "ORD-3", "hunter2", "gated"),
        "held": send_later(site, "shop.charge", "ORD-4", "hunter2"),
        "waiting": site.send("shop.charge", "ORD-5", "hunter2", queue="other"),
    }
    parent, crashed = site.send("shop.checkout", 77), site.send("shop.charge", 6, "", "crash")
    site.start()
    states = {id: state for state, id in ids.items()}
    until(lambda: found(project, "ord-") == states and found(project, crashed) == {crashed: "failed"})
    for number, (state, id) in enumerate(ids.items(), 1):
        for text in (f" ord-{number} ", f"order:ORD-{number}", f"{id.upper()} ", f'order="ORD-{number}"'):
            assert found(project, text) == {id: state}, text
        assert searching(project).story(id)[0].job.state == state
    assert found(project, "hunter2") == {}
    assert b"hunter2" not in b"".join(
        map(site.redis.get, site.redis.scan_iter("watchbill:history:*:*", _type="string"))
    )

    until(lambda: len(searching(project).story(ids["failed"])[0].attempts) == 2)
    [row] = site.ask("jobs", "find", "ORD-2")
    shown = site.ask("jobs", "show", ids["failed"])
    expected = {"id": ids["failed"], "connection": "main", "queue": "q", "job": "shop.charge", "state": "failed"}
    assert row.items() >= expected.items() <= shown.items()
    assert [(each["attempt"], each["outcome"]) for each in shown["attempts"]] == [(1, "retried"), (2, "failed")]
    for attempt in shown["attempts"]:
        assert attempt["host"]
        assert attempt["error"] == "ValueError: no card for ••••••"
        assert attempt["started_at"] <= attempt["ended_at"] + 0.01
    assert "hunter2" not in json.dumps(shown)

    attempts = until(lambda: (told := searching(project).story(crashed)[0].attempts)[2:] and told)
    assert [(each.outcome, each.reason) for each in attempts] == [*[("retried", "crashed")] * 2, ("failed", "crashed")]
    [child] = until(lambda: [job for job in searching(project).story(parent)[1].jobs if job.state == "done"])
    assert (child.job, child.parent, child.arguments) == ("shop.receipt", parent, "order=77")

    site.raise_flag("fixed")
    failures.retry(project, [failures.find(project, ids["failed"])])
    until(lambda: found(project, "ord-2") == found(project, "no card") == {ids["failed"]: "done"})
    # RQ's own record says that the job is done a moment before the history does.
    until(lambda: len(searching(project).story(ids["failed"])[0].attempts) == 3)
    steps = [step.what.partition(" after")[0] for step in searching(project).story(ids["failed"])[0].steps]
    assert [step for step in steps if step not in ("Sent", "Held")] == [
        *("Attempt 1 started", "Failed", "Attempt 2 started", "Failed"),
        *("Queued again by a person", "Attempt 1 started", "Succeeded"),
    ]
    assert "Succeeded after" in site.run("watchbill", "jobs", "show", ids["failed"]).stdout
    missing = site.run("watchbill", "jobs", "show", "nobody")
    assert (missing.returncode, "reaches back to" in missing.stderr) == (2, True)


def test_a_backlog_that_is_too_long_is_named_and_does_not_hide_other_queues(site, monkeypatch):
    monkeypatch.setattr(finding, "_LEAST_JOBS", 210)
    site.configure()
    ids = site.send_many("quick", [[1000 + number] for number in range(450)])
    other, project = site.send("quick", 1000, queue="small"), site.project()
    hurried = searching(project, seconds=0).find("1000", 10)
    assert ([job.id for job in hurried.jobs], hurried.out_of_time) == ([other], True)
    assert "the waiting jobs of q" in hurried.gaps[0]
    patient = searching(project, seconds=60).find("1000", 10)
    assert ({job.id for job in patient.jobs}, patient.gaps) == ({ids[0], other}, [])
    assert searching(project).find("quick", 10).more


@pytest.mark.parametrize("hidden", ["hide_arguments = true", 'secret_names = ["order"]'])
def test_what_the_config_hides_cannot_be_found_even_if_it_was_stored_earlier(site, hidden):
    add_shop(site)
    site.configure()
    site.send("shop.charge", "ORD-1")
    fail_waiting(site.project(), ValueError("token=hunter2"))
    site.send("shop.charge", "ORD-1")
    record(site.project(), JobRun("main", "q", "shop.charge", "old", "done", 1, 0, arguments='order="ORD-1"'))
    assert len(found(site.project(), "ord-1")) == 3
    site.configure(f"[dashboard]\n{hidden}")
    assert (found(site.project(), "ord-1"), len(found(site.project(), "charge"))) == ({}, 3)
    with serving(site.project()) as web:
        for path in ["/search?q=charge", "/job?id=old", "/jobs", "/jobs?state=finished"]:
            assert "ORD-1" not in web.get(path).raise_for_status().text
        assert "shop.charge" not in web.get("/failed?q=hunter2").text + web.get("/search?q=hunter2").text


def test_every_search_box_finds_a_job_in_another_state_and_rows_lead_to_its_page(site):
    add_shop(site)
    site.configure()
    project = site.project()
    site.send("shop.charge", 48213)
    [failed] = fail_waiting(project, ValueError("declined"), reason="in_doubt", key="charge:48213")
    record(project, JobRun("main", "q", "shop.charge", failed, "failed", 1, 0, arguments="order=48213"))
    record(project, JobRun("main", "q", "shop.charge", "past", "done", 1, 0, arguments="order=148213"))
    with serving(project) as web:
        for box in ("/search", "/jobs", "/failed"):
            for text, id in (("48213", failed), (" past ", "past"), ("14821", "past")):
                page = web.get(box, params={"q": text}).text
                assert set(re.findall(r"/job\?connection=main&amp;id=([\w-]+)", page)) == {id}, (box, text)
        finished = web.get("/jobs?state=finished").text
        assert all(
            text in finished for text in ("order=148213", f"/job?connection=main&amp;id={failed}", "reaches back")
        )
        assert all(text in web.get(f"/job?id={failed}").text for text in ("It happened", "declined", "Traceback"))
        assert web.get("/job?id=nobody").status_code == 404
        assert found(project, "charge:48213") == found(project, "#48213") == {failed: "failed"}
        web.post("/actions/forget", data={"id": failed})
        assert web.get("/jobs?state=finished").text.count(">Done<") == 2
        assert "Marked as done by a person" in web.get(f"/job?id={failed}").text
    assert found(project, "48213") == {failed: "done"}


def test_a_value_deep_in_a_long_argument_is_found_while_it_waits(site):
    add_shop(site)
    site.configure()
    order = {
        "note": 'é"' * 700,
        "at": datetime(2030, 1, 2),
        "lines": [{"a": {"b": {"number": 48213, "token": "hunter2"}}}],
    }
    id = site.send("shop.charge", order)
    assert (found(site.project(), "48213"), found(site.project(), "hunter2")) == ({id: "waiting"}, {})


@pytest.mark.parametrize("framework", ["rq"])
def test_rqs_deferred_and_cancelled_jobs_are_found(site):
    site.configure()
    queue = site.queue()
    first, cancelled = queue.enqueue("jobs.quick", 11), queue.enqueue("jobs.quick", 22)
    deferred = queue.enqueue("jobs.quick", 33, depends_on=first)
    cancelled.cancel()
    assert found(site.project(), "quick") == {first.id: "waiting", cancelled.id: "revoked", deferred.id: "held"}
    [child] = searching(site.project()).story(first.id)[1].jobs
    assert (child.id, child.held_for) == (deferred.id, "Waiting for another job to finish")


def test_a_later_success_under_the_same_id_wins_and_is_not_retried(site):
    add_shop(site)
    site.configure()
    project, id = site.project(), site.send("shop.charge", 48213)

    def ran(outcome):
        record(project, JobRun("main", "q", "shop.charge", id, outcome, 1, 0, arguments="order=48213"))

    ran("done")
    fail_waiting(project, ValueError("declined"))
    assert found(project, "48213") == {id: "failed"}
    ran("failed")
    pages = [f"/job?id={id}", "/failed", f"/failed/job?connection=main&id={id}"]
    with serving(project) as web:

        def buttons():
            return [form for page in pages for form in forms(web.get(page).text, "retry") if "id" in form]

        [button, _, _] = buttons()
        ran("done")
        assert (found(project, "48213"), buttons()) == ({id: "done"}, [])
        assert web.post("/actions/retry", data=button).status_code == 409
        assert "already-decided" in web.post("/actions/retry", data={"until": 1e11}).headers["location"]
    assert site.ask("failed", "retry", "--all")["retried"] == 0
    assert searching(project).story(id)[0].steps[-1].what.startswith("Succeeded")


@pytest.mark.parametrize("framework", ["rq"])
def test_rqs_failed_registry_does_not_outweigh_a_jobs_own_status(site):
    site.configure()
    id = site.send("quick", 48213)
    site.redis.zadd("rq:failed:q", {id: 1e11})
    site.redis.delete("rq:queue:q")
    for status, state in (("failed", "failed"), ("finished", "done")):
        site.redis.hset(f"rq:job:{id}", "status", status)
        assert found(site.project(), "48213") == {id: state}


@pytest.mark.parametrize("framework", ["celery"])
def test_a_large_celery_message_is_searched_or_reported_whether_queued_or_prefetched(site):
    add_shop(site)
    site.configure()
    project = site.project()
    large = site.send("shop.charge", {"html": "abc " * 5000, "id": 9020})
    huge = site.send("shop.charge", {"first": 9020, "html": "abc " * 70_000})
    for _ in range(2):
        results = searching(project).find("9020", 9)
        assert {job.id for job in results.jobs} == {large, huge}
        assert "The arguments of 1 job over 256 kB were not searched." in results.gaps
        while item := site.redis.rpop("q"):
            message = json.loads(item)
            site.redis.hset("unacked", tag := message["properties"]["delivery_tag"], json.dumps([message, "", "q"]))
            site.redis.zadd("unacked_index", {tag: 1})


def test_a_tag_outlasts_hide_arguments_but_not_a_secret_name(site):
    add_shop(site)
    site.configure(f"{POLICY}[dashboard]\nhide_arguments = true")
    id = site.send("shop.charge", 48213, "", "by-post")
    assert (found(site.project(), "order:48213"), found(site.project(), "by-post")) == ({id: "waiting"}, {})
    site.configure(f'{POLICY}[dashboard]\nhide_arguments = true\nsecret_names = ["order"]')
    assert found(site.project(), "48213") == {}


def test_a_job_that_was_to_be_retried_is_gone_only_if_it_is_nowhere(site, monkeypatch):
    site.configure()
    project, waiting = site.project(), site.send("quick", 1)
    record(project, *(JobRun("main", "q", "jobs.quick", id, "retried", 1, 0, error="E: busy") for id in (waiting, "x")))
    assert found(project, "busy") == {waiting: "waiting", "x": "unknown"}
    assert "Gone from its queue" in searching(project).story("x")[0].steps[-1].detail
    monkeypatch.setattr(finding, "_LEAST_JOBS", 0)
    assert [job.state for job in searching(project, seconds=0).find("busy", 9).jobs] == ["waiting"] * 2


def test_a_parameters_name_finds_its_value_as_a_number_or_as_text(site):
    add_shop(site)
    site.configure()
    project, ids = site.project(), site.send_many("shop.charge", [[48213], ["48213"]])
    lines = {"number": "order=48213", "text": 'order="48213"', "other": 'user="48213"', "longer": 'order="482130"'}
    record(project, *(JobRun("main", "q", "shop.charge", id, "done", 1, 0, arguments=lines[id]) for id in lines))
    assert found(project, "order=48213").keys() == {*ids, "number", "text"}
