"""Policies on real processes of both frameworks: under `watchbill run`, and on the user's own workers."""

from datetime import UTC, datetime

import pytest
from rq import Callback, Retry
from support.guarding import Fleet
from support.site import kill_family
from support.waiting import until

from watchbill.core.redis.private_server import RedisServer


@pytest.fixture(params=["run", "own"])
def fleet(site, request):
    return Fleet(site, request.param)


def most_at_once(site, prefix):
    starts, ends = ([event["at"] for event in site.events(kind, prefix)] for kind in ("start", "end"))
    return max(sum(start <= at for start in starts) - sum(end <= at for end in ends) for at in starts)


def test_keys_follow_the_table(site, fleet):
    fleet.start()
    fleet.send("charge", "first", 1, "go")
    until(lambda: site.events("start", "first"))
    duplicates = [fleet.send("charge", f"duplicate{n}", 1) for n in range(3)]
    until(lambda: fleet.held("idempotency") == 3)
    other = fleet.send("charge", "other", 2)
    assert until(lambda: fleet.result(other)) == "receipt of other"
    site.raise_flag("go")
    assert [until(lambda id=id: fleet.result(id)) for id in duplicates] == ["receipt of first"] * 3
    assert [event["key"] for event in site.events("start")] == ["charge:1", "charge:2"]

    fleet.send("fails", "flaky", 2)
    fleet.send("steps", "steps")
    jobs = fleet.send("fails", "hopeless", 9), fleet.send("fails", "forbidden", 0), fleet.send("times_out", "slow")
    until(lambda: len(fleet.failed()) == 3 and len(site.events("end")) == 2)
    assert [fleet.failed()[id] for id in jobs] == ["error", "error", "in_doubt"]
    assert [len(site.events("start", tag)) for tag in ("flaky", "hopeless", "forbidden", "slow")] == [3, 3, 1, 1]
    assert len(site.events("effect", "steps")) == 1

    daily = fleet.send("daily", "daily", 1)
    if site.framework == "rq":
        assert until(lambda: site.events("effect", "daily"))[0]["key"] == f"daily:1:{datetime.now(UTC).year}"
    else:  # this producer does not have the one line
        assert "watchbill.install" in until(lambda: fleet.project.failed("main").get(daily)).error


def test_a_kill_at_any_point_charges_at_most_once_and_loses_no_job(site, fleet):
    site.env["SITE_FUSE"] = "1"
    fleet.start(processes=3)
    for n in (998, 999):  # the first also loads the scripts
        fleet.send("charge", f"fuse-{n}", n)
        [whole_run] = until(lambda n=n: site.events("survived", f"fuse-{n}"))
    tags = {f"fuse-{job}-{n}": job for job in ("charge", "repeatable_charge") for n in range(whole_run["points"] + 1)}
    jobs = {tag: fleet.send(job, tag, tag) for tag, job in tags.items()}
    in_step = fleet.send("steps", "in-step")
    until(lambda: len(site.tags("killed") + site.tags("survived")) == len(jobs) + 2)
    until(lambda: all(id in fleet.failed() or fleet.result(id) for id in [*jobs.values(), in_step]))
    failed, effects = fleet.failed(), site.tags("effect")
    assert len(effects) == len(set(effects))
    assert failed[in_step] == "in_doubt"
    assert all(tag in effects for tag, id in jobs.items() if id not in failed)
    doubted = {tag in effects: tag for tag, id in jobs.items() if failed.get(id) == "in_doubt"}
    recorded = [tag for tag in site.tags("killed") if tag in effects and failed.get(jobs[tag]) != "in_doubt"]
    assert len(doubted) == 2 and recorded, "the kills must fall on both sides of the charge, and of its record"

    # Someone on call forgets the charges that went through, and retries all else. Each is then sent once more.
    went_through = [id for tag, id in jobs.items() if failed.get(id) == "in_doubt" and tag in effects]
    assert site.run("watchbill", "failed", "forget", in_step, *went_through).returncode == 0
    assert site.run("watchbill", "failed", "retry", *fleet.failed()).returncode == 0
    until(lambda: set(site.tags("effect", "fuse")) >= set(jobs))
    again = site.send_many("guarded_jobs.charge", [("again", tag) for tag in jobs])
    until(lambda: all(fleet.succeeded(id) for id in again))
    assert sorted(site.tags("effect")) == sorted([*jobs, "fuse-998", "fuse-999", "in-step"])


