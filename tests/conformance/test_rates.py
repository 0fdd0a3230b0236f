"""Arrivals and departures, counted at the broker with no help from producers."""

from concurrent.futures import ThreadPoolExecutor

from support.waiting import until
from support.watching import Watcher

from watchbill.core.job import JobRun
from watchbill.core.metrics import Metrics, Recorder
from watchbill.core.waits import Sampler


def test_a_backlog_that_was_there_before_is_not_counted_as_arrivals(watcher):
    watcher.send(20)
    row = watcher.row()
    assert (row.arrivals, row.throughput) == (None, None)
    row = watcher.row()
    assert (row.arrivals, row.throughput, row.failures) == (0, 0, None)


def test_arrivals_are_counted_by_job_class(watcher):
    watcher.rows()
    watcher.send(20)
    watcher.send(10, job="sleep")
    assert watcher.row().arrivals == 30
    jobs = Metrics(watcher.project).jobs("main", "q")
    assert {job: point.arrivals for job, point in jobs.items()} == {"jobs.quick": 20, "jobs.sleep": 10}


def test_arrivals_and_departures_that_cancel_out_are_both_counted(watcher):
    watcher.send(50)
    watcher.rows()
    watcher.take(20)
    watcher.send(20)
    watcher.rows()
    row = watcher.row()
    assert (row.depth, row.arrivals, row.throughput) == (50, 20, 20)


def test_jobs_that_a_supervisor_takes_between_samples_are_counted(watcher):
    watcher.send()
    watcher.rows()
    watcher.send(30)
    watcher.take(29)
    watcher.site.redis.hincrby(watcher.project.ledger("main").prefix + "pulled", "q", 29)
    assert watcher.row().arrivals == 30


def test_jobs_that_recording_workers_take_between_samples_are_counted(watcher):
    recorder = Recorder(watcher.project.store, watcher.project.config)
    watcher.send(5)
    watcher.rows()
    watcher.send(10)
    for _ in watcher.take(15):
        recorder.add(JobRun("main", "q", "jobs.quick", "id", "done", 0.1, None))
    recorder.flush()
    row = watcher.row()
    assert (row.arrivals, row.throughput) == (10, 15)
    assert Metrics(watcher.project).for_job("jobs.quick").arrivals == 10


def test_samplers_that_run_at_once_count_each_arrival_once(watcher):
    watcher.send()
    watcher.rows()
    samplers = [Sampler(watcher.project) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            samples = [pool.submit(sampler.sample) for sampler in samplers]
            watcher.send(3)
            assert not any(sample.result().unreachable for sample in samples)
    assert watcher.row().arrivals == 30


def test_a_stock_worker_is_seen_to_drain_a_backlog(watcher):
    watcher.send(6)
    assert watcher.row().processes == 0
    watcher.site.stock_worker()
    until(lambda: len(watcher.site.events("end")) == 6)
    row = watcher.row()
    assert (row.depth, row.wait_s) == (0, 0)
    if watcher.site.framework == "rq":
        until(lambda: watcher.row().throughput == 6)
        assert row.processes == 1
    else:
        assert (row.processes, row.running, row.throughput) == (None, None, None)


def test_a_supervised_queue_has_exact_counts_and_its_share_of_processes(site):
    site.configure(queues=["q", "other"], balance="simple", max_processes=2)
    watcher = Watcher(site)
    watcher.rows()
    site.start()
    watcher.send(20)
    until(lambda: watcher.row().throughput == 20)
    row = watcher.row()
    assert (row.arrivals, row.depth, row.processes, row.failures) == (20, 0, 1, 0)
