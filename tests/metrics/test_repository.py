import os
import time

import pytest
from support.waiting import until
from support.watching import Watcher

import watchbill
from watchbill.adapters.projects.opening import open_project
from watchbill.core.config import load_config
from watchbill.core.job import JobRun
from watchbill.core.metrics import MAX_JOB_CLASSES, OTHER_JOBS, Recorder
from watchbill.core.metrics.buckets import Buckets
from watchbill.core.waits.live_metrics import LiveMetrics

pytestmark = pytest.mark.parametrize("framework", ["rq"])


def run(job="charge", outcome="done", runtime=0.1, queue="q", connection="main", **more):
    return JobRun(connection, queue, job, "id", outcome, runtime, 2.0, **more)


@pytest.fixture
def project(site):
    return Watcher(site).project


def record(project, runs):
    recorder = Recorder(project.store, project.config)
    for one in runs:
        recorder.add(one)
    recorder.flush()
    return LiveMetrics(project)


def test_rates_and_runtimes_by_queue_and_by_job(project, site):
    runs = [run(runtime=n / 1000) for n in range(1, 101)]
    record(
        project, [*runs, run("mail", "failed", None), run("mail", "retried", None), run(queue="other", runtime=None)]
    )
    metrics = watchbill.metrics(site.folder / "watchbill.toml")
    assert (metrics.throughput_for_queue("q"), metrics.runtime_for_queue("q")) == (102, 50.5)
    assert (metrics.throughput_for_job("charge"), metrics.throughput_for_job("never")) == (101, 0)
    assert metrics.throughput_for_queue("q", span=120) == 51
    point = metrics.for_queue("q")
    assert (point.failures, point.retries, point.wait_p95_s) == (1, 1, 2)
    percentiles = point.runtime_p50_ms, point.runtime_p95_ms, point.runtime_p99_ms
    assert percentiles == pytest.approx((50, 95, 99), rel=0.045)
    assert point.runtime_cv2 == pytest.approx(833.25 / 50.5**2, abs=1e-3)


def test_what_was_never_measured_is_unknown(project):
    metrics = LiveMetrics(project)
    assert [metrics.throughput_for_queue("q"), metrics.runtime_for_queue("q")] == [None, None]
    assert (metrics.throughput_for_job("charge"), metrics.series("main", "q")) == (None, [])


def test_the_minute_slides_by_the_second(project):
    ended_at = int(record(project, [run()] * 30).recent(1)[0].at)
    buckets = Buckets(project.store, project.config)
    counts = []
    for later in (30, 58, 61):
        window = buckets.window(60, now=ended_at + later)
        counts.append(window.total(buckets.read_queues("main", ["q"], window)[0]).get("n", 0))
    assert counts == [30, 30, 0]


def test_every_step_of_a_series_adds_up_to_the_same_jobs(project):
    metrics = record(project, [run()] * 12 + [run("mail")])
    for span in (60, 3600, 86400, 10**9):
        points = metrics.series("main", "q", "charge", span)
        assert sum(point.throughput * point.seconds / 60 for point in points) == pytest.approx(12, rel=0.02)


def test_job_classes_beyond_the_cap_are_summed(project):
    jobs = record(project, [run(f"job{n}") for n in range(MAX_JOB_CLASSES + 50)]).jobs("main", "q")
    assert (len(jobs), jobs[OTHER_JOBS].throughput) == (MAX_JOB_CLASSES + 1, 50)


def test_storage_is_bounded_and_expires_with_the_retention(site):
    site.configure('[metrics]\nretention = "2h"\nsnapshot_interval = "1m"')
    metrics = record(site.project(), [run(group=f"g{n}") for n in range(3000)])
    assert len(metrics.groups(10**6)) == 1000
    keys = list(site.redis.scan_iter("watchbill:metrics:*", 1000))
    assert len(keys) < 1020
    assert all(0 < site.redis.ttl(key) <= 7260 for key in keys)
    assert any(b":q:60:" in key for key in keys)


def test_an_outage_loses_nothing_and_raises_nothing(project, site):
    recorder = Recorder(project.store, project.config)
    site.server.stop()
    recorder.add(run())
    recorder.flush()
    site.server.start()
    recorder.add(run())
    until(lambda: recorder.flush() or LiveMetrics(project).throughput_for_queue("q"))
    assert LiveMetrics(project).throughput_for_queue("q") == 2


def test_a_batch_whose_answer_was_lost_counts_once(project, monkeypatch):
    recorder, execute = Recorder(project.store, project.config), project.store.redis.execute_command

    def lose_answer(*command):
        execute(*command)
        raise ConnectionError

    recorder.add(run())
    with monkeypatch.context() as patched:
        patched.setattr(project.store.redis, "execute_command", lose_answer)
        recorder.flush()
    recorder.flush()
    assert LiveMetrics(project).throughput_for_queue("q") == 1


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_does_not_send_its_parents_jobs(project):
    recorder = Recorder(project.store, project.config)
    recorder.add(run())
    if (pid := os.fork()) == 0:
        recorder.flush()
        os._exit(0)
    os.waitpid(pid, 0)
    recorder.flush()
    assert LiveMetrics(project).throughput_for_queue("q") == 1


