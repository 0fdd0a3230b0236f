"""The commands on RabbitMQ, with no Redis unless a test names one."""

import json

import pytest
from support.fake_slack import FakeSlack
from support.loopback import client_of
from support.rabbit_watching import RabbitWatcher, configure
from support.rabbitmq import PASSWORD, USER, RabbitNode
from support.site import Site
from support.waiting import until

from watchbill.core.redis.private_server import free_port

GUARDED = """
import watchbill
from celery_site import app
from jobs import quick

watchbill.install(app)

@app.task
@watchbill.idempotent("charge:{tag}")
def charge(tag):
    quick(tag)
"""


@pytest.fixture
def slack():
    with FakeSlack() as running:
        yield running


def alerting(slack, wait):
    return f'[waits]\nq = {wait}\n[alerts]\ninterval = 1\n[alerts.slack]\nwebhook_url = "{slack.webhook_url}"\n'


@pytest.mark.slow
def test_check_from_cron_alerts_once_and_then_gives_the_all_clear(rabbit_site, rabbit, slack):
    site = rabbit_site
    configure(site, rabbit.url, alerting(slack, 0.5) + '[supervisors.unused]\nqueues = ["q"]', store=False)
    site.send("quick", "a")
    assert [site.run("watchbill", "check").returncode for _ in range(3)] == [0, 1, 1]
    [post] = slack.posts
    assert post.mentions("has waited at least")
    assert post.mentions("no_workers")
    assert not post.mentions("watchbill run")  # which would refuse to start
    with rabbit.connect() as connection:
        connection.channel().queue_purge("q")
    done = site.run("watchbill", "check")
    assert (done.returncode, done.stdout[:3]) == (0, "OK:"), done
    assert [post.mentions("peak wait was at least") for post in slack.posts] == [False, True]
    assert site.redis.dbsize() == 0


@pytest.mark.slow
def test_watch_shares_its_state_with_the_other_commands(rabbit_site, rabbit, slack):
    site, port = rabbit_site, free_port()
    configure(site, rabbit.url, alerting(slack, 1), store=False, management_url=f"http://127.0.0.1:{free_port()}")
    site.send("quick", "a")
    watch = site.spawn("watchbill", "watch")
    site.spawn("watchbill", "dashboard", "--port", str(port))
    until(lambda: slack.about("Long wait"))
    assert "Cannot reach RabbitMQ's management API" in site.log(watch)
    with client_of(port) as web:
        paths = ("/metrics", "/", "/queues/main/q", "/jobs?state=waiting", "/jobs?state=held", "/doctor", "/healthz")
        metrics, overview, queue, *_ = (web.get(path).raise_for_status().text for path in paths)
    assert "≥" in overview
    assert "Oldest age, at least" in queue
    assert 'watchbill_queue_wait_exact{connection="main",queue="q"} 0.0' in metrics
    assert site.run("watchbill", "alerts", "mute", "q").returncode == 0
    found = site.ask("status")
    assert found["checker"]
    assert [(alert["kind"], alert["muted"]) for alert in found["alerts"]] == [("long_wait", True)]
    assert PASSWORD not in site.log(watch) + json.dumps(found) + metrics


@pytest.mark.slow
def test_a_wrong_password_stops_watch_and_is_an_alert_from_check(rabbit_site, rabbit, slack):
    site = rabbit_site
    configure(site, rabbit.url_for(USER, "hunter2"), alerting(slack, 60), store=False)
    for command in ("watch", "check"):
        done = site.run("watchbill", command)
        assert (done.returncode, "refused the login" in done.stderr) == (2, True), done
        assert "hunter2" not in done.stdout + done.stderr
    [post] = slack.posts
    assert post.mentions("RabbitMQ is unreachable")
    assert not post.mentions("hunter2")
    assert not post.mentions("Redis")


def test_a_user_with_no_permission_on_remote_control_still_watches_and_is_told(rabbit_site, rabbit):
    for name in (names := ["q", "forbidden"]):
        rabbit_site.send("quick", "a", queue=name)
    watcher = RabbitWatcher(rabbit_site, rabbit.add_user(configure="^$", write="^$", read="^q$"), queues=names)
    rows = watcher.sample()
    assert rows["q"].depth == 1
    assert rows["forbidden"].depth == 1 or "no permission" in rows["forbidden"].error  # it depends on the release
    assert "no permission on celery.pidbox" in watcher.status.warnings[0]


def test_init_writes_a_config_that_watches_and_doctor_names_what_run_would_meet(rabbit_site, rabbit):
    site = rabbit_site
    site.celery_conf |= {"task_default_queue": "q", "task_queue_max_priority": 5}
    with rabbit.connect() as connection:
        connection.channel().queue_declare("q", durable=True, auto_delete=False)
    done = site.run("watchbill", "init", "--app", "celery_site:app")
    assert f"RabbitMQ at 127.0.0.1:{rabbit.node.port}" in done.stdout, done
    assert "start `watchbill watch`" in done.stdout
    assert PASSWORD not in done.stdout + (site.folder / "watchbill.toml").read_text()

    def findings():
        return {each["code"]: each["message"] for each in site.ask("doctor")["findings"]}

    found = findings()
    assert "x-max-priority" in found["queue_arguments"]
    assert found.keys() & {"no_store", "weak_store", "no_persistence"} == {"no_store"}
    site.env["WATCHBILL_STORE_URL"] = site.url
    assert findings().keys() & {"no_store", "weak_store"} == {"weak_store"}


@pytest.mark.slow
def test_an_own_worker_with_no_store_runs_and_stamps_but_never_drops_a_policy(rabbit_site, rabbit):
    site = rabbit_site
    site.add_module("guarded", GUARDED)
    site.configure()
    worker = site.stock_worker()
    assert worker.wait(60) != 0
    assert "guarded.charge has idempotency_key" in site.log(worker)
    called = site.run("python", "-c", "import guarded; guarded.charge('direct')")
    assert "[store] url" in called.stderr
    site.add_module("guarded", GUARDED.partition("@app.task")[0])
    site.run("python", "-c", "import guarded; guarded.app.send_task('jobs.quick', ['sent'], queue='q')")
    with rabbit.connect() as connection:
        assert connection.channel().basic_get("q").properties["timestamp"] > 1e9
    site.stock_worker()
    assert until(lambda: site.tags("end")) == ["sent"]


@pytest.mark.slow
@pytest.mark.rabbitmq
@pytest.mark.timeout(400)
@pytest.mark.parametrize("management", [False, True])
def test_an_alarm_and_an_outage_are_alerts_of_their_own(server, tmp_path, slack, management):
    with RabbitNode(tmp_path / "rabbit") as node, Site("celery", server, tmp_path) as site:
        api = node.management_url if management else ""
        configure(site, node.url, alerting(slack, 600), store=False, management_url=api)
        watch = site.spawn("watchbill", "watch")
        until(lambda: "now checks" in site.log(watch))
        node.ctl("set_vm_memory_high_watermark", "absolute", "1")
        until(lambda: slack.about("RabbitMQ blocks new jobs"))
        assert site.run("watchbill", "check").returncode == 1
        node.ctl("set_vm_memory_high_watermark", "0.4")
        until(lambda: slack.about("resolved"))
        node.kill()
        until(lambda: slack.about("RabbitMQ is unreachable"))
        node.start()
        until(lambda: len(slack.about("resolved")) == 2)
        assert len(slack.posts) == 4
