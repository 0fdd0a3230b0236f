"""A pool passes for RQ's workers. These fail when the records that adapters/rq/queues/lua/dialect.lua writes move."""

from datetime import UTC, datetime

import pytest
import rq
from rq.command import send_stop_job_command
from rq.suspension import resume, suspend
from support.looking import failed, only_rq, summary
from support.waiting import until

pytestmark = only_rq

HOOKS = """
    import rq
    from jobs import note

    def succeeded(job, connection, result): note("callback", f"success {result}")
    def failed(job, connection, kind, error, traceback): note("callback", f"failure {kind.__name__}")
    def stopped(job, connection): note("callback", "stopped")
    def handler(job, kind, error, traceback): note("handler", kind.__name__)

    async def coroutine():
        job = rq.get_current_job()
        job.meta["seen"] = True
        job.save_meta()
        return job.id
"""


def start(site, **settings):
    site.add_module("hooks", HOOKS)
    site.configure(connection={"exception_handlers": ["hooks.handler"]}, **{"max_processes": 1, **settings})
    return site.start(), site.queue()


def record_of_running_job(site, tag):
    job = site.queue().enqueue("jobs.gated", tag, tag)
    until(lambda: site.tags("start", tag))
    job.refresh()
    [execution] = job.get_executions()
    assert abs((datetime.now(UTC) - job.started_at.replace(tzinfo=UTC)).total_seconds()) < 300
    # RQ 2.0 adds the execution's id.
    assert [id.partition(":")[0] for id in site.queue().started_job_registry.get_job_ids()] == [job.id]
    keys = {
        key.decode().replace(job.id, "JOB").replace(execution.id, "RUN"): key
        for key in site.redis.scan_iter(f"rq:*{job.id}*")
    }
    fields = {name: set(site.redis.hkeys(key)) for name, key in keys.items() if site.redis.type(key) == b"hash"}
    site.raise_flag(tag)
    until(lambda: job.is_finished)
    return set(keys), fields


def test_a_running_job_has_the_records_that_a_stock_worker_writes(site):
    stock = site.stock_worker()
    keys, fields = record_of_running_job(site, "stock")
    stock.kill()
    stock.wait()
    start(site)
    our_keys, our_fields = record_of_running_job(site, "ours")
    assert our_keys == keys
    assert all(our_fields[name] >= fields[name] for name in fields)


@pytest.mark.parametrize("reuse", [False, True])
def test_results_callbacks_dependencies_and_stop_job(site, reuse):
    fleet, queue = start(site, reuse_processes=reuse)
    callbacks = {
        f"on_{event}": rq.Callback(f"hooks.{name}")
        for event, name in [("success", "succeeded"), ("failure", "failed"), ("stopped", "stopped")]
    }
    first = queue.enqueue("jobs.quick", "a", **callbacks)
    second = queue.enqueue("hooks.coroutine", depends_on=first)
    until(lambda: second.is_finished)
    assert (first.return_value(), second.return_value(), second.get_meta()) == ("a", second.id, {"seen": True})
    assert 0 < site.redis.ttl(first.key) <= 500
    assert set(queue.finished_job_registry.get_job_ids()) == {first.id, second.id}
    gone = queue.enqueue("jobs.quick", "kept for no time", result_ttl=0)
    queue.enqueue("jobs.flaky", "secret-argument", **callbacks)
    queue.enqueue("jobs.crash", "c", **callbacks)
    running = queue.enqueue("jobs.gated", "long", retry=rq.Retry(3), **callbacks)
    until(lambda: site.tags("start", "long") and len(failed(site)) == 2)

    def busy():
        return [each for each in rq.Worker.all(queue=queue) if each.get_state() == "busy"]

    [worker] = until(busy)
    assert (worker.get_current_job_id(), worker.queue_names()) == (running.id, ["q"])
    until(lambda: len(rq.Worker.all(queue=queue)) == 1)
    assert "1 workers" in site.run("rq", "info", "-u", site.url).stdout
    send_stop_job_command(site.redis, running.id)
    until(lambda: len(failed(site)) == 3)
    assert (running.get_status(), site.redis.exists(gone.key)) == ("stopped", 0)
    assert sorted(site.tags("callback")) == [
        "failure AbandonedJobError",
        "failure ConnectionError",
        "stopped",
        "success a",
    ]
    assert sorted(site.tags("handler")) == ["AbandonedJobError", "ConnectionError"]
    fleet.terminate()
    fleet.wait()
    assert (rq.Worker.all(site.redis), queue.started_job_registry.get_job_ids()) == ([], [])
    assert "secret-argument" not in site.log(fleet)


def test_suspension_and_expired_jobs(site):
    suspend(site.redis)
    _, queue = start(site)
    expired = site.send_many("quick", [("expired",)] * 450)
    site.redis.delete(*(f"rq:job:{id}" for id in expired))
    queue.enqueue("jobs.quick", "j")
    assert summary(site).listed == 451
    resume(site.redis)
    until(lambda: site.tags("end") == ["j"])


@pytest.mark.skipif(not hasattr(rq, "RateLimit"), reason="this RQ has no rate limits")
def test_a_scheduled_job_with_a_rate_limit_runs(site):
    _, queue = start(site)
    for tag in "ab":
        queue.enqueue_at(datetime.now(UTC), "jobs.quick", tag, rate_limit=rq.RateLimit(key="one", concurrency=1))
    until(lambda: sorted(site.tags("end")) == ["a", "b"])


def test_a_job_may_block_on_its_connection_for_as_long_as_on_a_stock_worker(site):
    asked = "rq.get_current_job().connection.client().connection.socket_timeout"
    site.add_module("patience", f"import rq\ndef ask(): return {asked}")
    _, queue = start(site)
    assert until(queue.enqueue("patience.ask").return_value) == rq.Worker([], connection=site.redis).connection_timeout
