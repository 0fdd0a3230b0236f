"""What the pages show, and what their controls do."""

import html
import json
import pickle
import re
import signal
import zlib
from datetime import timedelta
from urllib.parse import quote

import pytest
from support.waiting import until
from support.web import fail_waiting, forms, notice, record, serving, words

from watchbill.adapters.projects.opening import open_project
from watchbill.alerts.incidents.mutes import Mutes
from watchbill.core.config import load_config
from watchbill.core.fleet.activity_log import ActivityLog
from watchbill.core.fleet.controls import Controls, Pause
from watchbill.core.history.started import StartedJob, save_started
from watchbill.core.job import JobInfo, JobRun
from watchbill.core.ledger import Failure, Filter, Holds, Terms
from watchbill.core.redis.private_server import RedisServer
from watchbill.core.waits import waiting_jobs
from watchbill.dashboard.pages import jobs
from watchbill.dashboard.views import readings
from watchbill.dashboard.views.formats import prose
from watchbill.dashboard.views.readings import FEW_QUEUES

only_rq = pytest.mark.parametrize("framework", ["rq"])
HOSTILE = "<img src=x onerror=alert(1)>'\"{{7*7}}"
PAGES = ["/", "/incidents", "/supervisors", "/jobs", "/failed", "/in-doubt", "/tags", "/groups", "/downstreams"]
PAGES += ["/schedules", "/doctor", "/activity", *(f"/jobs?state={state}" for state in ["running", "held", "finished"])]
LATER = {"until": 1e11}


@pytest.fixture
def project(site):
    site.configure(
        '[downstreams.payments]\nconcurrency = 4\nrate = "10/s"\n[retry_budget]\n[outgoing]', queues=["q[1]"]
    )
    return site.project()


@pytest.fixture
def web(project):
    with serving(project, user="ana") as made:
        yield made


def walk(web, path):
    """The ids on every page of a list."""
    ids = []
    while path:
        page = web.get(path).raise_for_status().text
        ids += re.findall(r"<small><code>([^<]*)</code>", page)
        following = re.search(r'(?:rel="next"|id="search-on") href="([^"]*)"', page)
        path = following and html.unescape(following[1])
    return ids


def test_every_link_works_and_names_stay_text(site, project, web):
    site.send(f"jobs.{HOSTILE}", HOSTILE, queue=HOSTILE)
    fail_waiting(project, type(HOSTILE, (Exception,), {})(HOSTILE), HOSTILE, "in_doubt", (HOSTILE,), HOSTILE)
    site.send(f"jobs.{HOSTILE}", HOSTILE, queue=HOSTILE)
    for action in ["monitor", "pause", "mute"]:
        fields = {"tag": HOSTILE, "queue": HOSTILE, "reason": HOSTILE, "seconds": 60}
        assert web.post(f"/actions/{action}", data=fields).status_code == 303
    record(project, JobRun("main", HOSTILE, HOSTILE, HOSTILE, "done", 0.5, 1, tags=(HOSTILE,), group=HOSTILE))
    seen, waiting = set(), list(PAGES)
    while waiting:
        path = waiting.pop()
        shape = re.sub(r"=[^&]*", "", path) if path not in PAGES else path
        if shape not in seen:
            seen.add(shape)
            page = web.get(path)
            assert page.status_code == 200, path
            assert "<img src=x" not in page.text, path
            assert "unsafe" not in page.headers["content-security-policy"]
            waiting += map(html.unescape, re.findall(r'<a [^>]*href="(/[^"]*)"', page.text))
    assert {"/class?connection&queue&job", "/failed/job?connection&id", "/job?connection&id", "/search?q"} <= seen


@only_rq
@pytest.mark.parametrize("name", ["a/b", "a//b/", "100% é?#", "%2F", "..", "a\nb"])
def test_a_queue_of_any_name_has_a_page(site, web, name):
    site.send("quick", "a", queue=name)
    [ours] = re.findall(r'href="(/queue[^"]*)"', web.get("/jobs").text)
    from_an_alert = f"/queues/main/{quote(name, safe='').replace('.', '%2E')}"
    for path in [html.unescape(ours), from_an_alert]:
        assert f"<h1>{name} " in web.get(path).text


