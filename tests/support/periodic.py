"""A project with two periodic jobs, for each of the four schedulers. Both send jobs.flaky, with other arguments."""

import json
import textwrap

from support.alerting import settings
from support.waiting import until

SCHEDULERS = {"beat": "celery", "django": "celery", "redbeat": "celery", "cron": "rq"}
CLASSES = {"django": "django_celery_beat.schedulers:DatabaseScheduler", "redbeat": "redbeat.RedBeatScheduler"}
CLEANUP = "celery.backend_cleanup"  # which beat adds by itself

_CELERY = """
from celery_site import app

def entry(tag):
    return {"task": "jobs.flaky", "schedule": EVERY, "args": (tag, tag), "options": {"queue": "q"}}

app.conf.beat_schedule = {"first": entry("a")}

@app.on_after_finalize.connect
def more(sender, **_):
    sender.add_periodic_task(EVERY, app.signature("jobs.flaky", ("b", "b")), name="second", queue="q")
"""
_RQ = """
import jobs
from rq import cron

cron.register(jobs.flaky, queue_name="q", args=("a", "a"), interval=EVERY, name="first")
cron.register(jobs.flaky, queue_name="q", args=("b", "b"), interval=EVERY, name="second")
"""
_DJANGO = """
SECRET_KEY, USE_TZ, INSTALLED_APPS = "test", True, ["django_celery_beat"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db.sqlite3"}}
DATABASES["default"]["OPTIONS"] = {"transaction_mode": "IMMEDIATE"}  # or a second writer is refused at once
"""


def set_up(site, scheduler, every=1):
    """Returns the connection's keys for sending them ourselves."""
    site.raise_flag("a")
    site.raise_flag("b")
    if scheduler == "cron":
        (site.folder / "cron_config.py").write_text(_RQ.replace("EVERY", str(every)))
        return {"scheduler": True, "cron": "cron_config.py"}
    site.add_module("periodic", _CELERY.replace("EVERY", str(every)))
    if scheduler == "django":
        (site.folder / "django_settings.py").write_text(_DJANGO)
        site.env["DJANGO_SETTINGS_MODULE"] = "django_settings"
        assert site.run("django-admin", "migrate").returncode == 0
    if scheduler == "redbeat":
        site.celery_conf["redbeat_redis_url"] = site.url
    return {"scheduler": True} | ({"beat_scheduler": CLASSES[scheduler]} if scheduler in CLASSES else {})


def start_scheduler(site, scheduler):
    if scheduler == "cron":
        return site.spawn("rq", "cron", "cron_config.py", "--url", site.url)
    chosen = ["-S", CLASSES[scheduler]] if scheduler in CLASSES else []
    return site.spawn("celery", "-A", "celery_site", "beat", "--max-interval", "1", *chosen)


def tables(slack, grace):
    return settings(slack, "interval = 60\nresolve_after = 0", wait=600) + (
        f'[schedules.flaky]\njob = "jobs.flaky"\ngrace = {json.dumps(grace)}\n'
    )


def rows(site):
    """What `watchbill schedules` shows, by name, without starting it."""
    from watchbill.adapters.schedules.report import report
    from watchbill.core.waits import read_status

    project = site.project()
    return {row.name: row for row in report(project, read_status(project)).entries if row.name != CLEANUP}


def until_states(site, **wanted):
    """A job that is running at the moment counts as ok."""

    def states():
        found = {name: row.state.replace("running", "ok") for name, row in rows(site).items()}
        return found == wanted

    until(states, timeout=40, step=0.2)


def in_app(site, source):
    """Run Python with the application loaded."""
    start = "from celery_site import app\napp.loader.import_default_modules()\n"
    answer = site.run("python", "-c", start + textwrap.dedent(source))
    assert answer.returncode == 0, answer.stderr
    return answer.stdout
