"""Jobs and callbacks. No worker preloads this module. A job's id is the name of its case."""

import asyncio
import os
import random
import signal
import sys
import threading
import time

import rq
from observed import hook, ran, saw

IMPORTED_BY = os.getpid()
THREAD = threading.Thread(target=time.sleep, args=[600], daemon=True)
THREAD.start()


def begin(value=None):
    return ran(rq.get_current_job().id, value)


def returns(value=None, **more):
    begin([value, more])
    return value


def raises():
    begin(rq.get_current_job().retries_left)
    raise ValueError("no")


def recovers():
    if begin(rq.get_current_job().retries_left) < 3:
        raise ConnectionError("not yet")
    return "at last"


def asks_for_a_retry():
    begin(rq.get_current_job().number_of_retries)
    return rq.Retry(max=2)


def dies(how):
    begin(rq.get_current_job().retries_left)
    os.kill(os.getpid(), signal.SIGKILL) if how == "kill" else os._exit(3)


def exits():
    begin()
    sys.exit(2)


def odd_error(kind):
    begin()
    error = OSError("caf\udce9") if kind == "surrogate" else KeyError("order")
    error.add_note("a note")
    raise error


def overruns(tidying):
    begin()
    try:
        time.sleep(60)
    finally:
        time.sleep(tidying)
        saw(rq.get_current_job().id, "tidied", True)


def cancels_the_alarm():
    begin()
    signal.alarm(0)
    time.sleep(3)


def unpicklable():
    begin()
    return threading.Lock()


async def coroutine():
    begin()
    await asyncio.sleep(0)
    return "awaited"


def looks_around():
    job, client = rq.get_current_job(), rq.get_current_job().connection
    job.meta["step"] = 1
    job.save_meta()
    begin()
    return {
        "own import": os.getpid() == IMPORTED_BY and THREAD.is_alive(),
        "environment": os.environ.get("RQ_JOB_ID"),
        "status": job.get_status(),
        "ttl": client.ttl(job.key),
        "client": [
            type(client).__name__,
            [name for name in vars(client) if callable(getattr(type(client), name, None))],
        ],
        "executions": len(job.get_executions()),
        "started": job.id in [id.partition(":")[0] for id in job.started_job_registry.get_job_ids()],
    }


def draws():
    begin()
    return random.random()


class Report:
    @classmethod
    def handle(cls):
        begin()
        raise ValueError("no")

    def send(self):
        begin()
        raise ValueError("no")


def succeeded(job, connection, result):
    hook(job.id, f"on_success {type(result).__name__} {type(connection).__name__}")


def succeeded_badly(job, connection, result):
    hook(job.id, "on_success")
    raise RuntimeError("in the callback")


def failed(job, connection, kind, error, traceback):
    hook(job.id, f"on_failure {kind.__name__}")


def stopped(job, connection):
    hook(job.id, "on_stopped")
