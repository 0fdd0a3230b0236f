"""`scheduler = true` with real applications."""

import base64
import json
import re

import pytest
from support import periodic
from support.waiting import until
from support.web import serving

only_celery = pytest.mark.parametrize("framework", ["celery"])

_RICH_ENTRY = """
from celery.beat import BeatLazyFunc
from celery_site import app

app.conf.beat_schedule["rich"] = {
    "task": "jobs.sleep", "schedule": 1, "args": [BeatLazyFunc(str.upper, "lazy")], "kwargs": {"seconds": 0},
    "options": {"priority": 6, "time_limit": 9, "headers": {"tenant": "eu"}},
}
app.conf.task_routes = {"jobs.sleep": {"queue": "kept"}}
"""


def waiting_message(site):
    """Of the queue `kept`, without what differs from one message to the next."""
    if site.framework == "rq":
        id = until(lambda: site.redis.lpop("rq:queue:kept"))
        fields = site.redis.hgetall(b"rq:job:" + id)
        return {name: value for name, value in fields.items() if not name.endswith(b"_at") and b"heartbeat" not in name}
    message = json.loads(until(lambda: site.redis.rpop("shop:kept\x06\x166")))
    id = message["headers"]["id"]
    message["headers"] = {name: value for name, value in message["headers"].items() if "watchbill" not in name}
    del message["headers"]["origin"], message["properties"]["reply_to"], message["properties"]["delivery_tag"]
    message["properties"].pop("timestamp", None)  # our stamp, like those headers
    assert json.loads(base64.b64decode(message["body"]))[0] == ["LAZY"]
    return json.dumps(message, sort_keys=True).replace(id, "ID")


def findings(site):
    return {finding["code"]: finding for finding in site.ask("doctor")["findings"]}


@pytest.mark.parametrize(("scheduler", "framework"), [("beat", "celery"), ("cron", "rq")])
@pytest.mark.slow
def test_it_sends_the_frameworks_own_message_and_the_doctor_notices_a_second_scheduler(site, scheduler):
    keys = periodic.set_up(site, scheduler)
    if scheduler == "beat":
        site.add_module("rich_entry", _RICH_ENTRY)
        site.celery_conf["broker_transport_options"] = {"global_keyprefix": "shop:"}
    else:
        with (site.folder / "cron_config.py").open("a") as file:
            file.write('cron.register(jobs.sleep, "kept", ("x",), {"seconds": 0}, 1, job_timeout=9, meta={"a": 1})\n')
    site.configure(connection=keys, max_processes=1)
    master = site.start()
    ours = waiting_message(site)
    until(lambda: periodic.rows(site)["first"].last_success_at)
    assert not {"second_scheduler", "schedule_broken", "schedule_unseen"} & findings(site).keys()

    with serving(site.project()) as web:
        assert "Sent by Watchbill" in web.get("/schedules").text
        metrics = web.get("/metrics").text
    assert re.search(r'watchbill_schedule_state\{.*schedule="first",state="(ok|running)"\} 1', metrics)
    for name in ("last_success_timestamp_seconds", "last_duration_seconds", "next_due_timestamp_seconds"):
        assert f'watchbill_schedule_{name}{{connection="main",schedule="first"}}' in metrics

    periodic.start_scheduler(site, scheduler)
    seen = "whatever else sends first" if scheduler == "beat" else "`rq cron` on"
    until(lambda: seen in findings(site).get("second_scheduler", {}).get("fix", ""))
    master.terminate()
    master.wait()
    site.redis.delete("rq:queue:kept", "shop:kept\x06\x166")
    assert waiting_message(site) == ours


