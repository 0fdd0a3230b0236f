"""`watchbill run` on RabbitMQ: the backlog stays there, and every job is somewhere that a stock worker can get it."""

from decimal import Decimal

import pytest
from amqp import Message
from support.waiting import until

from watchbill.core.ledger import Filter

QUORUM = """
    from celery_site import app
    from kombu import Queue
    app.conf.task_queues = [Queue("q", routing_key="q", queue_arguments={"x-queue-type": "quorum"})]
"""


def summary(site, queue="q"):
    return site.project().ledger("main").summaries([queue])[queue]


def stop(run):
    run.terminate()
    assert run.wait(60) == 0


def send_to_existing(site, job, calls, **options):
    return site.send_many(job, calls, declare=[], **options)


@pytest.mark.parametrize("kind", [pytest.param("classic", marks=pytest.mark.slow), "quorum"])
@pytest.mark.slow
def test_the_backlog_stays_in_rabbitmq_and_runs_in_order_across_a_reload(site, rabbit, kind):
    if kind == "quorum":
        site.add_module("queues", QUORUM)
    site.configure(min_processes=1, max_processes=1)
    run, tags = site.start(), [str(number) for number in range(40)]
    send_to_existing(site, "gated", [(tag,) for tag in tags])
    until(lambda: site.tags("start") and (rabbit.depth("q"), summary(site).listed) == (38, 1))

    assert site.run("watchbill", "pause", "--queue", "q").returncode == 0
    assert site.run("watchbill", "reload").returncode == 0
    site.raise_flag("go")
    until(lambda: site.tags("end") and not summary(site).running)
    assert (site.tags("end"), rabbit.depth("q"), summary(site).listed) == (["0"], 38, 1)
    assert site.run("watchbill", "continue", "--queue", "q").returncode == 0
    until(lambda: len(site.tags("end")) == 40)
    stop(run)
    assert (site.tags("start"), rabbit.depth("q")) == (tags, 0)
    assert "Traceback" not in site.log(run)


@pytest.mark.slow
def test_it_scales_on_the_backlog_and_clear_empties_it(site, rabbit):
    site.send_many("gated", [(str(number),) for number in range(60)])
    site.configure(min_processes=0, max_processes=4)
    run = site.start()
    until(lambda: len(site.tags("start")) == 4 and summary(site).listed)
    assert site.ask("clear", "q", "--yes") == {"cleared": 56}
    # With every process busy, countdowns must not sit in RabbitMQ, where they would count as waiting.
    site.send_many("quick", [("later",)] * 50, countdown=3600)
    until(lambda: (summary(site).held_by, summary(site).listed) == ({"countdown": 50}, 0))
    site.raise_flag("go")
    stop(run)
    assert (len(site.tags("end")), rabbit.depth("q")) == (4, 0)


@pytest.mark.slow
@pytest.mark.parametrize("pool", ["gevent", "threads"])
def test_other_pools_take_jobs_and_send_what_follows(site, pool):
    site.configure(pool=pool, max_processes=5)
    run, app = site.start(), site.celery()
    site.send_many("sleep", [("job", 0.05)] * 50)
    (app.signature("jobs.quick", ["link"], queue="q") | app.signature("jobs.quick", queue="q")).delay()
    until(lambda: len(site.tags("end")) == 52)
    stop(run)


def test_strict_order_waits_for_a_queue_whose_jobs_are_still_in_rabbitmq(site):
    for queue in ("low", "high"):
        site.send_many("quick", [(queue,)] * 60, queue=queue)
    site.configure(queues=["high", "low"], balance=False, min_processes=1, max_processes=1)
    site.start()
    until(lambda: len(site.tags("end")) == 120)
    assert site.tags("end") == ["high"] * 60 + ["low"] * 60


def test_going_back_to_stock_workers_leaves_no_job_behind(site, rabbit):
    site.configure(min_processes=1, max_processes=1)
    run, project = site.start(), site.project()
    site.send("flaky", "failed")
    site.send("quick", "countdown", countdown=3600, task_id="later")
    site.send_many("gated", [("running",), ("waiting",), ("waiting",)])
    until(lambda: site.tags("start", "running") and summary(site).listed)
    run.terminate()
    until(lambda: "stopping once" in site.log(run))
    site.raise_flag("go")
    stop(run)
    assert (rabbit.depth("q"), summary(site).listed, summary(site).held) == (2, 0, 1)

    refused = site.run("watchbill", "release", site.url)
    assert (refused.returncode, "with a config that names that broker" in refused.stderr) == (2, True)
    assert site.ask("release")["held"] == 1
    site.raise_flag("fixed")
    [failed] = project.failed("main").matching(Filter())
    assert site.run("watchbill", "failed", "retry", failed.id).returncode == 0
    assert rabbit.depth("q") == 4

    site.stock_worker()
    until(lambda: len(site.tags("end")) == 4)
    assert site.tags("end") == ["running", "waiting", "waiting", "failed"]
    [[scheduled]] = until(lambda: site.celery().control.inspect(limit=1).scheduled()).values()
    assert scheduled["request"]["id"] == "later"


