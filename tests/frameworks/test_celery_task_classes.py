"""Tasks that do more than define `run`, under `watchbill run` and on the user's own worker."""

import pytest
from support.guarding import Fleet
from support.looking import only_celery
from support.waiting import until

pytestmark = only_celery

TASKS = """
    import asyncio, inspect, os, time
    from celery import Task
    from celery.exceptions import MaxRetriesExceededError, SoftTimeLimitExceeded
    from celery_site import app
    from jobs import note

    class Awaiting(Task):
        def __call__(self, *args):
            return asyncio.run(self.run(*args)) if inspect.iscoroutinefunction(self.run) else super().__call__(*args)

    @app.task(base=Awaiting, bind=True)
    async def charge(self, order):
        note("start", order)
        if not self.request.retries and order == "first":
            raise ConnectionError
        return plain(order)

    @app.task(base=Awaiting)
    def plain(order):
        return f"charged {order}"

    @app.task(base=Awaiting)
    async def hang():
        await asyncio.sleep(600)

    @app.task(bind=True)
    def named(self, order):
        return inspect.getcallargs(self.run, order)["order"]

    @app.task(bind=True, max_retries=0, acks_late=True, reject_on_worker_lost=True, soft_time_limit=1)
    def fallback(self):
        try:
            self.retry()
        except MaxRetriesExceededError:
            if not self.request.delivery_info["redelivered"]:
                os._exit(1)
            try:
                time.sleep(600)
            except SoftTimeLimitExceeded:
                return "interrupted"
"""
POLICIES = """
[jobs."tasks.charge"]
idempotency_key = "charge:{order}"
tries = 2
backoff = 0.1
[jobs."tasks.hang"]
timeout = 0.3
"""


@pytest.mark.parametrize("kind", ["run", "own"])
def test_policies_cover_a_task_that_its_base_class_awaits(site, kind):
    site.add_module("tasks", TASKS)
    fleet = Fleet(site, kind)
    fleet.start(POLICIES)
    for _ in range(2):
        id = site.send("tasks.charge", "first")
        assert until(lambda id=id: fleet.result(id)) == "charged first"
    assert site.tags("start") == ["first", "first"]  # a failure and its retry, and nothing for the duplicate
    hung, named = site.send("tasks.hang"), site.send("tasks.named", 7)
    assert until(fleet.failed) == {hung: "timeout"}
    assert until(lambda: fleet.result(named)) == 7


def test_a_refused_retry_leaves_the_task_repeatable_and_under_its_limit(site):
    site.add_module("tasks", TASKS)
    fleet = Fleet(site, "run")
    fleet.start()
    id = site.send("tasks.fallback")
    assert until(lambda: fleet.result(id) or fleet.failed()) == "interrupted"