@only_rq
def test_bad_requests_are_told_what_is_wrong(site, web):
    site.send("quick", "a")
    for path, status, said in [
        ("/nowhere", 404, "no such page"),
        ("/static/..%2Fhandler.py", 404, "no such file"),
        ("/queues/other/q", 404, "no such connection"),
        ("/queues/main/", 404, "names no queue"),
        ("/queues/main//", 404, "names no queue"),
        ("/queues/main/q/", 200, "<h1>q "),
        ("/queues/main/never", 200, "No queue"),
        ("/queues/main/q?span=1y", 400, "span must be"),
        ("/jobs?state=lost", 400, "state must be"),
        ("/jobs?offset=-1", 400, "offset must be"),
        ("/failed?before=nan", 400, "before must be"),
        ("/failed/job?connection=main", 400, "id is missing"),
    ]:
        page = web.get(path)
        assert (page.status_code, said in page.text) == (status, True), path
    assert web.get("/jobs?self=1&path=2&done=%3Cb%3E&n=%C2%B2").status_code == 200
    assert web.post("/actions/forget").status_code == 400
    assert web.post("/actions/pause", data={"supervisor": "typo"}).status_code == 404


def test_waiting_jobs_are_paged_and_searched_across_queues(site, web, monkeypatch):
    monkeypatch.setattr(jobs, "BATCHES", 1)
    ids = [id for queue in "ab" for id in site.send_many("quick", [["x"]] * 40, queue=queue)]
    wanted = site.send("flaky", "x", queue="b")
    assert walk(web, "/jobs") == [*ids, wanted]
    assert walk(web, "/jobs?q=FLAKY") == walk(web, f"/jobs?q={wanted}") == [wanted]
    assert walk(web, "/jobs?connection=main&queue=a") == ids[:40]


def test_a_held_job_shows_why(site, project, web):
    id, ledger = site.send("quick", "a"), project.ledger("main")
    key = ledger.transport.lists("q")[0]
    Holds(ledger).add("q", key, site.redis.lpop(key), Terms(id, "jobs.quick", "downstream", gate="downstream:payments"))
    page = web.get("/jobs?state=held").text
    assert id in page
    assert "A downstream is at its limit: payments" in page
    assert [walk(web, f"/jobs?state=held&gate=downstream:{name}") for name in ("payments", "mail")] == [[id], []]
    site.redis.sadd("watchbill:guards:holders:downstream:payments", *"abcd")
    link, cell = re.search(r'data-label="Held"><a href="([^"]*)">(.*?)</td>', web.get("/downstreams").text).groups()
    assert words(cell) == "1 by concurrency 4"
    assert walk(web, html.unescape(link)) == [id]
    assert "payments, concurrency 4" in web.get(html.unescape(link)).text


@only_rq
def test_rqs_scheduled_jobs_are_listed_as_held(site, web):
    ids = [site.queue().enqueue_in(timedelta(hours=hours), "jobs.quick").id for hours in range(1, 31)]
    assert walk(web, "/jobs?state=held") == ids
    assert "Not due yet" in web.get("/jobs?state=held").text


def test_failures_are_grouped_paged_and_searched(site, project, web):
    site.send_many("quick", [["a"]] * 30)
    refused = fail_waiting(project, ConnectionError("refused"))
    site.send_many("flaky", [["a"]] * 2)
    declined = fail_waiting(project, ValueError("Card declined"), tags=("customer:7",))
    assert re.findall(r">(\w+) <b>(\d+)", web.get("/failed").text) == [("ConnectionError", "30"), ("ValueError", "2")]
    assert walk(web, "/failed") == [*refused, *declined][::-1]
    for query in ["q=card+DECLINED", "q=+flaky+", "q=customer:7", "tag=customer:7", "exception=ValueError&queue=q"]:
        assert walk(web, f"/failed?{query}") == declined[::-1]
    assert walk(web, f"/failed?q={refused[0]}") == refused[:1]


