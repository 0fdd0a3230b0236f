"""Empty Celery jobs a second, taken from a backlog in RabbitMQ by two processes."""

import tempfile
from pathlib import Path

from support.rabbitmq import RabbitNode
from support.waiting import until

from benchmarks.bench import compared, marks, project, start
from benchmarks.bursts import TURNS

JOBS = 5000  # in one backlog
CASES = [
    ("a classic queue", "classic", ["tiny.empty"]),
    ("a quorum queue", "quorum", ["tiny.empty"]),
    ("a classic queue with two job classes in turn", "classic", ["tiny.empty", "tiny.other"]),
]


def drain(node, kind, queue_type, names, jobs=JOBS):
    """Returns seconds. The backlog is there first, and the jobs that run as the fleet boots are not timed."""
    with node.vhost() as rabbit, project("celery") as site:
        site.run_on(rabbit.url).redis.config_set("appendfsync", "everysec")
        site.celery_conf["task_default_queue"], site.celery_conf["task_default_queue_type"] = "q", queue_type
        site.send_many("tiny.empty", [()] * (jobs // 2))
        until(lambda: rabbit.depth("q") == jobs // 2)
        with site.celery() as app, app.producer_or_acquire() as producer:
            for name in ["tiny.mark", *names * (jobs // len(names)), "tiny.mark"]:
                app.send_task(name, producer=producer)
        until(lambda: rabbit.depth("q") == jobs // 2 + jobs + 2)
        start(site, kind)
        first, last = until(lambda: len(marks(site)) == 2 and marks(site), timeout=300, step=0.2)
        return last - first


def speeds(node, queue_type, names):
    """One round, in jobs a second. The sides take turns, since a machine's speed drifts."""
    turns = [[drain(node, kind, queue_type, names) for kind in ("stock", "watchbill")] for _ in range(TURNS)]
    return [JOBS * TURNS / sum(seconds) for seconds in zip(*turns, strict=True)]


def run(rounds):
    with tempfile.TemporaryDirectory() as folder, RabbitNode(Path(folder)) as node:
        for case, queue_type, names in CASES:
            runs = [speeds(node, queue_type, names) for _ in range(rounds)]
            yield compared(f"Celery on RabbitMQ, {case}", *zip(*runs, strict=True), 1.0)