def test_limits_hold_jobs_without_a_process_or_an_attempt(site, fleet):
    tables = """
        [downstreams.api]
        rate = "2/h"
        [jobs."jobs.gated"]
        uses = ["db"]
        tries = 1
        [jobs."jobs.sleep"]
        without_overlapping = "lock:{seconds}"
        [jobs."jobs.flaky"]
        uses = ["api"]
        [jobs."jobs.crash"]
        without_overlapping = "lock:0.05"
    """
    fleet.start(tables, processes=3)
    site.send_many("gated", [(f"db{n}",) for n in range(6)])
    until(lambda: fleet.held("downstream") == 4)
    site.send("quick", "free")
    until(lambda: site.events("end", "free"))
    site.raise_flag("go")
    until(lambda: len(site.events("end", "db")) == 6)
    assert most_at_once(site, "db") == 2

    site.send("crash", "dies with the lock")
    until(lambda: site.events("start", "dies"))
    site.send_many("sleep", [(f"lock{n}", 0.05) for n in range(6)])
    until(lambda: len(site.events("end", "lock")) == 6)
    assert most_at_once(site, "lock") == 1

    site.raise_flag("fixed")
    site.send_many("flaky", [(f"api{n}",) for n in range(5)])
    until(lambda: fleet.held("downstream") == 3 and len(site.events("end", "api")) == 2)


@pytest.mark.slow
def test_the_budget_holds_every_kind_of_retry_and_drains_when_they_succeed(site, fleet):
    tables = """
        [jobs."jobs.flaky"]
        tries = 2
        backoff = 0
        [jobs."jobs.quick"]
        uses = ["db"]
        [downstreams.bank.retry_budget]
        ratio = 0
        min_per_second = 0
        [jobs."guarded_jobs.*"]
        uses = ["bank"]
        [retry_budget]
        ratio = 0.1
        min_per_second = 0
    """
    fleet.start(tables)
    options = {"retry": Retry(2)} if site.framework == "rq" else {}
    fleet.send("retried_by_framework", "held-auto", **options)
    fleet.send("retries_itself", "held-self")
    fleet.send("fails", "held-ours", 9)
    until(lambda: fleet.held("retry_budget") == 3)
    if site.framework == "celery":
        fleet.send("polls", "poll")
        until(lambda: site.events("end", "poll"))

    site.send_many("flaky", [(f"storm{n}",) for n in range(20)])
    until(lambda: fleet.held("retry_budget") + len(fleet.failed()) == 23)
    assert len(site.events("start", "storm")) <= 23
    site.raise_flag("fixed")
    site.send_many("quick", [("healthy traffic",)] * 20)
    until(lambda: len(site.events("end", "storm")) + len(fleet.failed()) == 20)
    assert len(fleet.failed()) <= 3
    assert len(site.events("start", "held")) == 3


def test_tries_never_multiply_with_the_frameworks_own(site, fleet):
    tables = """
        [jobs."guarded_jobs.retrie*"]
        tries = 3
        backoff = 0
        [downstreams.bank.retry_budget]
        ratio = 0
        min_per_second = 0
        when_spent = "fail"
        [jobs."guarded_jobs.fails"]
        uses = ["bank"]
    """
    fleet.start(tables)
    fleet.send("retried_by_framework", "auto", **({"retry": Retry(2)} if site.framework == "rq" else {}))
    fleet.send("retries_itself", "self")
    spent = fleet.send("fails", "spent", 9)
    until(lambda: len(fleet.failed()) == 3)
    assert [len(site.events("start", tag)) for tag in ("auto", "self", "spent")] == [3, 3, 1]
    assert fleet.failed()[spent] == "budget_spent"


