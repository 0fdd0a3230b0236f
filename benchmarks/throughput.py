"""Empty jobs a second, taken from a backlog by two processes, and what each job costs Redis."""

import time

import psutil
from support.waiting import until

from benchmarks.bench import commands, compared, marks, project, start

CELERY_JOBS = 5000
RQ_CASES = [("RQ, a fork for each job", False, 600, 1.5), ("RQ, reuse_processes over SimpleWorker", True, 2500, 3)]
COMMANDS = {"celery": 15, "rq": 50}
DRAMATIQ = """
    import os, dramatiq, tiny
    from dramatiq.brokers.redis import RedisBroker

    dramatiq.set_broker(RedisBroker(url=os.environ["SITE_REDIS_URL"]))
    empty, mark = dramatiq.actor(tiny.empty), dramatiq.actor(tiny.mark)
"""


def timed(site, key, jobs):
    """Let the backlog appear at once. Returns jobs a second, and Redis's calls, commands and seconds for each."""
    time.sleep(1)
    redis = psutil.Process(site.server.process.pid)
    before = *commands(site.redis), sum(redis.cpu_times()[:2])
    site.redis.rename("backlog", key)
    first, last = until(lambda: len(marks(site)) == 2 and marks(site), timeout=300, step=0.2)
    after = *commands(site.redis), sum(redis.cpu_times()[:2])
    return jobs / (last - first), [(end - begin) / jobs for begin, end in zip(before, after, strict=True)]


def drain(framework, kind, reuse, jobs):
    with project(framework) as site:
        key = "q" if framework == "celery" else "rq:queue:q"
        site.send("tiny.mark")
        site.send_many("tiny.empty", [()] * jobs)
        site.send("tiny.mark")
        site.redis.rename(key, "backlog")
        start(site, kind, reuse=reuse)
        return timed(site, key, jobs)


def drain_dramatiq(jobs):
    with project("rq") as site:
        site.add_module("actors", DRAMATIQ)
        send = f"import actors as a; a.mark.send(); [a.empty.send() for _ in range({jobs})]; a.mark.send()"
        site.run("python", "-c", send).check_returncode()
        site.redis.rename("dramatiq:default", "backlog")
        fleet = site.spawn("dramatiq", "actors", "--processes", "2")
        until(lambda: site.log(fleet).count("Worker process is ready") == 2)
        return timed(site, "dramatiq:default", jobs)


def speeds(runs):
    return [speed for speed, _ in runs]


def costs(framework, stock, ours):
    words = [
        f"{calls:.1f} calls, {every:.0f} commands, {cpu * 1000:.2f} ms" for _, (calls, every, cpu) in (stock, ours)
    ]
    figures = f"stock {words[0]}; Watchbill {words[1]}; target {COMMANDS[framework]} commands"
    return "  Redis for each job", figures, ours[1][1] <= COMMANDS[framework]


def run(rounds):
    kinds = ("stock", "solo", "watchbill")
    runs = [
        [*(drain("celery", kind, False, CELERY_JOBS) for kind in kinds), drain_dramatiq(CELERY_JOBS)]
        for _ in range(rounds)
    ]
    stock, solo, ours, dramatiq = zip(*runs, strict=True)
    yield compared("Celery, over prefork", speeds(stock), speeds(ours), 1.0)
    yield compared("Celery, over two solo pools", speeds(solo), speeds(ours), 1.2)
    yield compared("Celery, over Dramatiq with 8 threads in each process", speeds(dramatiq), speeds(ours), 1.0)
    yield costs("celery", stock[-1], ours[-1])
    for name, reuse, jobs, target in RQ_CASES:
        runs = [[drain("rq", kind, reuse, jobs) for kind in ("stock", "watchbill")] for _ in range(rounds)]
        stock, ours = zip(*runs, strict=True)
        yield compared(name, speeds(stock), speeds(ours), target, every_run=True)
        yield costs("rq", stock[-1], ours[-1])
