"""Sends the groups of cases that its arguments name, waits for them, and prints what RQ says of each as JSON."""

import json
import os
import sys
import time
from datetime import timedelta
from functools import partial
from pathlib import Path

import cases
import redis
import rq
from rq import Callback, Retry
from rq.command import send_stop_job_command
from rq.job import Dependency

os.environ["PRODUCING"] = "1"
client = redis.from_url(os.environ["SITE_REDIS_URL"])
if "classes" in sys.argv:
    import classes

    queue = classes.Queue("q", connection=client)
elif "django" in sys.argv:
    import django

    django.setup()
    import django_rq

    queue = django_rq.get_queue("q")
else:
    queue = rq.Queue("q", connection=client)
CALLBACKS = {
    "on_success": Callback(cases.succeeded),
    "on_failure": Callback(cases.failed),
    "on_stopped": Callback(cases.stopped),
}
sent = []


def send(case, func, *args, by=queue.enqueue, **options):
    sent.append(by(func, *args, job_id=case, **{**CALLBACKS, **options}))
    return sent[-1]


def without(case, *fields):
    job = queue.create_job(cases.returns, [case], job_id=case)
    job.save()
    client.hdel(job.key, *fields)
    client.rpush(queue.key, job.id)
    sent.append(job)


def basics():
    first = send("first", cases.returns, "hunter2", password="swordfish", retry=Retry(2))
    send(
        "second", cases.returns, depends_on=None if "classes" in sys.argv else first
    )  # RQ ignores a Queue's prefix there
    send("raises", cases.raises, failure_ttl=900)
    send("recovers", cases.recovers, retry=Retry(3))
    send("scheduled", cases.returns, by=partial(queue.enqueue_in, timedelta(seconds=1)))
    send("looks-around", cases.looks_around, ttl=300)
    without("no-created_at", "created_at")


def endings():
    send("kept-for-ever", cases.returns, result_ttl=-1)
    send("not-kept", cases.returns, result_ttl=0)
    send("coroutine", cases.coroutine)
    send("unpicklable", cases.unpicklable)
    send("exits", cases.exits)
    send("waits-to-retry", cases.raises, retry=Retry(1, interval=1))
    send("callback-raises", cases.returns, on_success=Callback(cases.succeeded_badly))
    send("no-such-function", "cases.absent")
    send("noted", cases.odd_error, "noted")
    send("class-method", cases.Report.handle)
    send("method", cases.Report().send)
    send("after-a-failure", cases.returns, depends_on=Dependency([send("fails", cases.raises)], allow_failure=True))
    send("asks-for-a-retry", cases.asks_for_a_retry) if hasattr(rq.Worker, "handle_job_retry") else None
    send("repeats", cases.returns, repeat=rq.Repeat(2, 0)) if hasattr(rq, "Repeat") else None
    for field in ("origin", "status", "timeout", "description"):
        without(f"no-{field}", field)


def crash():
    send("killed", cases.dies, "kill", retry=Retry(1))


def process_deaths():
    send("killed-once", cases.dies, "kill")
    send("exits-hard", cases.dies, "exit", retry=Retry(3))
    send("handler-raises", cases.raises)
    send("surrogate", cases.odd_error, "surrogate")
    send("tidies-up", cases.overruns, 4, job_timeout=1)
    send("cancels-the-alarm", cases.cancels_the_alarm, job_timeout=1)
    send("draws-1", cases.draws, on_success=None), send("draws-2", cases.draws, on_success=None)
    send("stopped", cases.overruns, 0, retry=Retry(2))
    wait(lambda: '"run", "tag": "stopped"' in Path(os.environ["SITE_JOURNAL"]).read_text())
    send_stop_job_command(client, "stopped")


def turned_away():
    send("disowned", cases.returns)
    send("skipped", cases.returns)


def wait(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, {job.id: client.hget(job.key, "status") for job in sent}
        time.sleep(0.03)


def report(job):
    status, left = client.hmget(job.key, "status", "retries_left")
    kinds = ("started", "finished", "failed", "scheduled", "deferred")
    registries = {kind: client.zrange(getattr(queue, f"{kind}_job_registry").key, 0, -1) for kind in kinds}
    ttl = client.ttl(job.key)
    results = [
        [each.type.name, (each.exc_string or "").strip().rpartition("\n")[2][:34], repr(each.return_value)]
        for each in job.results()
    ]
    return {
        "status": status and status.decode(),
        "retries left": left and int(left),
        "registries": [kind for kind, ids in registries.items() if job.id.encode() in [i.split(b":")[0] for i in ids]],
        "expiry": ttl if ttl < 0 else -(-ttl // 100),
        "results": results
        if not job.id.startswith("draws")
        else len({each.return_value() for each in sent if each.id.startswith("draws")}),
    }


def all_ended():
    with client.pipeline() as pipeline:
        for job in sent:
            pipeline.hget(job.key, "status")
        *statuses, waiting = pipeline.llen(queue.key).execute()
    return not waiting and set(statuses) <= {b"finished", b"failed", b"stopped", b"canceled", None}


for group in sys.argv[1:]:
    if group not in ("classes", "django"):
        globals()[group]()
wait(all_ended)
# The one worker has quite finished with the others once this has run.
last = queue.enqueue("os.getpid", job_id="last")
wait(lambda: last.is_finished)
print(json.dumps({job.id: report(job) for job in sent}))
