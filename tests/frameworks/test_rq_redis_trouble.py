"""RQ on a full Redis, after a failover by name, and with many queues."""

import time
from datetime import UTC, datetime, timedelta

import pytest
import redis
import rq
from support.failover import NamedRedis
from support.looking import failed, only_rq
from support.site import Site
from support.trouble import full
from support.waiting import until

from watchbill.adapters.rq.worker.overrides import Overrides
from watchbill.adapters.rq.worker.scheduler import Scheduler
from watchbill.core.redis import full_redis

WORK = """
    import os, rq
    from jobs import note
    from watchbill.core.redis import full_redis

    full_redis.MARGIN = 0

    def huge():
        return "x" * 100_000

    def fails(tag):
        note("start", tag)
        raise ValueError(os.urandom(10_000).hex())  # too much for the margin, even compressed

    class Job(rq.job.Job):
        def save(self, *args, **kwargs):
            super().save(*args, **kwargs)

    class Worker(rq.Worker):
        def prepare_job_execution(self, *args, **kwargs):
            super().prepare_job_execution(*args, **kwargs)

        def handle_job_failure(self, job, *args, **kwargs):
            note("hook", job.args[0])
            super().handle_job_failure(job, *args, **kwargs)
"""


@only_rq
@pytest.mark.parametrize(
    "classes", [{}, {"job_class": "work.Job", "worker_class": "work.Worker"}], ids=["plain", "own"]
)
def test_a_backlog_drains_on_a_full_redis(site, server, classes):
    site.add_module("work", WORK)
    site.configure("[failed]\nmax_mb = 1", connection=classes, max_processes=1)
    queue = site.queue()
    good = queue.enqueue("jobs.quick", "good")
    bad = queue.enqueue("work.fails", "bad", retry=rq.Retry(2, [0, 1]))
    crash = queue.enqueue("jobs.crash", "crash", retry=rq.Retry(1))
    after = [
        queue.enqueue("jobs.quick", "after good", depends_on=good),
        queue.enqueue("jobs.quick", "after bad", depends_on=rq.job.Dependency([bad], allow_failure=True)),
        queue.enqueue_in(timedelta(seconds=1), "jobs.quick", "later"),
    ]
    queue.enqueue("jobs.quick", "not kept", result_ttl=0)
    huge = queue.enqueue("work.huge")
    with full(server):
        run = site.start()
        until(lambda: all(job.is_finished for job in [*after, huge]) and len(failed(site)) == 2)
    once = ["good", "after good", "after bad", "later", "not kept"]
    assert sorted(site.tags("start")) == sorted([*once, *["bad"] * 3, *["crash"] * 2])
    assert (good.return_value(), bad.get_status(), crash.get_status()) == ("good", "failed", "failed")
    # A result far past the limit gives way to an error for its caller, and the job is not offered for a retry.
    assert (huge.return_value(), "no room for a result" in huge.latest_result().exc_string) == (None, True)
    assert f"The result of work.huge {huge.id} is lost" in site.log(run)
    assert sorted(site.tags("hook")) == (["bad"] * 3 + ["crash"] * 2 if classes else [])


@only_rq
def test_a_result_is_forced_into_a_full_redis_only_within_the_margin(site, monkeypatch):
    site.redis.set("cache", "x" * 10_000_000)
    site.redis.config_set("maxmemory", "8mb")
    client = full_redis.ForcingRedis(site.redis, "ours")

    def store(size):
        client.pipeline().xadd("results", {"return_value": "x" * size}).execute()

    store(100_000)
    monkeypatch.setattr(full_redis, "MARGIN", 0)
    store(100)
    with pytest.raises(redis.ResponseError, match="maxmemory"):
        store(100_000)
    assert site.redis.xlen("results") == 2


def test_scheduled_jobs_and_commands_go_on_after_a_failover_by_name(tmp_path):
    with NamedRedis(tmp_path / "redis") as server, Site("rq", server, tmp_path) as site:
        site.configure(queues=["q", *(f"q{n}" for n in range(20))], balance=False, max_processes=1)
        site.start()
        own = site.stock_worker("-w", "watchbill.adapters.rq.SimpleWorker", queue="own")
        until(lambda: [worker.get_state() for worker in rq.Worker.all(site.redis)] == ["idle"] * 2)
        server.fail_over()
        site.redis.delete(*site.redis.smembers("rq:workers:q"))
        jobs = {
            name: site.queue(name).enqueue_in(timedelta(seconds=1), "jobs.gated", name, name) for name in ("q", "own")
        }
        until(lambda: len(site.tags("start")) == 2 and rq.Worker.all(queue=site.queue()))
        site.raise_flag("own")
        until(lambda: site.redis.pubsub_numpat())
        rq.command.send_stop_job_command(site.redis, jobs["q"].id)
        until(lambda: jobs["q"].is_stopped and jobs["own"].is_finished)
        assert own.poll() is None


def commands(redis):
    return sum(row["calls"] for row in redis.info("commandstats").values())


@only_rq
def test_the_scheduler_hears_of_one_queue_among_many_without_asking_each(site):
    site.configure()
    queues = [site.queue(f"q{n}") for n in range(300)]
    for queue in queues:
        site.redis.zadd(queue.scheduled_job_registry.key, {"far": time.time() + 9999})
    scheduler = Scheduler(site.project().ledger("main"), queues, Overrides(rq.Worker, queues))

    def half_a_second():
        scheduler._poll_at, before = 0, commands(site.redis)
        scheduler._step()
        return commands(site.redis) - before

    half_a_second()
    assert max(half_a_second() for _ in range(5)) < 40
    job = queues[200].enqueue_at(datetime.now(UTC), "jobs.quick", "now")
    site.redis.zadd(queues[250].scheduled_job_registry.key, {"expired": 1})
    half_a_second()
    assert (queues[200].job_ids, job.get_status(), queues[250].job_ids) == ([job.id], "queued", ["expired"])


@only_rq
@pytest.mark.skipif(not hasattr(rq.Queue, "ready_job_registry"), reason="this RQ queues dependents in one step")
@pytest.mark.parametrize("clock", [-3600, 0, 3600])
def test_a_dependent_that_rq_made_ready_and_left_is_queued_once_whatever_its_hosts_clock(site, clock):
    site.configure()
    queue = site.queue()
    parent = queue.enqueue("jobs.quick", "parent")
    child = queue.enqueue("jobs.quick", "child", depends_on=parent)
    left = queue.move_dependents_to_ready(parent)
    site.redis.zincrby(queue.ready_job_registry.key, clock, child.id)
    Scheduler(site.project().ledger("main"), [queue], Overrides(rq.Worker, [queue]))._step()
    assert queue.job_ids == [parent.id, child.id]
    queue.enqueue_ready_jobs_by_queue(left)  # its worker was only slow
    assert queue.job_ids == [parent.id, child.id]
