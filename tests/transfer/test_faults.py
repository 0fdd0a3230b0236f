"""RabbitMQ's own faults, under running jobs."""

import time
from collections import Counter

import pytest
from support.processes import destroy
from support.site import Site
from support.trouble import Fleet
from support.waiting import until

from watchbill.core.ledger.outbox import Outbox


def send_chain(site, tag, gate):
    with site.celery() as app:
        second = app.signature("jobs.quick", [f"after {tag}"], queue="q", immutable=True)
        (app.signature("jobs.gated", [tag, gate], queue="q") | second).delay()
    until(lambda: site.tags("start", tag))


def repeated(site):
    return [tag for tag, count in Counter(site.tags("start")).items() if count > 1]


@pytest.mark.rabbitmq
@pytest.mark.timeout(500)  # its node boots twice
@pytest.mark.slow
def test_consumer_timeout_a_memory_alarm_and_a_kill_lose_and_repeat_nothing(server, tmp_path):
    from support.rabbitmq import RabbitNode

    with (
        RabbitNode(tmp_path / "rabbitmq", "consumer_timeout = 1000") as node,
        Site("celery", server, tmp_path) as site,
    ):
        site.run_on(node.url).celery_conf.update(
            task_acks_late=True, worker_send_task_events=True, broker_transport_options={"confirm_publish": True}
        )
        site.configure(min_processes=3, max_processes=3)
        run, outbox = site.start(), Outbox(site.project().ledger("main"))
        site.send("gated", "throughout", "end")
        site.send("quick", "countdown", countdown=3)
        send_chain(site, "in the alarm", "alarm")
        send_chain(site, "in the outage", "outage")
        site.send_many("sleep", [(f"backlog {number}", 0.01) for number in range(30)])
        until(lambda: time.time() > site.events("start")[0]["at"] + 3)
        assert "Cannot take jobs" not in site.log(run)

        node.ctl("set_vm_memory_high_watermark", "0")
        site.raise_flag("alarm")
        until(lambda: len(site.tags("end", "backlog")) == 30 and "short of memory" in site.log(run))
        assert (outbox.size(), site.tags("start", "after")) == (1, [])
        node.ctl("set_vm_memory_high_watermark", "0.4")
        until(lambda: site.tags("end", "after in the alarm"))

        site.send_many("sleep", [(f"second backlog {number}", 0.02) for number in range(100)])
        node.kill()
        site.raise_flag("outage")
        until(lambda: outbox.size() == 1 and site.tags("end", "in the outage"))
        node.start()
        site.raise_flag("end")
        until(lambda: len(set(site.tags("end"))) == 136)
        until(lambda: "pong" in site.run("celery", "-A", "celery_site", "inspect", "ping").stdout)
        run.terminate()
        assert (run.wait(60), repeated(site)) == (0, [])


def test_lost_connections_a_deleted_queue_and_a_lost_host_lose_and_repeat_nothing(site, rabbit):
    with Fleet(site) as fleet:
        fleet.configure('[jobs."jobs.gated"]\nmax_crashes = 3')
        fleet.start("a")
        fleet.running("gated", "cut off")
        fleet.start("b")
        site.send_many("sleep", [(f"job {number}", 0.005) for number in range(400)])
        while len(site.tags("end")) < 400:
            rabbit.drop_connections()
            time.sleep(0.3)
        rabbit.node.api("DELETE", f"queues/{rabbit.quoted}/q")
        until(lambda: rabbit.depth("q") == 0)
        assert repeated(site) == []

        destroy(site, "a")
        site.raise_flag("go")
        until(lambda: site.tags("end", "cut off"))
        fleet.serves()
        assert (repeated(site), fleet.failed()) == (["cut off"], [])