def test_recent_jobs_tags_and_groups(project):
    LiveMetrics(project).monitor_tag("vip")
    runs = [run(tags=("vip", "x"), silenced=True, group="g"), run("\udc80", "retried", group="g")]
    metrics = record(project, [*runs, run("Mail", "failed", group="g")])
    assert [job.job for job in metrics.recent()] == ["Mail", "?"]
    assert [job.outcome for job in metrics.recent(text="mail")] == ["failed"]
    assert ([job.tags for job in metrics.tagged("vip")], metrics.tagged("x")) == ([["vip", "x"]], [])
    assert [(group.id, group.done, group.failed) for group in metrics.groups()] == [("g", 0, 1)]
    metrics.unmonitor_tag("vip")
    assert metrics.tagged("vip") == metrics.monitored_tags() == []


def test_slow_calls_are_summed_by_job_and_host(project):
    recorder = Recorder(project.store, project.config)
    for job, seconds in (("charge", 2), ("charge", 4), ("mail", 1)):
        recorder.add_slow_call("main", "q", job, "api.test", "/pay", seconds)
    recorder.flush()
    [calls] = LiveMetrics(project).slow_calls("charge")
    assert (calls.host, calls.count, calls.mean_s, calls.max_s) == ("api.test", 2, 3, 4)


def test_a_queue_on_two_connections_needs_its_connection_named(site):
    site.configure(f'[connections.more]\nadapter = "celery"\nurl = "{site.url}"')
    runs = [run(), run(connection="more"), run(connection="more"), run(connection="more", queue="only")]
    record(open_project(load_config(site.folder / "watchbill.toml")), runs)
    metrics = watchbill.metrics(site.folder / "watchbill.toml")
    assert (metrics.throughput_for_queue("q", connection="more"), metrics.throughput_for_queue("only")) == (2, 1)
    with pytest.raises(watchbill.WatchbillError, match="main and more"):
        metrics.throughput_for_queue("q")


def test_the_wait_is_read_from_the_broker_and_charted(site):
    watcher = Watcher(site)
    watcher.send_stamped(time.time() - 100, 4)
    metrics = LiveMetrics(watcher.project)
    assert metrics.wait_for_queue("q") >= 100
    last = metrics.series("main", "q")[-1]
    assert last.wait_s >= 100
    assert (last.depth, last.processes) == (4, 0)


def stored_bytes(redis):
    return sum(redis.memory_usage(key, samples=0) for key in redis.scan_iter("watchbill:metrics:*", 1000))


@pytest.mark.parametrize("limit", ["max_mb", "maxmemory"])
def test_history_is_bounded_in_bytes_and_loses_its_oldest_part(site, limit):
    site.configure("[metrics]\nmax_mb = 1" if limit == "max_mb" else "")
    site.redis.config_set("maxmemory", "20mb" if limit == "maxmemory" else 0)
    project = site.project()
    recorder = Recorder(project.store, project.config)
    for ago in range(3000, -1, -50):
        for n in range(50):
            recorder.add(run(f"{ago}.{n}" + "x" * 200, silenced=True))
        recorder._close()
        recorder._backlog[-1] = (time.monotonic() - ago, recorder._backlog[-1][1])
        recorder.flush()
    assert 2**19 < stored_bytes(site.redis) < 2**20
    metrics = LiveMetrics(project)
    assert metrics.throughput_for_queue("q", span=30) == 100
    assert metrics.series("main", "q", span=3500)[0].at > time.time() - 2000


def test_a_flood_of_names_is_bounded_in_bytes(site, caplog):
    site.configure("[metrics]\nmax_mb = 0.5")
    name = "\U0001f600" * 5000
    runs = [run(f"{n}{name}", queue=f"q{n % 10}", tags=(name, "a" * 300) * 50, silenced=n > 9) for n in range(600)]
    project = site.project()
    recorder = Recorder(project.store, project.config)
    for one in runs:
        recorder.add(one)
        recorder.add_slow_call("main", "q", one.job, name, "/", 2)
        if len(recorder._backlog) > 2:
            recorder.flush()
    until(lambda: recorder.flush() or not recorder._backlog)
    assert stored_bytes(site.redis) < 2**20
    assert caplog.text.count("more tags than are listed") == 1
    assert max(map(len, (run.without_time().encode() for run in LiveMetrics(project).recent()))) < 2500
    assert sum(LiveMetrics(project).throughput_for_queue(f"q{n}") for n in range(10)) == 600


def test_recording_on_a_full_redis_is_one_refused_call_and_loses_nothing(project, site):
    recorder = Recorder(project.store, project.config)
    record(project, [run()])
    site.redis.config_set("maxmemory", 1)
    site.redis.config_resetstat()
    for _ in range(20):
        recorder.add(run())
        recorder.flush()
    assert site.redis.info("commandstats")["cmdstat_evalsha"]["calls"] <= 20
    site.redis.config_set("maxmemory", 0)
    until(lambda: recorder.flush() or LiveMetrics(project).throughput_for_queue("q") == 21)


def test_rates_from_before_the_clock_was_put_back_are_not_counted_again(site):
    watcher = Watcher(site)
    recorder = Recorder(watcher.project.store, watcher.project.config)
    recorder.add(run())
    recorder._close()
    recorder._backlog[0] = (time.monotonic() + 600, recorder._backlog[0][1])
    recorder.flush()
    [ahead] = site.redis.scan_iter("watchbill:metrics:queue:main:q:10:*")
    watcher.rows()
    assert not site.redis.exists(ahead)
