"""Celery's own `rate_limit` books nothing ahead."""

from itertools import pairwise

import pytest
from support.looking import summary
from support.waiting import until

pytestmark = pytest.mark.parametrize("framework", ["celery"])


def limit(site, rate):
    site.celery_conf = {"task_annotations": {"jobs.sleep": {"rate_limit": rate}}}
    site.configure(min_processes=0, max_processes=1)


def send(site, prefix, count):
    site.send_many("sleep", [(f"{prefix}{n}", 0) for n in range(count)])
    return [f"{prefix}{n}" for n in range(count)]


def test_jobs_keep_their_order_and_pace_through_a_kill_and_block_no_others(site):
    limit(site, "4/s")
    sent = send(site, "j", 12)
    site.send("quick", "free")
    old = site.start()
    until(lambda: site.tags("end", "free"))
    assert len(site.tags("start", "j")) < 12
    site.run("watchbill", "pause")
    until(lambda: not summary(site).running)
    old.kill()
    done = len(site.tags("start", "j"))
    site.start()
    site.run("watchbill", "continue")
    until(lambda: len(site.tags("end", "j")) == 12)
    assert site.tags("start", "j") == sent
    # A loaded machine can delay one start, and so shorten one gap. It cannot shorten them all.
    gaps = sorted(b["at"] - a["at"] for a, b in pairwise(site.events("start", "j")[done:]))
    assert not gaps or gaps[len(gaps) // 2] > 0.2


@pytest.mark.slow
def test_clearing_stopping_and_lifting_the_limit_leave_nothing_booked(site):
    limit(site, "1/h")
    send(site, "cleared", 600)
    fleet = site.start()
    until(lambda: summary(site).held_by == {"rate_limit": 599})
    assert summary(site).oldest_s > 0
    assert "Deleted 599 jobs" in site.run("watchbill", "clear", "q", input="y\n").stdout
    send(site, "purged", 50)
    until(lambda: summary(site).held_by == {"rate_limit": 50})
    fleet.terminate()
    fleet.wait()
    with site.celery() as app:
        app.amqp.queues.select(["q"])
        assert app.control.purge() == 50

    sent = send(site, "lifted", 100)
    site.start()
    until(lambda: summary(site).held_by == {"rate_limit": 99})
    until(lambda: site.celery().control.rate_limit("jobs.sleep", 0, reply=True, limit=1, timeout=2))
    until(lambda: len(site.tags("end", "lifted")) == 100)
    assert site.tags("start") == ["cleared0", *sent]
