import os
import signal

import psutil
import pytest
from support.processes import processes_of
from support.site import gone
from support.trouble import REPEATABLE
from support.waiting import until


def test_a_dead_childs_job_runs_again_only_if_repeatable_and_only_until_max_crashes(fleet, site):
    # With this lease, only noticing the child's death can recover a job in time.
    fleet.configure(f'{REPEATABLE}\n[jobs."jobs.crash"]\nmax_crashes = 2', lease=3600)
    run = fleet.start()
    charge, charge_pid = fleet.running("sleep", "charge", 600)
    _, report_pid = fleet.running("gated", "report")
    os.kill(charge_pid, signal.SIGKILL)
    os.kill(report_pid, signal.SIGKILL)
    until(lambda: len(site.tags("start", "report")) == 2)
    site.raise_flag("go")
    poison = site.send("crash", "poison")
    fleet.serves()
    fleet.settle()

    assert {job.id: job.reason for job in fleet.failed()} == {charge: "crashed", poison: "crashed"}
    assert sorted(site.tags("start")) == ["charge", "later", "poison", "poison", "report", "report"]
    assert "killed by signal 9" in site.log(run)


def test_a_busy_pool_leaves_the_other_jobs_in_the_queue(fleet, site):
    fleet.configure()
    fleet.start()
    site.send_many("gated", [(f"job{n}",) for n in range(10)])
    until(lambda: len(site.tags("start")) == 2)
    summary = fleet.project.ledger("main").summaries(["q"])["q"]
    assert (summary.running, summary.listed) == (2, 8)


def test_a_job_that_a_worker_was_handed_and_never_started_goes_back(fleet, site):
    fleet.configure(processes=1)
    fleet.start()
    worker = fleet.the("idle")
    worker.suspend()
    site.send("quick", "charge")
    until(lambda: fleet.project.ledger("main").summaries(["q"])["q"].running)
    worker.kill()
    fleet.finishes_once("charge")


def test_the_workers_of_a_killed_master_finish_their_jobs_and_exit(fleet, site):
    fleet.configure(REPEATABLE)
    run = fleet.start("a")
    fleet.running("gated", "report")
    fleet.start("b")
    run.kill()
    fleet.outlast_a_lease()
    fleet.finishes_once("report")
    until(lambda: not processes_of(site, "a"))


@pytest.mark.parametrize("also", ["sidecar", "master"])
@pytest.mark.slow
def test_a_job_keeps_its_lease_when_its_pool_is_killed(fleet, site, also):
    fleet.configure(REPEATABLE)
    run = fleet.start()
    _, pid = fleet.running("gated", "report")
    pool, sidecar = fleet.the("pool"), fleet.the("sidecar")
    pool.suspend()
    (sidecar if also == "sidecar" else run).kill()
    pool.kill()
    if also == "master":
        fleet.start("b")
    fleet.serves()
    fleet.outlast_a_lease()
    worker = psutil.Process(pid)
    fleet.finishes_once("report")
    until(lambda: gone(worker) and gone(sidecar))


def test_a_worker_that_dies_after_its_pool_is_not_kept_waiting_by_the_others(fleet, site):
    fleet.configure(REPEATABLE)
    fleet.start()
    fleet.running("gated", "report")
    charge, pid = fleet.running("sleep", "charge", 600)
    fleet.the("pool").kill()
    os.kill(pid, signal.SIGKILL)
    assert [job.id for job in until(fleet.failed)] == [charge]
    assert site.tags("start", "report") == ["report"]


def test_a_killed_companion_is_replaced_and_timed_jobs_still_run(fleet, site):
    fleet.configure()
    run = fleet.start()
    fleet.running("gated", "report")
    fleet.the("sidecar").kill()
    fleet.says(run, "its sidecar was killed")
    fleet.send_in(1, "quick", "timed")
    until(lambda: site.tags("end", "timed"))
    assert not gone(fleet.the("sidecar"))
    fleet.finishes_once("report")


@pytest.mark.parametrize("framework", ["rq"])
def test_a_jobs_own_process_does_not_outlive_its_killed_worker(fleet, site):
    fleet.configure(REPEATABLE)
    fleet.start()
    horse = psutil.Process(fleet.running("gated", "report")[1])
    horse.parent().kill()
    until(lambda: gone(horse) and len(site.tags("start")) == 2)
    site.raise_flag("go")
    fleet.settle()
    assert site.tags("end") == ["report"]


@pytest.mark.parametrize("framework", ["rq"])
def test_the_workers_of_a_killed_master_do_not_wait_for_a_dead_redis_for_ever(fleet, site, server):
    site.add_module(
        "hasty", "from watchbill.core.supervisor.worker import supervised_job\nsupervised_job.ORPHAN_LEASES = 0.5"
    )
    fleet.configure(REPEATABLE)
    run = fleet.start()
    fleet.running("gated", "report")
    server.stop()
    site.raise_flag("go")
    fleet.says(run, "A job is waiting for Redis")
    run.kill()
    until(lambda: not processes_of(site, "a"))
    assert "gives up on Redis" in site.log(run)
