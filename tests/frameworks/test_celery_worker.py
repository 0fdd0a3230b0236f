"""Celery's own features on a supervisor. These fail if the hooks in adapters/celery/worker/inline.py move."""

import contextlib
import threading
from types import SimpleNamespace

from support.looking import failed, only_celery, summary
from support.waiting import until

pytestmark = only_celery

HOOKS = """
    import os, time
    from celery import Task, signals
    from celery.exceptions import Reject
    from celery.worker.request import Request
    from celery_site import app
    from jobs import flag, note

    for name in ("celeryd_init worker_init worker_ready worker_process_init worker_process_shutdown worker_shutdown "
                 "task_received task_prerun task_postrun task_success task_failure").split():
        getattr(signals, name).connect(lambda _name=name, **_: note("signal", _name), weak=False)

    class Noting(Request):
        def on_timeout(self, soft, timeout):
            note("request", "timeout")
            super().on_timeout(soft, timeout)

    class Base(Task):
        Request = Noting

    @app.task(base=Base, time_limit=0.3)
    def slow(): time.sleep(600)

    @app.task
    def add(x, y): return x + y

    @app.task
    def total(numbers): return sum(numbers)

    @app.task
    def errback(request, exc, traceback): note("errback", type(exc).__name__)

    @app.task(acks_late=True)
    def picky(tag):
        note("start", tag)
        if not flag("fixed"):
            raise Reject("not now", requeue=True)
        note("end", tag)

    @app.task(bind=True, acks_late=True, reject_on_worker_lost=True)
    def second_time(self, how):
        if self.request.delivery_info["redelivered"]:
            return self.request.headers["extra"]
        if how == "crash":
            os._exit(1)
        raise Reject(requeue=True)

    @app.task
    def tidy():
        try:
            note("start", "tidy")
            time.sleep(600)
        finally:
            note("end", "tidy")
"""


def start(site, **settings):
    site.celery_conf |= {"result_backend": site.url, "task_default_queue": "q"}
    site.add_module("hooks", HOOKS)
    site.configure(**{"min_processes": 2, "max_processes": 2, **settings})
    fleet, app = site.start(), site.celery()
    until(lambda: app.control.ping(limit=1, timeout=1))
    return fleet, app


def test_canvas_results_and_signals(site):
    from celery import chord

    fleet, app = start(site)
    add, total = (lambda *args: app.signature("hooks.add", args)), app.signature("hooks.total")
    assert (add(1, 2) | add(3)).apply_async().get(60) == 6
    assert chord([add(n, n) for n in range(5)], app=app)(total).get(60) == 20
    app.send_task("jobs.crash", ["c"], link_error=app.signature("hooks.errback"))
    app.send_task("hooks.slow")
    until(lambda: len(failed(site)) == 2)
    fleet.terminate()
    fleet.wait()
    assert (site.tags("errback"), site.tags("request")) == (["WorkerLostError"], ["timeout"])
    assert len(set(site.tags("signal"))) == 11


def test_inspect_and_terminate(site):
    _, app = start(site)
    inspect = app.control.inspect(limit=1, timeout=60)
    result = app.send_task("hooks.tidy")
    [started] = until(lambda: site.events("start"))

    [[active]] = inspect.active().values()
    assert (active["id"], active["name"], active["worker_pid"]) == (result.id, "hooks.tidy", started["pid"])
    [stats] = inspect.stats().values()
    assert (stats["total"], len(stats["pool"]["processes"])) == ({"hooks.tidy": 1}, 2)
    assert [queue["name"] for queue in next(iter(inspect.active_queues().values()))] == ["q"]
    assert "hooks.add" in next(iter(inspect.registered().values()))
    assert "watchbill scale" in str(app.control.pool_grow(reply=True, limit=1, timeout=60))

    result.revoke(terminate=True)
    until(lambda: result.state == "REVOKED" and site.tags("end") and not summary(site).running)
    assert (failed(site), site.tags("start")) == ([], ["tidy"])


def test_events_can_be_switched_on_as_flower_does(site):
    _, app = start(site)
    seen = []

    def listen():
        with contextlib.suppress(Exception), app.connection() as connection:
            app.events.Receiver(connection, handlers={"*": seen.append}).capture()

    threading.Thread(target=listen, daemon=True).start()
    until(lambda: any(event["type"] == "worker-heartbeat" for event in seen))
    app.control.enable_events(reply=True, limit=1, timeout=60)
    app.control.inspect(limit=1, timeout=60).active()  # a round trip through the pool, behind the switch
    id = app.send_task("hooks.add", [1, 2]).id
    until(
        lambda: (
            [event["type"] for event in seen if event.get("uuid") == id]
            == ["task-received", "task-started", "task-succeeded"]
        )
    )
    assert len({event["hostname"] for event in seen}) == 1


def test_protocol_1_pickle_compression_and_reject(site):
    site.celery_conf = {"accept_content": ["json", "pickle"]}
    _, app = start(site)
    assert app.send_task("hooks.add", [1, 2], serializer="pickle", compression="gzip").get(60) == 3
    old = site.celery()
    old.conf.task_protocol = 1
    assert old.send_task("hooks.add", [2, 2], countdown=0.2).get(60) == 4
    app.send_task("hooks.picky", ["j"])
    until(lambda: len(site.tags("start")) > 1)
    site.raise_flag("fixed")
    until(lambda: site.tags("end") == ["j"])


def test_a_task_that_comes_back_is_marked_redelivered_and_is_otherwise_unchanged(site):
    _, app = start(site)
    extra = {"delivery_info": {}, "long": 2**62 + 1, "empty": []}
    for how in ("reject", "crash"):
        assert app.send_task("hooks.second_time", [how], headers={"extra": extra}).get(60) == extra


def test_revoking_by_a_stamp_spares_other_stamps(site):
    _, app = start(site)

    def state_of(batch):
        result = app.send_task("hooks.add", [1, 2], stamped_headers=["batch"], batch=batch)
        result.get(60, propagate=False)
        return result.state

    app.control.revoke_by_stamped_headers({"batch": ["old"]})
    until(lambda: state_of("old") == "REVOKED")
    assert state_of("new") == "SUCCESS"


def test_the_shutdown_command_ends_the_run(site):
    fleet, app = start(site)
    app.control.shutdown()
    assert fleet.wait() == 0


def test_a_task_prints_to_the_log_with_standard_output_closed_and_a_statedb_is_read(site):
    from celery.utils.collections import LimitedSet
    from celery.worker.state import Persistent

    revoked = LimitedSet()
    revoked.add("revoked long ago")
    Persistent(SimpleNamespace(revoked=revoked, merge_revoked=print), str(site.folder / "one.state")).save()
    site.add_module(
        "loud",
        """
        import jobs
        from celery_site import app

        @app.task
        def speak(tag):
            print(f"{tag} has spoken", flush=True)
            jobs.note("end", tag)
        """,
    )
    site.configure(max_processes=1, worker_args=["--hostname=one@site", "--statedb=%n.state"])
    site.send("loud.speak", "revoked", task_id="revoked long ago")
    site.send("loud.speak", "spared")
    fleet = site.spawn("sh", "-c", "exec watchbill run >&-")
    until(lambda: site.tags("end") and "spared has spoken" in site.log(fleet))
    assert (site.tags("end"), failed(site)) == (["spared"], [])
