"""The failed list's bound in bytes, and what it never evicts."""

import json
from pathlib import Path

import pytest
from rq.job import Job
from support.failing import Failing, text_of
from support.looking import only_celery, only_rq
from support.waiting import until

from watchbill.core.config.jobs import FailedSettings
from watchbill.core.ledger import FailedJobs, Filter

MB = 2**20
RELEASE = (Path(__file__).parent / "release_fail.lua").read_text()


@pytest.fixture
def failing(site):
    site.configure()
    return lambda **settings: Failing(site.project(), **settings)


def add_as_released(failing, id, reason="error", argument=""):
    names = {"queue": "q", "job": "shop.send", "reason": reason, "exception": "Oops", "id": id}
    record = json.dumps({**names, "error": "", "attempts": 1, "tags": [], "key": None})
    item = failing.item(id, argument)
    failing.redis.eval(RELEASE, 0, failing.ledger.prefix, record, failing.list, item, f"rq:job:{id}")


@only_celery
@pytest.mark.slow
def test_a_small_redis_accepts_every_job_although_all_of_them_fail(site):
    site.redis.config_set("maxmemory", "25mb")
    site.configure(max_processes=1)
    site.start()
    jobs = site.project().failed("main")
    for sent in range(20, 301, 20):
        site.send_many("flaky", [("a", text_of(100_000))] * 20)  # one argument too many, so each raises
        until(lambda sent=sent: jobs.count(Filter()) + jobs.usage().evicted["max_mb"] == sent)
    usage = jobs.usage()
    assert usage.max_bytes == 2.5 * MB
    assert 2 * MB < usage.used_bytes <= usage.max_bytes


@pytest.mark.parametrize(("size", "tagged"), [(10, False), (10, True), (20_000, False)])
def test_the_bytes_that_are_counted_are_those_that_redis_uses(failing, size, tagged):
    listed = failing(max_mb=0.5)
    for n in range(400):
        listed.add(f"{n:036}", argument=text_of(size), tags=(f"order:{n}", f"customer:{n}") if tagged else ())
    usage, kept = listed.jobs.usage(), listed.ids()
    assert 0.6 * usage.used_bytes < listed.real_bytes() <= usage.used_bytes <= MB / 2
    assert kept == [f"{n:036}" for n in range(399, 399 - len(kept), -1)]
    assert usage.evicted == {"max_mb": 400 - len(kept), "max_jobs": 0, "retention": 0}
    for id in kept:
        listed.jobs.forget(id)
    assert listed.jobs.usage().used_bytes == 0


def test_the_default_bound_follows_maxmemory_unless_info_is_forbidden(failing, site):
    jobs = failing().jobs
    assert jobs.usage().max_bytes == 256 * MB
    site.redis.config_set("maxmemory", "100mb")
    assert (jobs.usage().max_bytes, failing(max_mb=50).jobs.usage().max_bytes) == (10 * MB, 50 * MB)
    site.redis.execute_command("ACL SETUSER default -info -config -memory")
    assert jobs.usage().max_bytes == 256 * MB


def test_no_limit_evicts_a_job_that_awaits_a_person(failing):
    listed = failing(max_mb=0.1, max_jobs=2)
    add_as_released(listed, "old", "crashed")
    listed.add("doubt", "in_doubt")
    for n in range(4):
        listed.add(f"error{n}")
    assert listed.ids() == ["error3", "error2", "doubt", "old"]
    assert not listed.jobs.usage().overfull

    listed.add("large", "crashed", text_of(200_000))
    listed.add("last")
    while FailedJobs(listed.ledger, FailedSettings(retention=1e-6), "main").maintain():
        pass
    usage = listed.jobs.usage()
    assert listed.ids() == ["large", "doubt", "old"]
    assert [job.reason for job in listed.jobs.matching(Filter())] == ["crashed", "in_doubt", "crashed"]
    assert (usage.awaiting, usage.overfull) == (3, True)
    assert usage.evicted == {"max_jobs": 2, "max_mb": 3, "retention": 0}


@only_celery
def test_a_job_that_can_never_fit_evicts_only_itself_and_one_that_can_makes_its_room(failing):
    listed = failing(max_mb=0.5)
    for n in range(150):
        listed.add(str(n))
    listed.add("huge", argument=text_of(MB))
    assert (len(listed.ids()), listed.jobs.usage().evicted["max_mb"]) == (150, 1)
    listed.add("large", argument=text_of(300_000))
    assert listed.ids()[:2] == ["large", "149"]
    assert listed.jobs.usage().used_bytes <= MB / 2


