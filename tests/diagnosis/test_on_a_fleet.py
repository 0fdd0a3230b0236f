"""Advice from a real fleet's metrics."""

import signal

import psutil
import pytest
from support.site import signal_all
from support.waiting import until

from watchbill.core.diagnosis import diagnose_queue
from watchbill.core.metrics import Metrics
from watchbill.core.scaling.capacity.host_demand import demand
from watchbill.core.waits import read_status

only_rq = pytest.mark.parametrize("framework", ["rq"])


@only_rq
@pytest.mark.slow
def test_a_batch_of_heavier_jobs_gets_more_workers_and_one_number(site):
    site.configure('[waits]\n"*" = 3', max_processes=2)
    site.start()
    project = site.project()
    site.send_many("sleep", [(f"light{n}", 0.3) for n in range(6)])
    until(lambda: Metrics(project).throughput_for_queue("q") == 6)
    site.send_many("sleep", [(f"heavy{n}", 1.2) for n in range(200)])
    until(lambda: len(site.tags("end", "heavy")) >= 10)

    status = read_status(project)
    found = diagnose_queue(project, status.queues[0], status)
    assert "Raise max_processes of pool" in found.fix
    assert found.figures["processes_needed"] == demand(project.config, "pool", status).processes > 2


@only_rq
def test_the_wait_after_a_frozen_redis_is_put_down_to_it(site):
    site.configure('[waits]\n"*" = 3', max_processes=1)
    run = site.start()
    until(lambda: "checks the queues" in site.log(run))
    project = site.project()
    read_status(project)
    server = [psutil.Process(site.redis.info("server")["process_id"])]
    site.send_many("sleep", [(f"j{n}", 1) for n in range(60)])
    signal_all(server, signal.SIGSTOP)
    try:
        until(lambda: "Redis is unreachable" in site.log(run))
        assert read_status(project).unreachable  # which takes as long as the checker's own sample waits
    finally:
        signal_all(server, signal.SIGCONT)

    def cause():
        status = read_status(project)
        return diagnose_queue(project, status.queues[0], status).cause

    until(lambda: cause() == "redis_outage")
