import os
import signal

import pytest
from support.looking import failed, only_celery, summary
from support.processes import processes_of, titled
from support.site import kill_family
from support.waiting import until

from watchbill.core.metrics import Metrics

pytestmark = only_celery

RESTLESS = """
    import sys, jobs
    from celery_site import app

    @app.task
    def spin(tag):
        jobs.note("start", tag)
        while not jobs.flag("go"):
            pass
        jobs.note("end", tag)

    @app.task
    def leave():
        sys.exit(1)

    @app.task(time_limit=0.3, autoretry_for=(Exception,), default_retry_delay=0)
    def hard(tag):
        jobs.sleep(tag, 600)

    @app.task(soft_time_limit=0.05)
    def soft(tag):
        jobs.sleep(tag, 0.3)
"""


@pytest.mark.parametrize("pool", ["threads", "gevent"])
def test_one_process_runs_a_fixed_number_with_leases_metrics_and_policies(site, pool):
    site.configure(
        '[jobs."jobs.quick"]\nidempotency_key = "{tag}"', {"lease": 2}, pool=pool, max_processes=4, max_crashes=2
    )
    lost = site.start()
    site.send_many("gated", [(f"j{n}",) for n in range(6)])
    until(lambda: len(site.tags("start")) == 4)
    assert (len({event["pid"] for event in site.events("start")}), summary(site).listed) == (1, 2)

    kill_family(lost)
    site.raise_flag("go")
    fleet = site.start()
    site.send_many("quick", [("same",)] * 5)
    attempts = 6 + 5 + 4  # the last were cut off
    until(lambda: len(site.tags("end", "j")) == 6 and Metrics(site.project()).throughput_for_queue("q") == attempts)
    assert site.tags("start", "same") == ["same"]
    assert until(lambda: site.celery().control.inspect(limit=1, timeout=2).ping())
    fleet.terminate()
    assert fleet.wait() == 0


def test_sigterm_to_a_gevent_worker_spares_the_job_that_has_the_cpu(site):
    site.add_module("restless", RESTLESS)
    site.configure(pool="gevent", max_processes=2)
    site.start()
    site.send("restless.spin", "busy")
    os.kill(until(lambda: site.events("start"))[0]["pid"], signal.SIGTERM)
    until(lambda: len(titled(processes_of(site), "worker")) == 2)
    site.send("quick", "next")
    until(lambda: site.tags("end"))
    site.raise_flag("go")
    until(lambda: site.tags("end") == ["next", "busy"])
    assert failed(site) == []


@pytest.mark.parametrize("pool", ["threads", "gevent"])
@pytest.mark.slow
def test_a_job_that_exits_or_is_terminated_spares_those_beside_it(site, pool):
    site.add_module("restless", RESTLESS)
    site.configure(pool=pool, max_processes=3, timeout_grace=0)
    fleet = site.start()
    _, unwanted = site.send_many("gated", [("wanted",), ("unwanted",)])
    site.send("restless.leave")
    until(lambda: failed(site) and len(site.tags("start")) == 2)
    until(lambda: site.celery().control.inspect(limit=1, timeout=2).ping())
    site.celery().control.revoke(unwanted, terminate=True)
    until(lambda: summary(site).running == 1 if pool == "gevent" else "cannot be stopped" in site.log(fleet))
    site.raise_flag("go")
    until(lambda: not summary(site).running)
    assert sorted(site.tags("end")) == (["wanted"] if pool == "gevent" else ["unwanted", "wanted"])
    assert [(job.job, job.reason) for job in failed(site)] == [("restless.leave", "crashed")]


@pytest.mark.slow
def test_a_timeout_under_gevent_ends_only_that_job_and_celerys_limits_act_as_on_its_own_pool(site):
    site.add_module("restless", RESTLESS)
    site.configure('[jobs."jobs.sleep"]\ntimeout = 0.3', pool="gevent", max_processes=2)
    site.start()
    site.send("gated", "other")
    site.send("sleep", "slow", 600)
    assert [job.reason for job in until(lambda: failed(site))] == ["timeout"]
    site.raise_flag("go")
    until(lambda: site.tags("end") == ["other"])

    hard = site.send("restless.hard", "hard")
    site.send("restless.soft", "soft")
    job = until(lambda: site.project().failed("main").get(hard))
    assert (job.reason, job.exception, site.tags("start", "hard")) == ("timeout", "TimeLimitExceeded", ["hard"])
    until(lambda: not summary(site).running and site.tags("start", "soft"))
    assert site.tags("end") == ["other", "soft"]


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"worker_args": ["--no-such-flag"]}, "--no-such-flag"),
        ({"worker_args": ["--purge"]}, "--purge"),
        ({"pool": "threads", "worker_args": ["--time-limit", "5"]}, "time"),
    ],
)
@pytest.mark.slow
def test_what_cannot_work_is_refused_by_name(site, settings, named):
    site.configure(**settings)
    answer = site.run("watchbill", "run")
    assert (answer.returncode, named in answer.stderr) == (2, True)
