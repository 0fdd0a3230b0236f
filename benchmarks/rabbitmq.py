"""Empty Celery jobs a second, taken from a backlog in RabbitMQ by two processes."""

import tempfile
from pathlib import Path

from support.rabbitmq import RabbitNode
from support.waiting import until

from benchmarks.bench import compared, marks, project, start


def drain(node, kind, queue_type, jobs=5000):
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


def run(rounds):
    with tempfile.TemporaryDirectory() as folder, RabbitNode(Path(folder)) as node:
        for queue_type in ("classic", "quorum"):
            runs = [[drain(node, kind, queue_type) for kind in ("stock", "watchbill")] for _ in range(rounds)]
            yield compared(f"Celery on RabbitMQ, a {queue_type} queue", *zip(*runs, strict=True), 1.0)
