"""Messages, outcomes and task hooks on `celery worker` and on `watchbill run`."""

import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from celery import chord
from parity.celery_side import compare, prepare, raw, see_results, start
from parity.harness import Difference
from support.waiting import until

MAIN_PROCESS = "`task_received`, and the other task signals of Celery's main process"
AFTER_A_LOSS = "Hooks for a task whose process has died"
HARD_LIMIT = "A hard time limit"

# case: task, how it ends, and for how many runs
ENDINGS = {
    "raises": ("plain", "raise", 1),
    "raises, result ignored": ("silent", "raise", 1),
    "unserializable result": ("plain", "unserializable", 1),
    "ignored": ("plain", "ignore", 1),
    "rejected": ("late", "reject", 1),
    "requeued": ("late", "requeue", 1),
    "requeued without acks_late": ("plain", "requeue", 1),
    "retried": ("plain", "retry", 2),
    "out of retries": ("autoretry", "connection", 9),
    "BaseException": ("late_reject", "cancelled", 1),
    "killed": ("plain", "kill", 1),
    "killed, autoretry_for": ("autoretry", "kill", 1),
    "killed, acks_late": ("late", "kill", 1),
    "killed, reject_on_worker_lost": ("late_reject", "kill", 1),
    "killed, retry_on_worker_lost": ("retry_lost", "kill", 1),
    "killed, out of retry_on_worker_lost": ("retry_lost", "kill", 9),
    "killed, retry and reject": ("retry_lost_late", "kill", 1),
    "exits, acks_late": ("late", "exit", 1),
    "exits, reject_on_worker_lost": ("late_reject", "exit", 1),
    "raises, no ack on failure": ("late_no_ack", "raise", 1),
    "hard limit, no ack on timeout": ("late_no_ack", "hang", 1),
    "hard limit": ("hard", "hang", 1),
    "soft limit": ("soft", "sleep", 1),
    "own strategy": ("strategy", "raise", 0),
}
NO_RESULT = {"raises, result ignored", "ignored", "requeued without acks_late", "rejected"}


def test_outcomes(tmp_path, node):
    def play(side):
        app = prepare(side, "parity_tasks", result_backend=side.site.url, worker_lost_wait=0.5)
        start(side, "--loglevel=INFO", processes=3)
        errback = app.signature("parity_tasks.errback")
        for case, (task, *how) in ENDINGS.items():
            app.send_task(task, [case, *how], task_id=case, link_error=errback, ignore_result=task == "silent")
        app.send_task("strategy", ["skipped", "raise"], task_id="skipped", headers={"skip": True})
        for name in ("own_alarm", "slow_to_start", "replaced", "speak"):
            app.send_task(f"parity_tasks.{name}", [name], task_id=name)
        chunk = {"task": app.signature("parity_tasks.naps"), "it": [["chunk"]]}
        app.send_task("celery.starmap", kwargs=chunk, task_id="chunk", soft_time_limit=0.3)
        app.send_task("celery.naps", ["named as Celery's"], task_id="named as Celery's")
        add = lambda id, *args: app.signature("parity_tasks.add", args, task_id=id)  # noqa: E731
        (add("link", 1, 2) | add("chain", 3)).apply_async()
        total = app.signature("parity_tasks.total", task_id="chord")
        chord([add(f"member {n}", n, n) for n in range(2)], app=app)(total)
        cases = [*ENDINGS, "own_alarm", "replaced", "speak", "chain", "chord"]
        cases += ["slow_to_start", "chunk", "named as Celery's"]
        if hasattr(app.Task, "acks_on_timeout"):  # an older Celery does not requeue it
            until(lambda: side.runs("hard limit, no ack on timeout") == 2)
        see_results(side, app, [*cases, "skipped"], set(cases) - NO_RESULT)
        side.see_log("speak", r": (\w+)/ForkPoolWorker-\d+\] (.*spoken.*)")
        side.see_log("raises", r"(\w+)/\S+ Task plain\[raises\] (\w+ ?\w*)")
        side.see_log("soft limit", r"Soft time limit .* soft.*")

    once = ["after_return", "before_start", "on_failure", "task_failure", "task_prerun", "task_received"]
    after_a_loss = ["on_failure", "after_return", "task_failure", "on_retry", "task_retry"]
    differences = [
        Difference(MAIN_PROCESS, "where", "task_received", ["job"]),
        *(Difference(AFTER_A_LOSS, "where", name, ["job", "other"]) for name in after_a_loss),
        Difference(HARD_LIMIT, "hard limit", "errbacks", ["TimeLimitExceeded"]),
        Difference(HARD_LIMIT, "hard limit", "hooks", once),
    ]
    compare(tmp_path, play, differences, node)


def test_messages(tmp_path, node):
    def play(side):
        conf = {"accept_content": ["json", "pickle"], "timezone": "Europe/Berlin", "enable_utc": False}
        app = prepare(side, "parity_tasks", result_backend=side.site.url, **conf)
        old = side.site.celery()
        old.conf.task_protocol = 1
        start(side, processes=1)
        assert app.send_task("parity_tasks.add", [1, 1], task_id="first").get(60) == 2
        due = time.time() + 2
        naive = datetime.fromtimestamp(due, UTC).replace(tzinfo=None)
        timed = {
            "naive": (app, {"eta": naive}),
            "in a zone": (app, {"eta": datetime.fromtimestamp(due, ZoneInfo("America/New_York"))}),
            "pickle, compressed": (app, {"eta": naive, "serializer": "pickle", "compression": "gzip"}),
            "protocol 1": (old, {"eta": naive}),
            "protocol 1, pickle": (old, {"eta": naive, "serializer": "pickle"}),
            "protocol 1, compressed": (old, {"eta": naive, "compression": "gzip"}),
        }
        for case, (producer, options) in timed.items():
            producer.send_task("parity_tasks.punctual", [case, due], task_id=case, **options)
        name = "parity_tasks.punctual"
        foreign = {
            "no headers": {},
            "null headers": {"headers": None},
            "no headers, pickle": {"serializer": "pickle"},
            "not base64": {"encoded": False},
            "hybrid": {"headers": {"task": name, "id": "hybrid"}},
        }
        for case, options in foreign.items():
            body = {"task": name, "id": case, "args": [case, due], "kwargs": {}, "eta": naive.isoformat() + "Z"}
            raw(side, "another id", body, **options)
        plain = {
            "headers and priority": {"headers": {"extra": [1]}, "priority": 5, "shadow": "shade"},
            "expired": {"expires": naive.replace(year=2020, day=1)},
            "expires later": {"expires": datetime.fromtimestamp(due + 600, UTC)},
        }
        if node:  # or RabbitMQ drops it, unless a consumer has room at that instant
            plain["expired"] = {"headers": {"expires": plain["expired"]["expires"].isoformat()}}
        for case, options in plain.items():
            app.send_task("parity_tasks.echo", [case, "é", 2**70], {"key": None}, task_id=case, **options)
        app.send_task("nobody", task_id="unknown")
        old.send_task("nobody", task_id="unknown, protocol 1", serializer="pickle")
        raw(side, "bad eta", [["bad eta"], {}, {}], headers={"task": name, "id": "bad eta", "eta": "soon"})
        raw(side, "no task", {"hello": 1})
        ready = [*timed, *foreign, *plain, "unknown", "unknown, protocol 1"]
        see_results(side, app, [*ready, "bad eta"], ready)

    moved = ["task_received", "task_revoked", "task_rejected", "task_unknown"]
    compare(tmp_path, play, [Difference(MAIN_PROCESS, "where", name, ["job"]) for name in moved], node)
