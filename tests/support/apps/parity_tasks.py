"""The Celery application of the parity suite. Each task's first argument names its case."""

import asyncio
import os
import signal
import sys
import time

from celery import Task, signals
from celery.exceptions import Ignore, Reject, SoftTimeLimitExceeded
from celery.utils.log import get_task_logger
from celery.worker.request import Request
from celery.worker.strategy import default
from celery_site import app
from observed import hook, ran, saw

HOOKS = ("before_start", "on_success", "on_failure", "on_retry", "after_return")
# A call's id is its case, so that every hook can say which it belongs to.
Hooked = type(
    "Hooked", (Task,), {name: lambda self, *args, _name=name: hook(self.case(_name, args), _name) for name in HOOKS}
)
Hooked.case = staticmethod(lambda name, args: args[{"before_start": 0, "after_return": 2}.get(name, 1)])


def _signalled(signal, sender, task_id=None, request=None, message=None, id=None, **_):
    case = task_id or id or (request and request.id) or (message and message.properties["correlation_id"])
    hook(case or sender.request.id, signal.name)


for name in [
    "received",
    "prerun",
    "postrun",
    "success",
    "retry",
    "failure",
    "revoked",
    "unknown",
    "rejected",
    "internal_error",
]:
    getattr(signals, f"task_{name}").connect(_signalled)


def task(**options):
    return app.task(bind=True, **{"base": Hooked, "default_retry_delay": 0.1, **options})


@task()
def echo(self, case, *more, **named):
    request = self.request
    ran(case, [more, named, request.retries, request.delivery_info, (request.headers or {}).get("extra")])
    return case


@task()
def punctual(self, case, due):
    ran(case, "on time" if time.time() >= due - 0.05 else "early")


@task()
def add(self, x, y):
    ran(self.request.id)
    return x + y


@task()
def total(self, numbers):
    ran("chord", sorted(numbers))
    return sum(numbers)


@task()
def replaced(self, case):
    ran(case)
    return self.replace(add.s(20, 22))


@app.task
def errback(request, error, traceback):
    saw(request.id, "errbacks", type(error).__name__)


@task()
def speak(self, case):
    ran(case)
    print("spoken on stdout")
    print("spoken on stderr", file=sys.stderr)
    get_task_logger(__name__).info("spoken to the logger")


ENDINGS = {
    "raise": lambda: {}["missing"],
    # A stock worker that sees the death before it hears of the start sends the task again.
    "kill": lambda: (time.sleep(0.4), os.kill(os.getpid(), signal.SIGKILL)),
    "exit": lambda: (time.sleep(0.4), sys.exit(2)),
    "hang": lambda: (signal.signal(signal.SIGTERM, signal.SIG_IGN), time.sleep(600)),
    "unserializable": object,
}
ERRORS = {
    "ignore": Ignore(),
    "reject": Reject(requeue=False),
    "requeue": Reject(requeue=True),
    "connection": ConnectionError("down"),
    "cancelled": asyncio.CancelledError(),
}


def misbehave(self, case, ending, times=1):
    if ran(case, self.request.retries) > times:
        return "recovered"
    if ending == "sleep":
        time.sleep(600)
    if ending == "retry":
        raise self.retry()
    if ending in ERRORS:
        raise ERRORS[ending]
    return ENDINGS[ending]()


class Noting(Request):
    def on_accepted(self, *args):
        saw(self.id, "request", "on_accepted")
        super().on_accepted(*args)

    def on_timeout(self, soft, timeout):
        saw(self.id, "request", f"on_timeout {soft} {timeout}")
        super().on_timeout(soft, timeout)


def noting_strategy(task, app, consumer, **options):
    handle = default(task, app, consumer, **options)

    def receive(message, *args):
        saw(message.headers["id"], "strategy", consumer.controller.hostname == consumer.hostname)
        return message.ack() if message.headers.get("skip") else handle(message, *args)

    return receive


KINDS = {
    "plain": {},
    "silent": {"ignore_result": True},
    "autoretry": {"autoretry_for": (ConnectionError,), "max_retries": 1},
    "late": {"acks_late": True},
    "late_reject": {"acks_late": True, "reject_on_worker_lost": True},
    "late_no_ack": {"acks_late": True, "acks_on_failure_or_timeout": False, "time_limit": 1},
    "retry_lost": {"retry_on_worker_lost": True, "max_retries": 1},
    "retry_lost_late": {"retry_on_worker_lost": True, "acks_late": True, "reject_on_worker_lost": True},
    "hard": {"time_limit": 1},
    "soft": {"soft_time_limit": 0.3, "Request": Noting},
    "strategy": {"Strategy": f"{__name__}:noting_strategy"},
}
for kind, options in KINDS.items():
    task(name=kind, **options)(misbehave)


@task(soft_time_limit=0.3)
def own_alarm(self, case):
    ran(case)
    try:
        signal.alarm(30)
        signal.alarm(0)
        time.sleep(20)
    except SoftTimeLimitExceeded:
        return "interrupted"


@task(soft_time_limit=0.3, base=type("Waiting", (Task,), {"before_start": lambda *_: time.sleep(20)}))
def slow_to_start(self, case):
    ran(case)


@app.task
def naps(case):
    ran(case)
    time.sleep(20)


app.task(name="celery.naps", soft_time_limit=0.3)(naps.run)