@pytest.mark.parametrize("framework", ["celery"])
def test_a_tasks_endless_retries_beat_its_supervisors_tries_and_a_hidden_timeout_is_listed(site):
    fleet = Fleet(site, "run")
    site.configure("[downstreams.db]", max_processes=1, tries=2)
    site.start()
    hidden, endless = fleet.send("hides_its_timeout", "hidden"), fleet.send("never_gives_up", "endless")
    until(lambda: fleet.result(endless) or endless in fleet.failed())
    assert fleet.failed() == {hidden: "in_doubt"}


@pytest.mark.slow
def test_workflows_stay_whole_under_every_policy(site, fleet):
    fleet.start("[retry_budget]\nmin_per_second = 20", processes=3)
    if site.framework == "celery":
        sent = site.run("python", "-c", "import celery_site, guarded_jobs; guarded_jobs.send_workflows()")
        assert sent.returncode == 0, sent.stderr
        until(lambda: len(site.events("result")) == 4)
        assert [event["result"] for event in site.events("result", "chain")] == [3, 3]
    else:
        callbacks = {name: Callback(f"guarded_jobs.{name}") for name in ("on_success", "on_failure")}
        for n in range(2):
            parts = [site.queue().enqueue("guarded_jobs.add", 0, each, **callbacks) for each in (3, 4, 5)]
            site.queue().enqueue("guarded_jobs.gather", f"gather{n}", depends_on=parts)
        until(lambda: len(site.events("result")) == 2 and len(site.events("callback", "success")) == 6)
        assert {event["error"] for event in site.events("callback", "failure")} <= {"ConnectionError"}
    assert [sorted(event["result"]) for event in site.events("result", "gather")] == [[3, 4, 5]] * 2
    assert len(site.tags("effect")) == len(set(site.tags("effect")))
    assert fleet.failed() == {}


def test_a_job_waits_while_its_key_cannot_be_reached(site, fleet, tmp_path):
    with RedisServer(tmp_path / "store") as store:
        workers = fleet.start(f'[store]\nurl = "{store.url}"', processes=1)
        warm = fleet.send("charge", "warm", 0)
        until(lambda: fleet.result(warm))
        store.client.save()
        store.stop()
        id = fleet.send("charge", "patient", 1)
        until(lambda: "waiting for Redis" in site.log(workers[0]))
        assert site.events("start", "patient") == []
        store.start()
        assert until(lambda: fleet.result(id)) == "receipt of patient"


def test_mistakes_in_policies_are_reported_at_start(site, fleet):
    tables = '[jobs."jobs.quick"]\nidempotency_key = "{tga}"\n[jobs."jobs.qiuck"]\ntries = 2\n[downstreams.db]\n'
    site.configure(tables, max_processes=1)
    site.env["SITE_INSTALL"] = "1"
    flags = ["-w", "watchbill.adapters.rq.Worker"] if site.framework == "rq" else []
    worker = site.spawn("watchbill", "run") if fleet.kind == "run" else site.stock_worker(*flags)
    until(lambda: worker.poll() is not None)
    assert worker.returncode != 0
    assert "names tga" in site.log(worker)
    assert "matches no job" in site.log(worker)


@pytest.mark.slow
def test_a_keyed_job_is_listed_when_its_whole_host_dies(site, fleet):
    workers = fleet.start()
    id, rerun = fleet.send("charge", "cut", 1, "go"), fleet.send("deduplicated_charge", "rerun", 2, "never")
    until(lambda: len(site.events("start")) == 2)
    for worker in workers:
        kill_family(worker)
    fleet.start()
    expected = {id: "in_doubt"} if fleet.kind == "run" else {id: "in_doubt", rerun: "crashed"}
    until(lambda: fleet.failed() == expected and len(site.events("start")) + len(expected) == 4)
    site.raise_flag("go")
    assert site.run("watchbill", "failed", "retry", id).returncode == 0
    assert until(lambda: fleet.result(id)) == "receipt of cut"
    assert site.tags("effect") == ["cut"]
