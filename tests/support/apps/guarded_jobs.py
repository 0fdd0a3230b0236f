"""Jobs with policies, for both frameworks."""

import os
import signal
import sys
import time
from pathlib import Path

import fuse
from jobs import flag, note

import watchbill

CELERY = sys.modules.get("celery_site")
if CELERY and os.environ.get("SITE_INSTALL"):
    watchbill.install(CELERY.app)


def task(**options):
    return CELERY.app.task(**options) if CELERY else lambda function: function


def first_time(tag):
    mark = Path(f"{os.environ['SITE_JOURNAL']}.seen-{tag}")
    return not mark.exists() and not mark.touch()


def die_at(point, tag):
    if str(tag).endswith(point) and first_time(tag):
        os.kill(os.getpid(), signal.SIGKILL)


# On the user's own Celery worker, the result is stored after our part has ended.
OWN_CELERY = CELERY and os.environ.get("SITE_INSTALL")
if os.environ.get("SITE_FUSE"):
    fuse.lay(first_time, ends_at_close=not OWN_CELERY)
    if OWN_CELERY:
        sys.modules["celery.signals"].task_postrun.connect(fuse.put_out)


def take_money(tag, gate=None):
    note("start", tag, key=watchbill.current_key())
    while gate and not flag(gate):
        time.sleep(0.02)
    fuse.point()
    note("effect", tag)
    die_at("after-effect", tag)
    return f"receipt of {tag}"


@task()
@watchbill.idempotent("charge:{account}")
def charge(tag, account, gate=None):
    return take_money(tag, gate)


@task()
@watchbill.idempotent("charge:{account}")
@watchbill.policy(tries=3, backoff=0)
def repeatable_charge(tag, account):
    return take_money(tag)


@task()
@watchbill.idempotent("charge:{account}", on_doubt="rerun")
def deduplicated_charge(tag, account, gate=None):
    return take_money(tag, gate)


@task()
@watchbill.idempotent("charge:{account}")
def vanishes(tag, account):
    note("effect", tag)
    os._exit(0)


@task(autoretry_for=(OSError,), max_retries=5, default_retry_delay=0)
@watchbill.policy(tries=4, backoff=0, dont_retry_on=PermissionError)
def declined_at_last(tag):
    note("start", tag)
    raise ConnectionError if first_time(tag) else PermissionError


@task()
@watchbill.idempotent("daily:{account}:{dispatched_at:%Y}")
def daily(tag, account):
    note("effect", tag, key=watchbill.current_key())


@task()
@watchbill.idempotent("slow:{tag}")
@watchbill.policy(tries=3, backoff=0, timeout=1)
def times_out(tag):
    note("start", tag)
    time.sleep(60)


@task()
@watchbill.idempotent("flaky:{tag}")
@watchbill.policy(tries=3, backoff=0, dont_retry_on=PermissionError)
def fails(tag, times):
    note("start", tag)
    if tag == "forbidden":
        raise PermissionError
    if any(first_time(f"{tag}{n}") for n in range(times)):
        raise ConnectionError
    note("end", tag)


@task()
@watchbill.policy(tries=3, backoff=0)
def steps(tag):
    with watchbill.once(f"mail:{tag}"):
        note("effect", tag)
        die_at("in-step", tag)
    if first_time(f"{tag}-later"):
        raise ConnectionError
    note("end", tag)


@task()
def record(result, tag):
    note("result", tag, result=result)


if CELERY:
    from celery import chain, chord
    from celery.exceptions import Ignore, SoftTimeLimitExceeded

    def send_workflows():
        for n in range(2):
            chain(add.s(0, 1), add.s(2), record.s(f"chain{n}")).delay()
            chord([add.s(0, each) for each in (3, 4, 5)], record.s(f"gather{n}")).delay()

    @task(bind=True)
    @watchbill.idempotent("add:{total}:{n}", on_mismatch="fail")
    @watchbill.policy(without_overlapping="sum", uses="db", tries=2, backoff=0)
    def add(self, total, n):
        if first_time(f"add-{n}"):
            raise ConnectionError
        note("effect", f"add-{n}")
        return total + n

    @task(bind=True, max_retries=5)
    def polls(self, tag):
        note("start", tag)
        if self.request.retries < 2:
            raise self.retry(countdown=0)
        note("end", tag)

    @task(bind=True, max_retries=None)
    def never_gives_up(self, tag):
        if self.request.retries < 3:
            raise self.retry(exc=ConnectionError(), countdown=0)
        return tag

    @task()
    @watchbill.idempotent("hides:{tag}")
    @watchbill.policy(timeout=0.1)
    def hides_its_timeout(tag):
        try:
            time.sleep(60)
        except SoftTimeLimitExceeded:
            raise Ignore from None

    @task(bind=True, max_retries=2)
    def retries_itself(self, tag):
        note("start", tag)
        try:
            raise ConnectionError
        except ConnectionError as error:
            raise self.retry(exc=error, countdown=0) from error

    @task(autoretry_for=(ConnectionError,), max_retries=2, default_retry_delay=0)
    def retried_by_framework(tag):
        note("start", tag)
        raise ConnectionError

else:
    from rq import Retry, get_current_job

    @watchbill.idempotent("add:{total}:{n}", on_mismatch="fail")
    @watchbill.policy(without_overlapping="sum", uses="db", tries=2, backoff=0)
    def add(total, n):
        if first_time(f"add-{n}"):
            raise ConnectionError
        note("effect", f"add-{n}")
        return total + n

    @watchbill.idempotent("returns:{tag}")
    def retries_itself(tag):
        note("start", tag)
        return Retry(max=2)

    def retried_by_framework(tag):
        note("start", tag)
        raise ConnectionError

    def gather(tag):
        record([job.return_value() for job in get_current_job().fetch_dependencies()], tag)

    def on_success(job, connection, result):
        note("callback", "success", result=result)

    def on_failure(job, connection, kind, error, traceback):
        note("callback", "failure", error=kind.__name__)
