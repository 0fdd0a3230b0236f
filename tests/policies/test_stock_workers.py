"""A worker that knows nothing of Watchbill, and no config: the decorators do the guarding."""

import pytest
from support.guarding import PREFIX, Fleet, silence
from support.waiting import until


def test_a_stock_worker_obeys_the_decorators(site):
    fleet = Fleet(site, "stock")
    fleet.start()
    first = fleet.send("charge", "first", 1, "go")
    until(lambda: site.events("start", "first"))
    duplicate = fleet.send("charge", "duplicate", 1)
    site.raise_flag("go")
    assert [until(lambda id=id: fleet.result(id)) for id in (first, duplicate)] == ["receipt of first"] * 2
    assert site.tags("effect") == ["first"]

    fleet.send("declined_at_last", "declined")
    fleet.send("fails", "flaky", 2)
    fleet.send("steps", "steps")
    fleet.send("times_out", "slow")
    until(lambda: len(site.events("end")) == 2 and site.redis.hget(f"{PREFIX}key:slow:slow", "state") == b"doubt")
    assert (len(site.events("start", "flaky")), len(site.events("effect", "steps"))) == (3, 1)
    assert len(site.events("start", "declined")) == 2


def test_a_crash_on_a_stock_worker_leaves_the_key_in_doubt(site):
    fleet = Fleet(site, "stock")
    [worker] = fleet.start(processes=1)
    fleet.send("charge", "after-effect", 1)
    until(lambda: site.events("effect"))
    [owner] = site.redis.zrange(f"{PREFIX}owners", 0, -1)
    fleet.send("charge", "duplicate", 1)
    until(lambda: silence(site.server, owner) or "may or may not have been done" in site.log(worker))
    assert site.tags("effect") == ["after-effect"]
    assert site.redis.hget(f"{PREFIX}key:charge:1", "state") == b"doubt"


@pytest.mark.parametrize("framework", ["celery"])
def test_a_redelivered_task_does_not_send_its_next_step_twice(site):
    with site.celery() as app:
        following = app.signature("guarded_jobs.record", ("next",), queue="q")
    fleet = Fleet(site, "stock")
    for _ in range(2):
        fleet.send("charge", "first", 1, task_id="same", chain=[following])
    fleet.send("charge", "duplicate", 1, chain=[following.replace(args=("other",))])
    fleet.start(processes=1)
    until(lambda: site.events("result", "other"))
    assert site.tags("result") == ["next", "other"]