def test_retrying_all_takes_what_matched_and_was_seen_and_is_not_in_doubt(site, project, web):
    def fail(count, error, **options):
        site.send_many("quick", [["a"]] * count)
        return fail_waiting(project, error, **options)

    wanted, other = fail(30, ConnectionError()), fail(1, ValueError())
    doubtful = fail(1, ConnectionError(), reason="in_doubt", key="k")
    drawn = re.search(r'name="until" value="([^"]*)"', web.get("/failed").text)[1]
    unseen = fail(1, ConnectionError())
    answer = web.post("/actions/retry", data={"exception": "ConnectionError", "until": drawn}, follow_redirects=True)
    assert "Queued 30 jobs again." in answer.text
    assert [job.id for job in waiting_jobs(project, "main", "q")] == wanted
    assert walk(web, "/failed") == [*unseen, *doubtful, *other]
    web.post("/actions/forget", data=LATER)
    assert walk(web, "/in-doubt") == walk(web, "/failed") == doubtful
    assert web.post("/actions/forget", data={"id": doubtful[0]}).status_code == 303
    assert web.post("/actions/retry", data={"id": doubtful[0]}).headers["location"] == "/?done=already-decided"
    assert project.failed("main").count(Filter()) == 0
    assert ActivityLog(project.store).entries()[-1].target == "30 failed: exception ConnectionError"


@only_rq
def test_a_button_acts_only_on_the_failure_that_was_shown(site, project, web):
    def fail(id, **options):
        site.send("quick", "a", job_id=id)
        fail_waiting(project, ValueError(), **options)

    fail("order-1")
    fail("order-10")
    page = web.get("/failed?q=order-1").text
    buttons = forms(page, "(?:retry|forget)")
    assert [form.get("id") for form in buttons] == ["order-1", "order-1"]
    assert web.post("/actions/retry", data=buttons[0]).status_code == 303
    fail_waiting(project, ValueError(), reason="in_doubt", key="k")
    assert web.post("/actions/retry", data=buttons[0]).status_code == 409
    assert walk(web, "/in-doubt") == ["order-1"]


@only_rq
def test_a_large_fleets_pages_wait_for_no_reading(site, project, monkeypatch):
    for number in range(FEW_QUEUES + 5):
        site.send("quick", "a", queue=f"q[{number}]")
    site.configure('[waits]\n"*" = 0.001', queues=["q[1]"])
    with serving(site.project()) as web:
        assert "30 open incidents" in web.get("/").text
        assert web.get("/api/status").json()["alerts"][0]["diagnosis"] == "no_workers"
        monkeypatch.setattr(readings, "KEEP_FOR", 600)
        monkeypatch.setattr(readings.Readings, "_begin", lambda self: None)
        assert "No workers." in web.get("/queues/main/q[9]").text
        Controls(project.store).pause(Pause(None, "main", "q[1]"))
        assert 'pill warn">Paused' in web.get("/?q=q[1]").text.partition("<tbody>")[2].partition("</tbody>")[0]
        assert "30 muted incidents" in web.post("/actions/mute", data={"seconds": 60}, follow_redirects=True).text
        assert web.get("/api/hosts").json()["hosts"] == 0


def test_commands_in_advice_are_set_as_code():
    assert prose("Run `a <b>` or `c`.") == "Run <code>a &lt;b&gt;</code> or <code>c</code>."


@pytest.mark.parametrize("hidden", [False, True])
def test_secret_arguments_are_masked_and_all_can_be_hidden(site, hidden):
    site.add_module("accounts", "def reset(email, password): pass")
    site.configure(f"[dashboard]\nhide_arguments = {json.dumps(hidden)}")
    project, call = site.project(), {"kwargs": {"password": "hunter2"}}
    site.send("accounts.reset", "ana@example.com", **call)
    [id] = fail_waiting(project, ValueError("bad token=hunter2"), key="reset:ana@example.com")
    site.send("accounts.reset", "ana@example.com", **call)
    with serving(project) as web:
        for page in [web.get("/jobs").text, web.get(f"/failed/job?connection=main&id={id}").text]:
            assert "hunter2" not in page
            assert ("ana@example.com" not in page) == hidden


