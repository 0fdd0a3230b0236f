"""The shortcut between two tiny jobs does what the full script does, or nothing."""

import json
import os
import re

import pytest
from support.ledgers import NEVER, START_AHEAD, TINY_CLASSES, Bench
from support.looking import failed, only_celery
from support.trouble import full
from support.waiting import until

from watchbill.core.execution.services import Services
from watchbill.core.ledger import Lease
from watchbill.core.ledger.lease import NextClaimPlan
from watchbill.core.supervisor.worker.shared_state import SharedState
from watchbill.core.supervisor.worker.supervised_job import SupervisedJob


def contents(redis):
    """Every key, less the times in it."""
    read = {
        b"hash": lambda key: sorted(redis.hgetall(key).items()),
        b"set": lambda key: sorted(redis.smembers(key)),
        b"zset": lambda key: redis.zrange(key, 0, -1),
        b"list": lambda key: redis.lrange(key, 0, -1),
        b"string": redis.get,
    }
    return {key: re.sub(r"\d{10}\.\d{6}", "", repr(read[redis.type(key)](key))) for key in redis.scan_iter()}


@pytest.fixture
def bench(site):
    made = Bench(site)
    made.send(2)
    made.tiny = made.start_ahead(made.running(), "tiny")
    return made


def hold_another(bench, reason, **terms):
    bench.send()
    bench.hold(bench.claim()[0], reason, **terms)


@only_celery
@pytest.mark.parametrize("beside", ["nothing", "a countdown", "a revocation"])
@pytest.mark.parametrize("job", ["quick", "sleep"])
def test_it_leaves_what_the_full_script_leaves(bench, beside, job):
    if beside == "a countdown":
        hold_another(bench, "countdown", due=bench.ledger.now() + 600)
    bench.holds.revoke(["another"] * (beside == "a revocation"), 60)
    bench.site.send_many(job, [("a",), ("b",)])
    saved = {key: bench.redis.dump(key) for key in bench.redis.scan_iter()}
    expected = bench.start_ahead(bench.tiny)._replace(at=0), contents(bench.redis)
    bench.redis.flushdb()
    for key, value in saved.items():
        bench.redis.restore(key, 0, value)
    claim = bench.lease.finish_alike(bench.tiny, "next", TINY_CLASSES)
    assert (claim._replace(at=0), contents(bench.redis)) == expected
    [running] = bench.ledger.running("q")
    assert (running.id, running.job, running.since) == (claim.info.id, f"jobs.{job}", claim.at)


def revoked(bench):
    bench.holds.revoke(bench.send(), 60)


def a_due_hold(bench):
    hold_another(bench, "countdown", due=1)
    bench.send()


def turns(bench):
    hold_another(bench, "turn", value="customer")
    bench.send()


def taken(bench):
    bench.send()
    bench.lapse(bench.lease)
    assert Lease(bench.ledger, 60).adopt(bench.lease.id) == ["tiny"]


def done_already(bench):
    bench.send(2)
    assert bench.lease.finish_alike(bench.tiny, "next", TINY_CLASSES)


def restored(bench):
    bench.send()
    bench.redis.hdel(f"{bench.ledger.prefix}claim:tiny", "worker")


def had_a_turn(bench):
    bench.send()
    bench.redis.hset(f"{bench.ledger.prefix}claim:tiny", "value", "customer")


def no_rename(bench):
    bench.send()
    bench.redis.execute_command("ACL", "SETUSER", "default", "-rename")


OBSTACLES = {
    "no job": lambda bench: None,
    "not a list": lambda bench: bench.redis.set(bench.key, "text"),
    "another class": lambda bench: (bench.site.send("quickly", "a"), bench.send()),
    "a countdown": lambda bench: bench.site.send("quick", "a", countdown=60),
    **{each.__name__: each for each in (revoked, a_due_hold, turns, taken, done_already)},
    **{each.__name__: each for each in (restored, had_a_turn, no_rename)},
}


