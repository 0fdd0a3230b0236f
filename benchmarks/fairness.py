"""How long other customers wait behind one customer's 10,000 jobs, and a free job behind 20,000 limited ones."""

import contextlib
import statistics
import tempfile
import time
from pathlib import Path

from support.rabbitmq import RabbitNode
from support.waiting import until

from benchmarks.bench import project, spread

PROCESSES, RUNTIME, BACKLOG, SMALL, LIMITED = 8, 0.5, 10_000, 60, 20_000
REPORTS = """
    import sys, time
    from jobs import note

    def build(customer_id, row, seconds):
        note("start", f"{customer_id} {row}")
        time.sleep(seconds)
        note("end", f"{customer_id} {row}")

    if site := sys.modules.get("celery_site"):
        site.app.task(build)
"""
FAIR = '[jobs."reports.*"]\nfair_by = "{customer_id}"'
LIMIT = '[jobs."reports.*"]\nuses = ["crm"]\n[downstreams.crm]\nconcurrency = 1'


@contextlib.contextmanager
def prepared(framework, node, table):
    with node.vhost() if node else contextlib.nullcontext() as rabbit, project(framework) as site:
        if rabbit:
            site.run_on(rabbit.url)
        site.add_module("reports", REPORTS)
        site.configure(table, min_processes=PROCESSES, max_processes=PROCESSES)
        yield site


def small_customers(framework, node):
    """They begin to send, eight jobs a second, as the last job of the large one is sent."""
    with prepared(framework, node, FAIR) as site:
        site.start()
        for first in range(0, BACKLOG, 500):
            site.send_many("reports.build", [("large", row, RUNTIME) for row in range(first, first + 500)])
        sent, began = {}, time.time()
        for row in range(SMALL):
            time.sleep(max(0, began + row / 8 - time.time()))
            sent[f"small{row % 10} {row}"] = time.time()
            site.send("reports.build", f"small{row % 10}", row, RUNTIME)
        until(lambda: len(site.events("start", "small")) == SMALL, step=0.2)
        ended = time.time()
        waits = [row["at"] - sent[row["tag"]] for row in site.events("start", "small")]
        ends = {row["tag"]: row["at"] for row in site.events("end")}
        spans = (min(ends.get(row["tag"], ended), ended) - max(row["at"], began) for row in site.events("start"))
        return statistics.quantiles(waits, n=20)[18], sum(max(0, span) for span in spans) / PROCESSES / (ended - began)


def free_job(framework, node):
    """All are there when the pool starts its first job, and the time runs from that moment."""
    with prepared(framework, node, LIMIT) as site:
        for first in range(0, LIMITED, 500):
            site.send_many("reports.build", [("large", row, RUNTIME) for row in range(first, first + 500)])
        site.send("quick", "free")
        site.start()
        [free] = until(lambda: site.events("start", "free"), timeout=120, step=0.2)
        return free["at"] - site.events("start")[0]["at"]


def measured(name, framework, node, rounds):
    waits, busy = zip(*[small_customers(framework, node) for _ in range(rounds)], strict=True)
    figures = f"p95 {spread(waits, 2)} s, with the pool {min(busy):.0%} busy; targets 1 s and 90%"
    yield (
        f"Small customers behind {BACKLOG:,} jobs, {name}",
        figures,
        statistics.median(waits) <= 1 and min(busy) >= 0.9,
    )
    seconds = [free_job(framework, node) for _ in range(rounds)]
    figures = f"{spread(seconds, 1)} s; target 20, and 2 to aim for"
    yield f"A free job behind {LIMITED:,} limited ones, {name}", figures, max(seconds) <= 20


def run(rounds):
    yield from measured("Celery", "celery", None, rounds)
    yield from measured("RQ", "rq", None, rounds)
    with tempfile.TemporaryDirectory() as folder, RabbitNode(Path(folder)) as node:
        yield from measured("Celery on RabbitMQ", "celery", node, rounds)