@only_rq
def test_nothing_is_unpickled_to_be_shown(site, project, web):
    trap = site.folder / "unpickled"

    class Bomb:
        def __reduce__(self):
            return open, (str(trap), "w")

    id = site.send("quick", "a")
    site.redis.hset(f"rq:job:{id}", "data", zlib.compress(pickle.dumps(("jobs.quick", None, [Bomb()], {}))))
    assert walk(web, "/jobs") == [id]
    fail_waiting(project, ValueError())
    assert id in web.get(f"/failed/job?connection=main&id={id}").raise_for_status().text
    assert not trap.exists()


@only_rq
def test_pauses_and_mutes_show_at_once_and_are_logged(site, project, web):
    for number in range(FEW_QUEUES + 5):
        site.send("quick", "a", queue=f"q[{number}]")
    place = {"connection": "main", "queue": "q[1]"}
    assert "No supervisor is running" in web.get("/").text
    assert "Paused</span> queue main/q[1]" in web.post("/actions/pause", data=place, follow_redirects=True).text
    assert Controls(project.store).pauses() == [Pause(None, "main", "q[1]")]
    web.post("/actions/pause")
    assert "Still paused" in web.post("/actions/continue", data=place, follow_redirects=True).text
    web.post("/actions/continue")
    assert "Paused</span>" not in web.get("/").text
    web.post("/actions/mute", data={**place, "seconds": 60})
    assert "Unmute" in web.get(f"/queues/main/{quote('q[1]')}").text
    assert web.get("/?q=q[1").text.partition("<tbody>")[2].count(">Muted<") == 1
    [mute] = Mutes(project.store).list()
    assert mute.queue == "q[[]1]"
    web.post("/actions/unmute", data={"id": mute.id})
    assert not Mutes(project.store).list()
    entries = ActivityLog(project.store).entries()[::-1]
    assert [entry.action for entry in entries] == ["pause", "pause", "continue", "continue", "mute", "unmute"]
    assert (entries[0].who, entries[0].target) == ("ana", "queue main/q[1]")


@only_rq
def test_finished_jobs_leave_out_the_silenced_but_a_monitored_tag_keeps_them(project, web):
    web.post("/actions/monitor", data={"tag": "vip"})
    loud = JobRun("main", "q", "jobs.a", "loud", "done", 1, 0)
    record(project, loud, JobRun("main", "q", "jobs.b", "quiet", "done", 1, 0, tags=("vip",), silenced=True))
    assert (walk(web, "/jobs?state=finished"), walk(web, "/tags?tag=vip")) == (["loud"], ["quiet"])


@only_rq
def test_a_new_tag_is_trimmed_and_shown(project, web):
    for tag in ["a:1", " b:2 "]:
        [form] = forms(web.get("/tags").text, "monitor")
        page = web.post("/actions/monitor", data={**form, "tag": tag}, follow_redirects=True)
        assert f"<h2>{tag.strip()}</h2>" in page.text
    record(project, JobRun("main", "q", "j", "tagged", "done", 1, 0, tags=("b:2",)))
    assert walk(web, str(page.url)) == ["tagged"]
    assert web.post("/actions/monitor", data={"tag": " "}).status_code == 400


@only_rq
def test_an_empty_name_never_means_everything(project, web):
    Controls(project.store).pause(Pause(None, "main", "q"))
    for action in ["pause", "continue", "mute", "retry", "forget"]:
        for name in ["connection", "queue", "supervisor", "id"]:
            fields = {name: "", "seconds": 60, **LATER}
            assert web.post(f"/actions/{action}", data=fields).status_code == 400, (action, name)
    assert (Controls(project.store).pauses(), Mutes(project.store).list()) == ([Pause(None, "main", "q")], [])


@only_rq
def test_the_activity_log_tells_what_happened_and_when(project, web):
    web.post("/actions/pause")
    refused = web.post("/actions/continue", data={"connection": "main", "queue": "q[1]"}, follow_redirects=True)
    assert notice(refused).startswith("Still paused")
    row = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC \S+ ago ana Continue refused queue main/q\[1\]; still paused: everything"
    assert re.search(row, words(web.get("/activity").text))