def test_entries_that_the_release_writes_and_removes_are_counted(failing):
    listed = failing()
    for n in range(200):
        add_as_released(listed, f"old{n}", "crashed" if n < 2 else "error", text_of(2000))
    listed.add("new")
    listed.settle()
    before = listed.jobs.usage()
    assert listed.real_bytes() <= before.used_bytes < 1.5 * listed.real_bytes()
    assert listed.redis.zcard(f"{listed.prefix}expiring") == 199  # the release's own trim would take the crashed
    assert listed.jobs.details("old5")[1]["args"] == ["first", text_of(2000)]

    for id in listed.ids():
        listed.redis.eval(RELEASE, 0, listed.ledger.prefix, id)
    listed.settle()
    after = listed.jobs.usage()
    assert (after.used_bytes, after.awaiting_bytes, after.missing) == (0, 0, 0)


@only_rq
def test_an_entry_of_the_release_opens_and_runs_from_its_own_copy(failing):
    listed = failing()
    add_as_released(listed, "old", argument="kept")
    listed.settle()
    listed.redis.delete("rq:job:old")
    assert listed.jobs.details("old")[1]["args"] == ["first", "kept"]
    assert listed.jobs.retry("old")
    assert (listed.redis.lrange(listed.list, 0, -1), listed.redis.hexists("rq:job:old", "data")) == ([b"old"], True)


@only_rq
def test_rq_holds_the_one_copy_and_our_entry_goes_with_it(failing):
    listed = failing()
    listed.add("kept", argument=text_of(100_000))
    assert listed.real_bytes() < 10_000
    assert listed.jobs.details("kept")[1]["args"] == ["first", text_of(100_000)]

    listed.add("never", failure_ttl=0)
    listed.add("crashed", "crashed", failure_ttl=60)
    listed.add("brief", failure_ttl=1)
    until(lambda: not listed.jobs.maintain() and listed.jobs.count(Filter()) == 2)
    assert listed.redis.ttl("rq:job:crashed") == listed.redis.zscore("rq:failed:q", "crashed") == -1

    for id in ("deleted", "retried"):
        listed.add(id)
        Job(id, connection=listed.redis).delete()
    assert not listed.jobs.retry("retried")
    assert listed.ids() == ["crashed", "kept"]
    assert (listed.jobs.count(Filter(queue="q")), listed.redis.llen(listed.list)) == (2, 0)
    assert listed.jobs.usage().missing == sum(listed.jobs.usage().evicted.values()) == 0


def test_a_missing_entry_is_reported_once(failing, caplog):
    listed = failing()
    for id, reason in [("a", "error"), ("b", "crashed"), ("c", "error")]:
        listed.add(id, reason)
    listed.redis.delete(f"{listed.prefix}job:a", f"{listed.prefix}job:b")
    for _ in range(2):
        listed.redis.hdel(f"{listed.prefix}audit", "at")
        listed.settle()
    assert [record.getMessage()[:21] for record in caplog.records] == ["2 failed jobs of main"]
    usage = listed.jobs.usage()
    assert (usage.missing, usage.awaiting, usage.awaiting_bytes, listed.jobs.exceptions()) == (2, 0, 0, [("Oops", 1)])
    assert [job.id for job in listed.jobs.matching(Filter(queue="q"))] == ["c"]


def test_only_the_start_of_a_large_payload_is_read(failing):
    listed, argument = failing(), text_of(700_000)
    listed.add("large", argument=argument)
    before = listed.redis.info("stats")["total_net_output_bytes"]
    _, payload = listed.jobs.details("large")
    assert listed.redis.info("stats")["total_net_output_bytes"] - before < 20_000
    assert payload["truncated"]
    assert argument[:50] in json.dumps(payload)
    assert listed.jobs.details("large", whole=True)[1]["args"] == ["first", argument]


@only_rq
def test_on_a_worker_failure_ttl_takes_a_job_that_raised_and_never_one_that_crashed(site):
    site.configure(max_processes=1)
    site.start()
    site.send("flaky", "raised", failure_ttl=0)
    crashed = site.send("crash", "crashed", failure_ttl=0)
    jobs = site.project().failed("main")
    until(lambda: jobs.get(crashed))
    site.raise_flag("fixed")
    assert site.ask("failed", "retry", "--all")["retried"] == 1
    until(lambda: site.tags("end") == ["crashed"])
