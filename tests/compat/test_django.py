"""django-celery-results and django-rq, with a Watchbill fleet as their workers."""

import contextlib
import json
import sqlite3

import pytest
from support.looking import only_celery, only_rq
from support.waiting import until

SETTINGS = """
import os
SECRET_KEY = "for a test"
INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth", {app!r}]
DATABASES = {{"default": {{"ENGINE": "django.db.backends.sqlite3", "NAME": "site.db",
                         "OPTIONS": {{"timeout": 60, "transaction_mode": "IMMEDIATE"}}}}}}
RQ_QUEUES = {{"q": {{"URL": os.environ["SITE_REDIS_URL"], "SERIALIZER": "rq.serializers.JSONSerializer"}}}}
RQ = {{"JOB_CLASS": "audited.AuditedJob", "DEFAULT_RESULT_TTL": 12345}}
"""
CANVAS = """
    from celery_site import app

    @app.task
    def joined(words): return "".join(words)
"""
AUDITED = """
import rq.job
from jobs import note

class AuditedJob(rq.job.Job):
    def perform(self):
        note("audit", self.func_name)
        return super().perform()
"""
ACCOUNTS = """
import django_rq
from django.contrib.auth.models import User

@django_rq.job("q")
def register(name): return User.objects.create(username=name).username
"""


def set_up(site, app):
    (site.folder / "settings.py").write_text(SETTINGS.format(app=app))
    site.env["DJANGO_SETTINGS_MODULE"] = "settings"
    manage(site, "migrate")


def manage(site, *words):
    answer = site.run("python", "-m", "django", *words)
    assert answer.returncode == 0, answer.stderr
    return answer.stdout


def rows(site, query):
    with contextlib.closing(sqlite3.connect(site.folder / "site.db", timeout=60)) as database:
        return database.execute(query).fetchall()


@only_celery
@pytest.mark.slow
def test_django_celery_results_records_results_failures_crashes_and_chords(site):
    site.celery_conf = {"result_backend": "django-db", "result_extended": True, "task_default_queue": "q"}
    site.add_module("canvas", CANVAS)
    set_up(site, "django_celery_results")
    site.configure(min_processes=2, max_processes=2)
    site.start()
    manage(
        site,
        "shell",
        "-c",
        "from celery import chord; from celery_site import app; s = app.signature\n"
        "s('jobs.flaky', ['f']).delay(); s('jobs.crash', ['c']).delay()\n"
        "chord([s('jobs.quick', [word]) for word in 'ab'])(s('canvas.joined'))",
    )
    query = "select task_name, status, result, worker from django_celery_results_taskresult where status != 'PENDING'"
    until(lambda: len(rows(site, query)) == 5)
    stored = {name: (status, json.loads(result), worker) for name, status, result, worker in rows(site, query)}
    assert stored["canvas.joined"][:2] == ("SUCCESS", "ab")
    assert stored["canvas.joined"][2].startswith("watchbill-pool")
    for name, error in [("jobs.flaky", "ConnectionError"), ("jobs.crash", "WorkerLostError")]:
        assert (stored[name][0], stored[name][1]["exc_type"]) == ("FAILURE", error)


@only_rq
@pytest.mark.slow
def test_django_rq_settings_apply_and_its_statistics_count_the_fleet(site):
    (site.folder / "audited.py").write_text(AUDITED)
    (site.folder / "accounts.py").write_text(ACCOUNTS)
    set_up(site, "django_rq")
    (site.folder / "watchbill.toml").write_text(
        '[connections.main]\nadapter = "rq"\n[supervisors.pool]\nqueues = ["q"]\nmin_processes = 2\nmax_processes = 2\n'
    )
    site.start()
    id = manage(site, "shell", "-c", "import accounts; print(accounts.register.delay('ada').id)").split()[-1]
    until(lambda: site.redis.zcard("rq:finished:q") and site.redis.scard("rq:workers") == 2)
    assert (rows(site, "select username from auth_user"), site.tags("audit")) == ([("ada",)], ["accounts.register"])
    assert 12000 < site.redis.ttl(f"rq:job:{id}") <= 12345
    [queue] = json.loads(manage(site, "rqstats", "--json"))["queues"]
    assert (queue["workers"], queue["finished_jobs"], queue["failed_jobs"]) == (2, 1, 0)
