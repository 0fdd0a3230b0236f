import json
from datetime import UTC, datetime, timedelta

import pytest
from support.looking import only_celery, only_rq, summary
from support.waiting import until


def send_later(site, tag, seconds):
    """Returns the job's id and its due time, which is a whole second since RQ keeps no more."""
    due = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=seconds)
    if site.framework == "celery":
        return site.send("quick", tag, eta=due), due.timestamp()
    return site.queue().enqueue_at(due, "jobs.quick", tag).id, due.timestamp()


def test_a_later_job_survives_a_deploy_and_runs_once_and_not_early(site):
    site.configure(max_processes=1)
    old = site.start()
    _, due = send_later(site, "later", 4)
    site.send("quick", "now")
    until(lambda: site.tags("end", "now"))
    old.terminate()
    old.wait()
    site.start()
    site.start()
    until(lambda: site.tags("end", "later"))
    site.send("quick", "last")
    until(lambda: site.tags("end", "last"))
    [start] = site.events("start", "later")
    assert start["at"] >= due


@only_celery
def test_countdowns_wait_in_redis_and_a_job_behind_them_runs(site):
    site.configure(max_processes=1)
    site.send("quick", "later", countdown=3600)
    message = json.loads(site.redis.rpop("q"))
    site.redis.lpush(
        "q", *(json.dumps({**message, "headers": {**message["headers"], "id": f"id{n}"}}) for n in range(5000))
    )
    large = [site.send("quick", "x" * 200_000, countdown=1800)]
    site.celery_conf["task_protocol"] = 1
    large.append(site.send("quick", "x" * 200_000, countdown=1801))
    del site.celery_conf["task_protocol"]
    site.send("quick", "now")
    site.start()
    until(lambda: site.tags("end"))
    assert site.tags("start") == ["now"]
    assert (summary(site).listed, summary(site).held_by, site.redis.hlen("unacked")) == (0, {"countdown": 5002}, 0)
    [scheduled] = site.celery().control.inspect(limit=1, timeout=60).scheduled().values()
    requests = [job["request"] for job in scheduled]
    assert (len(requests), requests[2]["args"], requests[0].keys()) == (1000, ["later"], requests[2].keys())
    assert [(each["id"], "xxx" in each["args"], len(each["args"]) < 2000) for each in requests[:2]] == [
        (id, True, True) for id in large
    ]


@only_celery
@pytest.mark.slow
def test_a_held_job_that_is_revoked_or_expires_never_runs(site):
    site.celery_conf = {"result_backend": site.url}
    site.configure(max_processes=1)
    old = site.start()
    app = site.celery()
    revoked = site.send("quick", "revoked", countdown=3600)
    expired = site.send("quick", "expired", countdown=2, expires=1)
    until(lambda: summary(site).held_by)
    site.run("watchbill", "pause")
    until(lambda: app.control.revoke(revoked, reply=True, limit=1, timeout=2))
    old.terminate()
    old.wait()
    site.start()  # with no memory of the revocation
    site.run("watchbill", "continue")
    until(lambda: not summary(site).held_by and not summary(site).running)
    assert [app.AsyncResult(id).state for id in (revoked, expired)] == ["REVOKED", "REVOKED"]
    assert site.tags("start") == []


@only_rq
def test_retry_intervals_run_and_cancelled_jobs_do_not(site):
    from rq import Retry

    site.configure(max_processes=1)
    site.start()
    cancelled, _ = send_later(site, "cancelled", 2)
    site.queue().fetch_job(cancelled).cancel()
    site.send("flaky", "j", retry=Retry(max=50, interval=1))
    until(lambda: len(site.tags("start", "j")) >= 4)
    site.raise_flag("fixed")
    until(lambda: site.tags("end"))
    assert set(site.tags("start")) == {"j"}


def test_release_needs_only_a_url_and_stock_workers_finish_the_jobs(site):
    if site.framework == "celery":
        site.celery_conf = {"broker_transport_options": {"global_keyprefix": "shop:"}}
    site.configure('[jobs."jobs.gated"]\nwithout_overlapping = "one"', min_processes=2, max_processes=2)
    fleet = site.start()
    site.send_many("gated", [(f"j{n}",) for n in range(4)])
    until(lambda: summary(site).held_by.get("overlap") == 3)
    _, due = send_later(site, "later", 6)
    fleet.terminate()
    until(lambda: "stopping once" in site.log(fleet))
    site.raise_flag("go")
    fleet.wait()
    project = site.project()
    (site.folder / "watchbill.toml").unlink()

    assert site.ask("release", "--url", site.url)["live"] == 0
    assert project.ledger("main").summaries(["q"])["q"].held_by == {}
    site.stock_worker(*(["--with-scheduler"] if site.framework == "rq" else []))
    until(lambda: len(site.tags("end")) == 5)
    assert sorted(site.tags("start")) == ["j0", "j1", "j2", "j3", "later"]
    assert site.events("start", "later")[0]["at"] >= due


@pytest.mark.slow
def test_clear_asks_first_and_takes_held_jobs_too(site):
    site.configure(max_processes=1)
    site.start()
    send_later(site, "later", 3600)
    site.send("gated", "running")
    until(lambda: site.tags("start"))
    site.send_many("quick", [("a",), ("b",)])

    assert site.run("watchbill", "clear", "q", input="n\n").returncode == 1
    assert summary(site).listed == 2
    assert "Deleted 3 jobs" in site.run("watchbill", "clear", "q", input="y\n").stdout
    site.raise_flag("go")
    site.send("quick", "after")
    until(lambda: site.tags("end") == ["running", "after"])