@only_celery
@pytest.mark.slow
def test_django_celery_beats_rows_are_obeyed_and_a_bad_one_stops_no_other(site):
    site.configure(connection=periodic.set_up(site, "django"), max_processes=1)
    periodic.in_app(
        site,
        """
        from datetime import timedelta
        from django.db import connection
        from django.utils.timezone import now
        from django_celery_beat.models import ClockedSchedule, CrontabSchedule, IntervalSchedule, PeriodicTask

        def row(name, **fields):
            fields = {"task": "jobs.quick", "args": f'["{name}"]', "queue": "q", **fields}
            PeriodicTask.objects.create(name=name, **fields)

        often, hour = IntervalSchedule.objects.create(every=1, period="seconds"), timedelta(hours=1)
        row("often", interval=often)
        row("once", clocked=ClockedSchedule.objects.create(clocked_time=now()), one_off=True)
        row("off", interval=often, enabled=False)
        row("later", interval=often, start_time=now() + hour)
        row("over", interval=often, expires=now() - hour)
        row("nightly", crontab=CrontabSchedule.objects.create(minute=0, hour=(now() + 12 * hour).hour))
        row("bad-line", crontab=CrontabSchedule.objects.create(minute=61))
        row("bad-arguments", interval=often, args="[secret")
        row("bad-zone", crontab=CrontabSchedule.objects.create(minute=7))
        connection.cursor().execute("update django_celery_beat_crontabschedule set timezone='Mars' where minute='7'")
        """,
    )
    master = site.start()
    until(lambda: len(site.tags("end", "often")) >= 2 and {"a", "b", "once"} <= {*site.tags("end")})
    rows = periodic.rows(site)
    assert {name for name, row in rows.items() if "cannot be read" in (row.detail or "")} == {
        *("bad-line", "bad-arguments", "bad-zone")
    }
    assert rows["nightly"].next_due_at % 3600 == 0
    written = periodic.in_app(
        site,
        """
        from django_celery_beat.models import PeriodicTask
        often, once = (PeriodicTask.objects.get(name=name) for name in ("often", "once"))
        print(often.total_run_count > 1, bool(often.last_run_at), once.enabled)
        often.enabled = False
        often.save()
        """,
    )
    assert written.split() == ["True", "True", "False"]
    until(lambda: "often" not in periodic.rows(site))
    sent, others = site.log(master).count("periodic job often ("), len(site.tags("end", "a"))
    until(lambda: len(site.tags("end", "a")) > others + 1)
    assert (site.log(master).count("periodic job often ("), site.tags("end", "once")) == (sent, ["once"])
    assert {*site.tags("end")} == {"a", "b", "often", "once"}
    assert "secret" not in site.log(master)


@only_celery
@pytest.mark.slow
def test_redbeats_entries_are_sent_and_its_records_kept(site):
    site.configure(connection=periodic.set_up(site, "redbeat"), max_processes=1)
    site.redis.hset("redbeat:bad", "definition", "{")
    site.redis.zadd("redbeat::schedule", {"redbeat:bad": 0})
    site.start()
    periodic.in_app(
        site,
        """
        from redbeat import RedBeatSchedulerEntry
        for name, enabled in [("added", True), ("off", False)]:
            RedBeatSchedulerEntry(name, "jobs.quick", 1, [name], None, enabled, {"queue": "q"}, app=app).save()
        """,
    )
    periodic.until_states(site, first="ok", second="ok", added="ok", bad="unknown")
    assert json.loads(site.redis.hget("redbeat:added", "meta"))["total_run_count"] >= 1
    assert "off" not in site.tags("end")


@pytest.mark.slow
@pytest.mark.parametrize(("scheduler", "framework"), [("beat", "celery"), ("cron", "rq")])
def test_it_sends_for_a_connection_that_has_only_stock_workers(site, scheduler):
    other = f'[connections.other]\nadapter = "rq"\nurl = "{site.url}"\nkey_prefix = "rq"\n'
    supervisor = '[supervisors.pool]\nconnection = "other"\nqueues = ["elsewhere"]\n'
    site.configure(other + supervisor, connection=periodic.set_up(site, scheduler))
    master = site.start()
    site.stock_worker()
    until(lambda: len(site.tags("end", "a")) >= 2)
    master.terminate()
    assert master.wait() == 0
    until(lambda: not site.redis.exists("watchbill:schedules%20main:leader"))


@pytest.mark.slow
def test_on_rabbitmq_two_hosts_send_each_run_once(rabbit, rabbit_site):
    site = rabbit_site.run_on(rabbit.url)
    site.configure(connection=periodic.set_up(site, "beat"), max_processes=1)
    masters = [site.start(), site.start()]
    until(lambda: len(site.tags("end", "a")) >= 2)
    rabbit.drop_connections()
    until(lambda: len(site.tags("end", "a")) >= 6)
    assert {row["state"] for row in site.ask("schedules")} <= {"ok", "running"}
    for master in masters:
        master.terminate()
        master.wait()
    sent = sum(site.log(master).count("Sent the periodic job") for master in masters)
    left = rabbit.depth("q") + site.redis.zcard(
        next(site.redis.scan_iter("*:schedules")).replace(b"schedules", b"outbox")
    )
    assert len(site.tags("start")) + left == sent
