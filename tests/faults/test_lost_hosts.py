import signal
import time

import psutil
import pytest
import rq
from support.looking import only_celery
from support.processes import destroy, freeze
from support.site import gone, signal_all
from support.trouble import LEASE, REPEATABLE
from support.waiting import until

LATE = """
import sys, jobs

def charge(tag):
    return jobs.gated(tag, "late")

if site := sys.modules.get("celery_site"):
    site.app.task(charge)
"""


@pytest.mark.slow
def test_another_host_recovers_a_dead_hosts_jobs(fleet, site):
    fleet.configure(REPEATABLE)
    fleet.start("a")
    fleet.running("gated", "report")
    charge, _ = fleet.running("sleep", "charge", 600)
    survivor = fleet.start("b")
    destroy(site, "a")
    site.raise_flag("go")
    fleet.settle()

    assert sorted(site.tags("start")) == ["charge", "report", "report"]
    assert site.tags("end") == ["report"]
    assert [(job.id, job.reason, job.exception) for job in fleet.failed()] == [(charge, "crashed", "HostLost")]
    assert "lease ran out" in site.log(survivor)


@only_celery
def test_plain_acks_late_runs_again_after_a_lost_host_as_on_stock(fleet, site):
    site.celery_conf["task_acks_late"] = True
    fleet.configure(processes=1)
    fleet.start("a")
    fleet.running("gated", "report")
    destroy(site, "a")
    site.raise_flag("go")
    fleet.start("b")
    until(lambda: site.tags("end") or fleet.failed())
    fleet.settle()
    assert (site.tags("start"), site.tags("end"), fleet.failed()) == (["report", "report"], ["report"], [])


@pytest.mark.slow
def test_a_frozen_host_stops_a_job_that_was_taken_and_cannot_complete_another(fleet, site):
    site.celery_conf["result_backend"] = site.url
    site.add_module("late", LATE)
    fleet.configure(REPEATABLE)
    sleeper = fleet.start("a")
    report = psutil.Process(fleet.running("gated", "report")[1])
    charge, _ = fleet.running("late.charge", "charge")
    fleet.start("b")
    pool, frozen = fleet.the("pool"), freeze(site, "a")
    until(lambda: fleet.failed() and len(site.tags("start", "report")) == 2)

    # Its workers wake before the pool, which would otherwise stop them first.
    site.raise_flag("late")
    signal_all([each for each in frozen if each != pool], signal.SIGCONT)
    fleet.says(sleeper, "its result is discarded")
    if site.framework == "rq":
        assert site.queue().fetch_job(charge).get_status() == "failed"
    else:
        assert b"WorkerLostError" in site.redis.get(f"celery-task-meta-{charge}")

    pool.resume()
    until(lambda: gone(report))
    site.raise_flag("go")
    fleet.settle()
    assert site.tags("end", "report") == ["report"]
    assert [job.id for job in fleet.failed()] == [charge]
    assert "Another host took over" in site.log(sleeper)


@pytest.mark.slow
def test_a_job_that_holds_the_gil_keeps_its_lease(fleet, site):
    fleet.configure('[jobs."jobs.in_c"]\nmax_crashes = 3')
    fleet.start("a")
    fleet.start("b")
    fleet.running("in_c", "crunch", LEASE * 3)
    fleet.finishes_once("crunch")


@pytest.mark.parametrize("framework", ["celery"])
def test_a_stock_worker_does_not_redeliver_a_job_or_countdown_past_the_visibility_timeout(fleet, site):
    site.celery_conf |= {"task_acks_late": True, "broker_transport_options": {"visibility_timeout": 1}}
    fleet.configure()
    fleet.start()
    fleet.running("gated", "report")
    fleet.send_in(600, "quick", "timed")
    fleet.outlast_a_lease(1)
    # A worker restores every overdue message of the database when it starts.
    site.stock_worker(queue="other")
    site.send("quick", "stock", queue="other")
    until(lambda: site.tags("end", "stock"))

    summary = fleet.project.ledger("main").summaries(["q"])["q"]
    assert (summary.listed, summary.running, summary.held) == (0, 1, 1)
    assert site.tags("start") == ["report", "stock"]


@pytest.mark.parametrize("framework", ["rq"])
def test_rqs_clean_up_leaves_a_running_job_alone_even_after_a_long_outage(fleet, site):
    from rq import Retry

    fleet.configure()
    fleet.start()
    id, _ = fleet.running("gated", "report", retry=Retry(3))
    fleet.says(site.stock_worker("--burst"), "done, quitting")  # it cleans the registries when it starts
    registry = site.queue().started_job_registry
    registry.cleanup(time.time() + 3600)
    assert registry.get_job_ids() == [id]
    fleet.finishes_once("report")


@pytest.mark.parametrize("framework", ["rq"])
def test_a_failure_that_only_rq_recorded_is_listed(fleet, site):
    fleet.configure()
    fleet.start("a")
    id, _ = fleet.running("gated", "report")
    destroy(site, "a")
    site.queue().started_job_registry.cleanup(time.time() + 365 * 86400)
    fleet.start("b")
    fleet.settle()
    assert [(job.id, job.reason) for job in fleet.failed()] == [(id, "crashed")]


STALLING = """
    import os, signal, rq
    from jobs import flag, note

    def job():
        note("start", "stalling")
        if not flag("fixed") and os.environ["ENDING"] == "raises":
            raise ConnectionError
        return flag("fixed")

    def stall(*_):
        if not flag("fixed"):
            note("stalled", "stalling")
            os.kill(os.getpid(), signal.SIGSTOP)
"""


@pytest.mark.parametrize("framework", ["rq"])
@pytest.mark.parametrize("ending", ["raises", "returns"])
@pytest.mark.slow
def test_a_host_that_froze_just_before_recording_an_end_records_nothing(fleet, site, ending):
    site.add_module("stalling", STALLING)
    site.env["ENDING"] = ending
    fleet.configure()
    fleet.start("a")
    stall = rq.Callback("stalling.stall")
    job = site.queue().enqueue("stalling.job", retry=rq.Retry(2), on_failure=stall, on_success=stall, result_ttl=-1)
    site.queue().enqueue("jobs.quick", "next", depends_on=job)
    horse = psutil.Process(until(lambda: site.events("stalled"))[0]["pid"])
    until(lambda: horse.status() == psutil.STATUS_STOPPED)
    freeze(site, "a")
    site.raise_flag("fixed")
    fleet.start("b")
    until(lambda: site.tags("end", "next"))

    horse.resume()
    until(lambda: gone(horse))
    fleet.settle()
    assert site.tags("start") == ["stalling", "stalling", "next"]
    assert (job.get_status(), job.return_value(refresh=True)) == ("finished", True)
