import json
import signal
import subprocess
import sys
import time

import pytest
import typer
from support.alerting import queue, settings
from support.fake_slack import Reply
from support.waiting import until

from watchbill.alerts.overview import overview
from watchbill.cli import main
from watchbill.cli.commands.watch import check
from watchbill.cli.options import chosen
from watchbill.core.redis.private_server import RedisServer
from watchbill.core.status import Status


def late_job(site):
    site.send("noop", "a")
    project = site.project()
    until(lambda: overview(project).alerts)


@pytest.mark.parametrize(("framework", "stop"), [("celery", signal.SIGTERM), ("rq", signal.SIGINT)])
def test_watch_alerts_check_does_not_double_it_and_a_signal_stops_it(site, slack, stop):
    site.configure(settings(slack))
    watch = site.spawn("watchbill", "watch", "--json-logs")
    site.send("noop", "a", queue="nightly")
    site.send("noop", "b")
    until(lambda: slack.posts)
    assert site.run("watchbill", "check").returncode == 1
    watch.send_signal(stop)
    assert watch.wait(60) == 0
    assert (len(slack.posts), slack.about("nightly")) == (1, [])
    assert json.loads(site.log(watch).splitlines()[-1])["message"] == "Stopped."


@pytest.mark.slow
def test_check_alone_tells_an_incident_once_and_clears_it(site, slack):
    site.configure(settings(slack, alerts=""))
    late_job(site)
    assert site.run("watchbill", "check").returncode == 1
    [alert] = site.ask("check")["alerts"]
    assert (alert["kind"], alert["connection"], alert["queue"]) == ("long_wait", "main", "q")
    site.queue().empty()
    assert site.run("watchbill", "check").returncode == 0
    assert [post.mentions("resolved") for post in slack.posts] == [False, True]


@pytest.mark.slow
def test_check_without_redis_exits_2_and_says_so_in_slack_once(site, slack):
    site.configure(settings(slack))
    site.server.stop()
    for _ in range(2):
        answer = site.run("watchbill", "check")
        assert (answer.returncode, "Traceback" in answer.stderr) == (2, False)
    site.server.start()
    assert site.run("watchbill", "check").returncode == 0
    assert [post.mentions("resolved") for post in slack.about("unreachable")] == [False, True]


@pytest.mark.slow
def test_check_says_so_also_when_it_cannot_tell_which_database_is_the_store(site, slack):
    second = f'[connections.second]\nadapter = "rq"\nurl = "{site.url.rpartition("/")[0]}/3"\n'
    site.configure(settings(slack) + "\n" + second)
    site.server.stop()
    assert [site.run("watchbill", "check").returncode for _ in range(2)] == [2, 2]
    assert "Cannot reach Redis at" in site.run("watchbill", "status").stderr
    [alert] = slack.posts
    assert alert.mentions(f"127.0.0.1:{site.server.port}")
    site.server.start()
    assert (site.run("watchbill", "check").returncode, len(slack.posts)) == (0, 2)


def test_a_mute_silences_until_it_is_lifted(site, slack):
    site.configure(settings(slack))
    late_job(site)
    made = site.ask("alerts", "mute", "q", "--for", "10m", "--reason", "migration")
    assert (site.run("watchbill", "check").returncode, slack.posts) == (0, [])
    listed = site.ask("alerts", "list")
    assert (listed["mutes"], listed["alerts"][0]["muted"]) == ([made], True)
    assert site.ask("alerts", "unmute", "q") == [made]
    assert (site.run("watchbill", "check").returncode, len(slack.posts)) == (1, 1)
    assert "No queue matches 'qq'" in site.run("watchbill", "alerts", "mute", "qq").stderr


def test_a_trial_message_needs_no_redis_and_reports_a_dead_webhook(site, slack):
    site.configure(settings(slack))
    site.server.stop()
    slack.faults.append(Reply(404, "no_service"))
    dead = site.run("watchbill", "alerts", "test")
    assert (dead.returncode, "404 no_service" in dead.stderr, "/services/" in dead.stderr) == (1, True, False)
    assert site.ask("alerts", "test") == [{"destination": "Slack", "sent": True, "error": None}]
    assert len(slack.about("test alert")) == 1


@pytest.mark.parametrize("framework", ["celery"])
def test_a_key_of_the_wrong_type_is_named_and_the_other_queue_is_still_checked(site, slack):
    site.configure(settings(slack), connection={"queues": ["mail", "q"]})
    late_job(site)
    site.redis.set("mail", "x")
    answer = site.run("watchbill", "check", "--json")
    found = {alert["queue"]: alert["kind"] for alert in json.loads(answer.stdout)["alerts"]}
    assert (answer.returncode, found) == (1, {"mail": "wait_unknown", "q": "long_wait"})
    assert slack.about("cannot be read")
    assert not slack.about("unreachable")


def test_check_exits_2_on_a_wait_that_is_unknown(site, monkeypatch):
    monkeypatch.setattr(chosen, "config", site.folder / "watchbill.toml")
    site.configure()
    monkeypatch.setattr(
        "watchbill.alerts.checker.once.read_status", lambda _: Status(at=time.time(), queues=[queue(wait=None)])
    )
    with pytest.raises(typer.Exit) as ended:
        check()
    assert ended.value.exit_code == 2


def commands_loaded(*words):
    program = f"from watchbill.cli.main import build; build({words!r})(['--help'])"
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()


@pytest.mark.parametrize("word", [*main._MODULE_OF, "alive", "alerts", "run"])
def test_a_command_loads_no_others(word):
    shown = commands_loaded("--env", "simulate", "--config=a.toml", word)
    assert (word in shown, "simulate" in shown) == (True, False)


@pytest.mark.parametrize("words", [["--env", "demo", "--help"], ["--help", "run"], ["simulat", "demo"]])
def test_only_the_first_word_names_the_command(words):
    assert {"simulate", "terminate"} <= set(commands_loaded(*words))


@pytest.mark.parametrize("framework", ["rq"])
def test_a_later_format_is_refused_although_an_earlier_connection_is_down(site, tmp_path):
    with RedisServer(tmp_path / "down") as down:
        url = down.url
    tables = [f'[connections.{name}]\nadapter = "rq"\nurl = "{at}"' for name, at in [("a", url), ("b", site.url)]]
    (site.folder / "watchbill.toml").write_text("\n".join([*tables, f'[store]\nurl = "{site.url}"']))
    site.redis.set("watchbill:format", 99)
    answer = site.run("watchbill", "check")
    assert (answer.returncode, "format 99" in answer.stderr) == (2, True)
