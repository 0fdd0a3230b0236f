"""Empty jobs a second, taken from a backlog by two processes, and what each job costs Redis."""

import tempfile
import time
from pathlib import Path

import psutil
from support.rabbitmq import RabbitNode
from support.waiting import until

from benchmarks.bench import commands, marks, project, ratio, spread, start

CASES = [
    ("Celery", "celery", False, 5000, 1.0),
    ("RQ, a fork for each job", "rq", False, 1000, 1.2),
    ("RQ, reuse_processes against SimpleWorker", "rq", True, 3000, 2.0),
]


def drain(framework, kind, reuse, jobs):
    with project(framework) as site:
        key = "q" if framework == "celery" else "rq:queue:q"
        site.send("tiny.mark")
        site.send_many("tiny.empty", [()] * jobs)
        site.send("tiny.mark")
        site.redis.rename(key, "backlog")
        start(site, kind, reuse=reuse)
        time.sleep(1)
        redis = psutil.Process(site.server.process.pid)
        before = *commands(site.redis), sum(redis.cpu_times()[:2])
        site.redis.rename("backlog", key)
        first, last = until(lambda: len(marks(site)) == 2 and marks(site), timeout=300, step=0.2)
        after = *commands(site.redis), sum(redis.cpu_times()[:2])
        return jobs / (last - first), [(end - begin) / jobs for begin, end in zip(before, after, strict=True)]


def drain_rabbitmq(node, kind, queue_type, jobs=5000):
    """The backlog is there before the fleet starts. The first jobs, which run as it boots, are not timed."""
    with node.vhost() as rabbit, project("celery") as site:
        site.run_on(rabbit.url).redis.config_set("appendfsync", "everysec")
        site.celery_conf["task_default_queue"], site.celery_conf["task_default_queue_type"] = "q", queue_type
        site.send_many("tiny.empty", [()] * (jobs // 2))
        until(lambda: rabbit.depth("q") == jobs // 2)
        with site.celery() as app, app.producer_or_acquire() as producer:
            for name in ["tiny.mark", *["tiny.empty"] * jobs, "tiny.mark"]:
                app.send_task(name, producer=producer)
        until(lambda: rabbit.depth("q") == jobs // 2 + jobs + 2)
        start(site, kind)
        first, last = until(lambda: len(marks(site)) == 2 and marks(site), timeout=300, step=0.2)
        return jobs / (last - first)


def compared(name, stock, ours, target):
    figures = f"stock {spread(stock)}, Watchbill {spread(ours)} jobs/s: {ratio(ours, stock):.2f} times"
    return name, f"{figures}; target {target}", ratio(ours, stock) >= target


def run(rounds):
    yield from on_redis(rounds)
    yield from on_rabbitmq(rounds)


def on_rabbitmq(rounds):
    with tempfile.TemporaryDirectory() as folder, RabbitNode(Path(folder)) as node:
        for queue_type in ("classic", "quorum"):
            runs = [[drain_rabbitmq(node, kind, queue_type) for kind in ("stock", "watchbill")] for _ in range(rounds)]
            yield compared(f"Celery on RabbitMQ, a {queue_type} queue", *zip(*runs, strict=True), 1.0)


def on_redis(rounds):
    for name, framework, reuse, jobs, target in CASES:
        runs = [[drain(framework, kind, reuse, jobs) for kind in ("stock", "watchbill")] for _ in range(rounds)]
        stock, ours = ([pair[side][0] for pair in runs] for side in (0, 1))
        yield compared(name, stock, ours, target)
        costs = [f"{calls:.1f} calls, {every:.0f} commands, {cpu * 1000:.2f} ms" for _, (calls, every, cpu) in runs[-1]]
        yield "  Redis for each job", f"stock {costs[0]}; Watchbill {costs[1]}", None