@only_rq
@pytest.mark.parametrize("fault", ["stopped", "hung"])
def test_with_redis_away_it_says_so_and_recovers(server, web, fault):
    assert web.get("/").status_code == 200
    server.stop() if fault == "stopped" else server.process.send_signal(signal.SIGSTOP)
    page = web.get("/")
    assert (page.status_code, "Cannot reach Redis" in page.text) == (503, True)
    if fault == "stopped":
        assert {web.get(path).status_code for path in [*PAGES, "/healthz", "/api/status", "/api/hosts"]} == {503}
        assert "may or may not" in web.post("/actions/pause").text
    server.start() if fault == "stopped" else server.process.send_signal(signal.SIGCONT)
    until(lambda: web.get("/").status_code == web.get("/healthz").status_code == 200)


@only_rq
def test_two_brokers_share_one_list_and_one_may_be_down(site, tmp_path):
    with RedisServer(tmp_path / "second") as second:
        site.configure(f'[connections."main/b"]\nadapter = "rq"\nurl = "{second.url}"\n[store]\nurl = "{site.url}"')
        project, ids = open_project(load_config(site.folder / "watchbill.toml")), [f"id{n}" for n in range(70)]
        for number, id in enumerate(ids):
            failed = project.failed("main" if number % 3 else "main/b")
            failed.add("q", "rq:queue:q", id.encode(), JobInfo(id, "j"), Failure("error", "E", "e"))
        with serving(project) as web:
            assert walk(web, "/failed") == ids[::-1]
            assert "Queue on main/b" in web.get("/queues/main%2Fb/q").text
            second.stop()
            assert "Cannot reach Redis for main/b" in web.get("/").text
            assert web.get("/queues/main/q").status_code == 200


def test_the_failed_search_reads_arguments_and_its_buttons_take_what_it_shows(site, project, web, monkeypatch):
    monkeypatch.setattr("watchbill.core.ledger.contents.BATCH", 2)
    monkeypatch.setattr("watchbill.dashboard.pages.failed.SCAN", 2)
    wanted = site.send("quick", 5150)
    site.send("quick", 1, **{"job_id" if site.framework == "rq" else "task_id": "0b6e4821-3c1d-4821-9a7e-55d0a5150f10"})
    site.send("quick", 51500)
    fail_waiting(project, ValueError())
    site.send("quick", 5150, queue="other")
    [elsewhere] = fail_waiting(project, KeyError(), "other")
    assert (walk(web, "/failed?q=5150"), walk(web, "/failed?q=5150&queue=q")) == ([elsewhere, wanted], [wanted])
    assert re.findall(r">(\w+) <b>(\d+)", web.get("/failed?q=5150").text) == [("KeyError", "1"), ("ValueError", "1")]
    web.post("/actions/retry", data={"q": "5150", "queue": "q", **LATER})
    assert ([job.id for job in waiting_jobs(project, "main", "q")], len(walk(web, "/failed"))) == ([wanted], 3)


def test_running_and_held_rows_show_arguments_and_links_and_a_rate_that_binds(site, project, web):
    id, ledger = site.send("quick", 48213), project.ledger("main")
    key = ledger.transport.lists("q")[0]
    Holds(ledger).add("q", key, site.redis.lpop(key), Terms(id, "jobs.quick", "downstream", gate="downstream:payments"))
    site.redis.zadd("watchbill:guards:starts:downstream:payments", dict.fromkeys("abcdefghij", 1e11))
    assert "1 by rate 10 in 1 s" in words(web.get("/downstreams").text)
    running = site.send("quick", 5150)
    if site.framework == "rq":
        site.redis.hset(f"rq:job:{running}", "status", "started")
        site.redis.zadd("rq:wip:q", {f"{running}:execution": 1e11})
    else:
        save_started(project.store, "main", [StartedJob(running, "jobs.quick", "q", 1, "w", "tag=5150", "", None)])
    for state, job, shown in [("held", id, "48213"), ("running", running, "5150")]:
        page = web.get(f"/jobs?state={state}&queue=q").text
        assert f"/job?connection=main&amp;id={job}" in page
        assert re.search(rf"<code>(tag=)?{shown}</code>", page)
    assert "payments, rate 10 in 1 s" in web.get("/jobs?state=held&queue=q").text
