import pytest
from support.waiting import until
from support.web import serving

from watchbill.alerts.incidents.mutes import Mutes
from watchbill.alerts.overview import overview
from watchbill.core.fleet.activity_log import ActivityLog
from watchbill.core.fleet.controls import Answer, Controls, Order, Pause
from watchbill.core.operations import pausing
from watchbill.core.redis.private_server import RedisServer

ALL, POOL, QUEUE, OTHER = Pause(), Pause("pool"), Pause(queue="q"), Pause(queue="other")


def log(project):
    return [(entry.action, entry.target) for entry in ActivityLog(project.store).entries()[::-1]]


@pytest.mark.parametrize(
    ("paused", "continued", "left", "entry"),
    [
        ([QUEUE, ALL], ALL, [QUEUE], ("continue", "everything; still paused: queue q")),
        ([QUEUE, POOL], POOL, [QUEUE], ("continue", "supervisor pool; still paused: queue q")),
        ([ALL], QUEUE, [ALL], ("continue_refused", "queue q; still paused: everything")),
        ([QUEUE, OTHER], Pause(None, "main", "q"), [OTHER], ("continue", "queue q")),
        ([Pause(None, "main", "q")], QUEUE, [], ("continue", "queue main/q")),
        ([OTHER, POOL], OTHER, [POOL], ("continue", "queue other")),
        ([QUEUE], ALL, [], ("continue", "queue q")),
    ],
)
def test_continue_lifts_what_it_names_and_logs_what_happened(site, paused, continued, left, entry):
    site.configure(queues=["q"])
    project = site.project()
    controls = Controls(project.store)
    for each in paused:
        controls.pause(each)
    pausing.resume(project, continued, "ana")
    assert (controls.pauses(), log(project)) == (left, [entry])


def test_a_pause_that_a_stock_worker_ignores_is_shown_so(site):
    site.configure(queues=["q"])
    project = site.project()
    site.stock_worker()
    until(lambda: any(row.other_workers for row in overview(project).queues if row.queue == "q"))
    assert site.ask("pause", "q")["not_obeyed"] == ["q"]
    assert "(pause not obeyed)" in site.run("watchbill", "status").stdout
    with serving(project) as web:
        assert "not obeyed on 1 queue" in web.post("/actions/pause", follow_redirects=True).text
        assert web.post("/actions/pause", data={"connection": "main", "queue": ""}).status_code == 400
    assert log(project)[0] == ("pause", "queue q; it is not obeyed on q")
    assert site.ask("continue", "--all")["paused"] == []


@pytest.mark.parametrize("framework", ["celery"])
def test_a_pause_beside_an_idle_celery_worker_is_not_called_obeyed(site):
    site.configure(queues=["q"])
    project = site.project()
    Controls(project.store).pause(QUEUE)
    site.stock_worker()
    until(lambda: any(warning.startswith("The pause may not be obeyed on q") for warning in overview(project).warnings))


def test_controls_work_on_a_full_redis(site):
    site.configure(queues=["q"])
    project = site.project()
    controls = Controls(project.store)
    site.redis.config_set("maxmemory", 1)
    controls.pause(QUEUE)
    assert pausing.resume(project, QUEUE, "ana").lifted == [QUEUE]
    assert log(project) == [("continue", "queue q")]
    assert [Mutes(project.store).add(60)] == Mutes(project.store).list()
    controls.send({"master"}, Order(action="reload"))
    order = controls.next_order("master", 1)
    controls.answer(order, Answer(master="master"))
    assert controls.next_answer(order.id, 1).master == "master"


def test_scale_says_the_real_number_and_status_says_when_nothing_can_run(site):
    site.configure(max_processes=1, fleet_max_processes=2)
    project = site.project()
    assert overview(project).concern == "No supervisor is running"
    site.start()
    until(lambda: overview(project).concern is None)
    said = "to 2 (asked for 4, but limited to this host's 2 of fleet_max_processes = 2)"
    assert f"pool scaled {said}" in site.run("watchbill", "scale", "pool", "4").stdout
    [(action, target)] = log(project)
    assert (action, said in target) == ("scale", True)
    with serving(project) as web:
        page = web.post("/actions/scale", data={"supervisor": "pool", "processes": 3}, follow_redirects=True)
        assert "Scaled to only 2 in all: fleet_max_processes" in page.text
        web.post("/actions/scale", data={"supervisor": "pool", "processes": 0})
    assert "Supervisor pool is scaled to 0." in site.run("watchbill", "status").stdout


def test_a_mute_of_one_rule_or_of_a_queue_with_brackets_reaches_only_that(site):
    site.configure("".join(f'[[alerts.rules]]\nname = "{name}"\nwhen = "depth > 0"\n' for name in "ab"))
    project = site.project()
    for name in ("q[1]", "q1"):
        site.send("noop", "a", queue=name)

    def muted():
        return [(alert.name, alert.queue) for alert in overview(project).alerts if alert.muted]

    site.ask("alerts", "mute", "q[1]", "--rule", "a")
    assert muted() == [("a", "q[1]")]
    assert len(site.ask("alerts", "unmute", "q[1]")) == 1
    with serving(project) as web:
        web.post(
            "/actions/mute", data={"seconds": 60, "connection": "main", "queue": "q1", "kind": "rule", "name": "b"}
        )
        assert "Nothing changed" in web.post("/actions/unmute", data={"id": "gone"}, follow_redirects=True).text
    assert muted() == [("b", "q1")]
    assert log(project)[-1] == ("mute", "rule alerts of rule b on queue main/q1 for 1m")


def test_controls_work_while_another_redis_is_down(site, tmp_path):
    with RedisServer(tmp_path / "other") as other:
        site.configure(f'[store]\nurl = "{site.url}"\n[connections.other]\nadapter = "rq"\nurl = "{other.url}"')
    assert site.ask("alerts", "mute", "--connection", "other")["connection"] == "other"
    assert [alert["muted"] for alert in site.ask("alerts", "list")["alerts"]] == [True]
    assert site.ask("pause")["paused"]


def test_watch_starts_and_alerts_while_another_redis_is_down(site, slack, tmp_path):
    with RedisServer(tmp_path / "other") as other:
        tables = f'[store]\nurl = "{site.url}"\n[connections.other]\nadapter = "rq"\nurl = "{other.url}"\n'
    site.configure(f'{tables}[waits]\n"*" = 0.1\n[alerts.slack]\nwebhook_url = "{slack.webhook_url}"')
    site.send("quick", "a")
    site.spawn("watchbill", "watch")
    until(lambda: slack.about("main/q") and slack.about("unreachable"))


def test_a_control_that_reaches_nothing_says_so(site):
    site.configure('[supervisors.mailer]\nqueues = ["mail"]', queues=["q"])
    project = site.project()
    assert "No supervisor serves" in site.run("watchbill", "pause", "mailer", "--queue", "q").stderr
    assert "names no queue" in site.run("watchbill", "alerts", "mute", "q", "--kind", "missed_run").stderr
    assert (Controls(project.store).pauses(), Mutes(project.store).list()) == ([], [])
    Mutes(project.store).add(60)
    answer = site.run("watchbill", "alerts", "unmute", "--kind", "long_wait")
    assert ("Nothing changed" in answer.stdout, "Still muted: all alerts" in answer.stderr) == (True, True)
