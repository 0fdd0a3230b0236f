import math
import select
import time

import pytest
from support.looking import only_celery

from watchbill.core.ledger import Ledger
from watchbill.core.ledger.queue_watcher import QueueWatcher
from watchbill.core.redis.endpoint import Endpoint

QUEUES = [*(f"q{n}" for n in range(999)), "q"]


def settled(ledger):
    watcher = QueueWatcher(ledger, QUEUES)
    assert not watcher.read(set())
    assert watcher.ready(time.monotonic()) == set()
    return watcher


def test_it_names_the_one_queue_that_has_a_job_and_asks_about_no_other(bench):
    watcher = settled(bench.ledger)
    bench.send()
    before = bench.commands()
    assert select.select([watcher.fileno], [], [], 60)[0]
    watcher.hear()
    assert (watcher.read(set()), watcher.ready(time.monotonic())) == (True, {"q"})
    assert bench.commands() - before <= 4


def test_a_timed_hold_makes_its_queue_ready_at_its_time(bench):
    bench.send()
    [claim] = bench.claim()
    bench.hold(claim, "countdown", due=claim.at + 3600)
    watcher, now = settled(bench.ledger), time.monotonic()
    assert 3000 < watcher.next_due(now) - now <= 3601
    assert (watcher.ready(now + 3601), watcher.next_due(now + 3601)) == ({"q"}, math.inf)


@only_celery
@pytest.mark.parametrize("tracking", ["unheard", "refused"])
def test_a_check_finds_what_tracking_did_not_report(bench, tracking):
    bench.redis.execute_command("ACL", "SETUSER", "plain", "on", ">pw", "~*", "+@all", "-client")
    url = bench.site.url.replace("//", "//plain:pw@") if tracking == "refused" else bench.site.url
    own = bench.ledger
    watcher = settled(Ledger(own.address, own.transport, own.messages, Endpoint.from_url(url).connect(), own.namespace))
    assert (watcher.fileno is None) == (tracking == "refused")
    before = bench.commands()
    watcher.check(time.monotonic())
    assert bench.commands() - before < 40
    bench.send()
    watcher.check(time.monotonic())
    assert (watcher.read(set()), watcher.ready(time.monotonic())) == (True, {"q"})
