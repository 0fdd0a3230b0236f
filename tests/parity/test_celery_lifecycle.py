"""Start-up and shutdown hooks, worker settings and log files on `celery worker` and on `watchbill run`."""

import re

from parity.celery_side import compare, prepare, see_results, start
from parity.harness import Difference
from support.waiting import until

MAIN_PROCESS = "`task_received`, and the other task signals of Celery's main process"
THREADS = "Start-up signals with the `threads` and `gevent` pools"
EARLY = ["celeryd_init", "worker_init", "celeryd_after_setup", "worker_process_init"]


def timer_fired(side):
    return any(row["aspect"] == "timer" for row in side.site.events("saw", "step"))


def test_prefork(tmp_path, node):
    def play(side):
        order = {} if node else {"queue_order_strategy": "priority"}  # RabbitMQ has no order across queues
        app = prepare(
            side, "parity_start", worker_concurrency=1, broker_transport_options=order, result_backend="rpc://"
        )
        for name in ["high 1", "high 2", "high 3", "high 4"] if node else ["low 1", "high 1", "low 2", "high 2"]:
            app.send_task("in_turn", [name], queue=name.split()[0])
        start(side, "--logfile=worker-%i.log", queues=["high", "low"])
        for queue in ("added", "late"):
            app.send_task("report", [queue, *EARLY], queue=queue)
        until(lambda: side.runs("order") == 8 and side.runs("added") and side.runs("late"))
        until(lambda: timer_fired(side))
        side.see("unknown", error=type(app.send_task("nobody", queue="low").get(60, propagate=False)).__name__)
        side.stop()
        side.see(
            "print", lines=re.findall(r"(\w+)/\S+ (.* has spoken)", (side.site.folder / "worker-1.log").read_text())
        )

    compare(tmp_path, play, [], node)


def test_options_in_the_environment(tmp_path):
    def play(side):
        app = prepare(side, "parity_tasks", result_backend=side.site.url)
        side.site.env |= {"CELERY_WORKER_SOFT_TIME_LIMIT": "0.3", "CELERY_WORKER_CONCURRENCY": "1"}
        start(side)
        app.send_task("parity_tasks.naps", ["limited"], task_id="limited")
        until(lambda: app.AsyncResult("limited").ready())
        [stats] = until(lambda: app.control.inspect(limit=1).stats()).values()
        side.see("pool", size=stats["pool"]["max-concurrency"])
        see_results(side, app, ["limited"], ["limited"])

    compare(tmp_path, play, [Difference(MAIN_PROCESS, "where", "task_received", ["job"])])


def test_threads(tmp_path, node):
    def play(side):
        app = prepare(side, "parity_start", worker_pool="threads", worker_concurrency=2)
        start(side, "--region=south")
        app.send_task("report", ["state", *EARLY, "worker_ready", "step"], queue="added")
        until(lambda: side.runs("state") and timer_fired(side))
        side.stop()

    early = ["celeryd_init", "worker_init", "after_setup_logger", "celeryd_after_setup", "worker_shutting_down"]
    compare(tmp_path, play, [Difference(THREADS, "where", name, ["parent"]) for name in early], node)