def test_nothing_is_acknowledged_while_the_store_is_down(site, rabbit):
    site.configure(min_processes=2, max_processes=2)
    run = site.start()
    site.server.stop()
    site.send_many("quick", [(str(number),) for number in range(20)])
    until(lambda: "nothing is taken from RabbitMQ" in site.log(run))
    # The management API lists a new connection late.
    until(lambda: rabbit.drop_connections() and rabbit.depth("q") == 20, step=0.5)
    site.server.options = ("--appendonly", "yes")
    site.server.start()
    until(lambda: len(site.tags("end")) >= 20 and rabbit.depth("q") == 0)
    stop(run)
    assert sorted(site.tags("start"), key=int) == [str(number) for number in range(20)]


@pytest.mark.slow
def test_after_the_store_is_wiped_a_running_job_has_a_claim_again(site):
    site.configure(min_processes=1, max_processes=1)
    run = site.start()
    id = site.send("gated", "running")
    until(lambda: site.tags("start"))
    site.redis.flushall()
    ledger = site.project().ledger("main")
    assert [job.id for job in until(lambda: ledger.running("q"))] == [id]
    site.raise_flag("go")
    site.send("quick", "next")
    until(lambda: site.tags("end", "next") and not ledger.running("q"))
    stop(run)
    assert site.tags("start") == ["running", "next"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_a_queue_that_expires_when_unused_outlasts_a_busy_pool(site, rabbit, kind):
    arguments = {"x-queue-type": kind, "x-expires": 4000}
    site.celery_conf["task_queues"] = {"q": {"routing_key": "q", "queue_arguments": arguments}}
    site.configure(min_processes=1, max_processes=1)
    site.start()
    send_to_existing(site, "sleep", [("long", 8)])
    send_to_existing(site, "quick", [("waiting",)] * 30)
    until(lambda: site.tags("end", "long"))
    until(lambda: len(site.tags("end")) == 31)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_a_queue_that_expires_when_unused_outlasts_an_outage_of_the_store(site, rabbit, kind):
    arguments = {"x-queue-type": kind, "x-expires": 6000}
    site.celery_conf["task_queues"] = {"q": {"routing_key": "q", "queue_arguments": arguments}}
    site.configure(min_processes=1, max_processes=1)
    site.start()
    send_to_existing(site, "sleep", [("long", 10)])
    send_to_existing(site, "quick", [("waiting",)] * 30)
    until(lambda: site.tags("start") and rabbit.depth("q") < 30)
    with rabbit.connect() as connection:
        until(lambda: not connection.default_channel.queue_declare("q", passive=True).consumer_count)
    site.server.stop()
    until(lambda: site.tags("end", "long"))
    site.server.options = ("--appendonly", "yes")
    site.server.start()
    until(lambda: len(site.tags("end")) == 31)


@pytest.mark.slow
def test_a_queue_that_is_deleted_with_its_jobs_is_named(site, rabbit):
    site.configure(min_processes=1, max_processes=1)
    run = site.start()
    site.send_many("gated", [("job",)] * 10)
    until(lambda: site.tags("start") and rabbit.depth("q") == 8)
    until(lambda: [row["depth"] for row in site.ask("status")["queues"] if row["queue"] == "q"] == [9])
    rabbit.node.api("DELETE", f"queues/{rabbit.quoted}/q")
    until(lambda: "The queue q was deleted or has expired" in site.log(run))


@pytest.mark.slow
def test_odd_messages_hold_up_no_job(site, rabbit):
    site.configure(min_processes=1, max_processes=1)
    site.start()
    usual = {"task": "jobs.quick", "id": "odd", "eta": "2099-01-01T00:00:00"}
    changes = [{"eta": eta} for eta in ("soon", 5, "9999-12-31T23:59:59-12:00", "0001-01-01T00:00:00")]
    changes += [{"id": b"\xff"}, {"id": None}, {"task": [1]}, {"price": Decimal("1.5")}, {"retries": "x"}]
    odd = [(b'[["odd"],{},{}]', usual | change) for change in changes]
    odd += [(body, {}) for body in (b"", b"\xff", b"null", rb'{"task":"\ud800","id":"\ud800","eta":"2099-01-01"}')]
    with rabbit.connect() as connection:
        for body, headers in odd:
            message = Message(body, content_type="application/json", application_headers=headers)
            connection.default_channel.basic_publish(message, "", "q")
            site.send("quick", "good")
    until(lambda: len(site.tags("end", "good")) == len(odd))