@only_celery
@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_it_changes_nothing_unless_the_next_job_is_plainly_alike(bench, obstacle):
    OBSTACLES[obstacle](bench)
    before = contents(bench.redis)
    assert (bench.lease.finish_alike(bench.tiny, "next", TINY_CLASSES), contents(bench.redis)) == (None, before)


@only_celery
def test_a_full_redis_accepts_it(bench):
    [id] = bench.send()
    with full(bench.site.server):
        assert bench.lease.finish_alike(bench.tiny, "next", TINY_CLASSES).info.id == id


@pytest.mark.parametrize("difference", [None, "a last run", "a follow-up", "a hold", "a list ahead", "a long job"])
def test_a_worker_takes_it_only_for_a_celery_job_whose_record_is_as_it_was_started(bench, difference):
    bench.send()
    services, worker = Services(bench.site.project(), "main"), (SharedState(), "w", os.getpid())
    claim = bench.tiny._replace(held_for="turn") if difference == "a hold" else bench.tiny
    last, job = (SupervisedJob(claim, bench.lease, services, *worker) for _ in range(2))
    for each in (last, job):
        each.follows(last)
        assert each.start(crashes=NEVER, guarded=False, tags=()) == "ok"
    if difference == "a last run":
        job.confirm(last_run=True)
    if difference == "a follow-up":
        job.follow(1, "elsewhere", b"message")
    start = "" if difference == "a long job" else START_AHEAD
    first = "urgent" if difference == "a list ahead" else bench.key
    job.plan_next = lambda *_: NextClaimPlan(
        "next", json.dumps([["q", [first, bench.key]]]), start, first, TINY_CLASSES
    )
    job.finish()
    taken = "cmdstat_rename" in bench.redis.info("commandstats")
    assert (job.next.token, taken) == ("next", bench.site.framework == "celery" and not difference)


@only_celery
def test_a_tiny_job_inherits_neither_the_follow_ups_nor_the_last_run_of_the_one_before(site):
    module = """
        import os, jobs
        from celery_site import app

        @app.task(acks_late=True, reject_on_worker_lost=True)
        def step(number):
            if number == 39 and not os.path.exists("died"):
                open("died", "w").close()
                os._exit(1)
            jobs.quick(f"step{number}")
    """
    site.add_module("steps", module)
    site.celery_conf["task_ignore_result"] = True
    site.configure(max_processes=1)
    with site.celery() as app:
        for number in range(40):
            link = app.signature("jobs.quick", [f"link{number}"], queue="q", immutable=True)
            app.send_task("steps.step", [number], queue="q", link=link if 10 <= number < 38 else None)
    site.start()
    until(lambda: failed(site) or len(site.tags("end")) == 68)
    assert (len(site.tags("end", "step")), len(site.tags("end", "link")), failed(site)) == (40, 28, [])
    assert site.redis.info("commandstats")["cmdstat_rename"]["calls"]


@only_celery
def test_in_a_mix_of_tiny_classes_a_crashed_job_has_its_own_name_and_rule(site):
    module = """
        import os, jobs
        from celery_site import app

        def run(tag):
            if tag.endswith("dies") and not os.path.exists(tag):
                open(tag, "w").close()
                os._exit(1)
            jobs.quick(tag)

        for name in "ab":
            app.task(run, name=f"mix.{name}")
        for name in "cd":
            app.task(run, name=f"mix.{name}", acks_late=True, reject_on_worker_lost=True)
    """
    site.add_module("mix", module)
    site.configure(max_processes=1)
    for dying in "abcd":
        for number, name in enumerate("abcd" * 10):
            site.send(f"mix.{name}", f"{dying}{number}")
        for name in "abab" if dying in "ab" else "cdcd":
            site.send(f"mix.{name}", f"{dying} before")
        site.send(f"mix.{dying}", f"{dying} dies")
    site.start()
    until(lambda: len(site.tags("end")) + len(failed(site)) == 180)
    assert sorted(job.job for job in failed(site)) == ["mix.a", "mix.b"]
    assert [tag for tag in site.tags("end") if "dies" in tag] == ["c dies", "d dies"]
    assert site.redis.info("commandstats")["cmdstat_rename"]["calls"]
