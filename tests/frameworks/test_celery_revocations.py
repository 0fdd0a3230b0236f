"""A revocation outlasts the worker that heard it."""

import time
from datetime import UTC, datetime

import pytest
from support.looking import only_celery, summary
from support.waiting import until

pytestmark = only_celery


def state(site, id):
    return site.redis.get(f"celery-task-meta-{id}") or b""


@pytest.mark.slow
def test_revocations_pass_from_stock_and_back_and_outlast_a_reload_and_a_restart(site):
    site.env["CELERY_RESULT_BACKEND"] = site.url
    site.celery_conf = {"accept_content": ["json", "pickle"]}
    site.configure(min_processes=1, max_processes=1)
    app, old = site.celery(), site.celery()
    old.conf.task_protocol = 1
    stock = site.stock_worker()
    until(lambda: app.control.ping(limit=1, timeout=1))
    on_stock = [
        site.send("quick", "on stock", countdown=3600),
        old.send_task("jobs.quick", ["protocol 1"], queue="q", countdown=3600, serializer="pickle").id,
    ]
    until(lambda: site.redis.hlen("unacked") == 2)
    assert app.control.revoke(on_stock, reply=True, limit=1, timeout=60)

    fleet = site.start()
    stock.terminate()
    stock.wait()
    until(lambda: not site.redis.llen("q") and not any(summary(site).held_by.values()) and not summary(site).running)
    assert all(b"REVOKED" in state(site, id) for id in on_stock)

    def stamped(tag, **options):
        return site.send("quick", tag, stamped_headers=["batch"], batch=["any", tag], **options)

    until(lambda: app.control.ping(limit=1, timeout=1))
    held = stamped("old", eta=datetime.fromtimestamp(time.time() + 86400, UTC))
    until(lambda: any(summary(site).held_by.values()))
    app.control.revoke_by_stamped_headers({"batch": "old"})
    assert app.control.revoke("by id", reply=True, limit=1, timeout=60)
    until(lambda: b"REVOKED" in state(site, held))
    assert site.run("watchbill", "reload").returncode == 0
    reloaded = [stamped("old"), site.send("quick", "by id", task_id="by id")]
    until(lambda: all(b"REVOKED" in state(site, id) for id in reloaded))
    fleet.terminate()
    fleet.wait()

    site.start()
    later, _, spared = stamped("old"), site.send("quick", "by id", task_id="by id"), stamped("new")
    until(lambda: b"SUCCESS" in state(site, spared))
    assert b"REVOKED" in state(site, later)
    assert site.tags("start") == ["new"]
    [answer] = until(lambda: app.control.inspect(limit=1).hello("a stock worker that starts")).values()
    assert set(answer["revoked"]) == {*on_stock, held, "by id"}
