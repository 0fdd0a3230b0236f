"""Cause incidents on real workers, ask for each one's diagnosis, and give the confusion table."""

import os
import random
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from celery import Celery  # noqa: F401 - threads that import it at once can find it half made
from rq import Retry
from support.site import Site, kill_family

from benchmarks.incidents import CAUSES, generate, module
from watchbill.core.diagnosis import diagnose_queue
from watchbill.core.redis_server import RedisServer
from watchbill.core.waits import read_status

SEED = int(os.environ.get("SEED", 1))
BATCHES = 3  # each has every cause once on each framework


def stage(framework, incidents):
    """Run incidents side by side, each on its own queue and supervisor. Returns (incident, diagnosis) pairs."""
    with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder) / "redis") as server:
        site = Site(framework, server, Path(folder))
        site.add_module("staged", module(framework, incidents))
        site.configure("\n".join(incident.config for incident in incidents))
        try:
            site.start()
            with ThreadPoolExecutor(len(incidents)) as threads:
                return list(threads.map(lambda incident: (incident, play(site, incident)), incidents))
        finally:
            for process in site.processes:
                kill_family(process)


def play(site, incident):
    project, queue, began = site.project(), incident.queue, time.monotonic()
    app, target = site.celery(), site.queue(queue)
    for at, job, seconds in incident.events:
        time.sleep(max(0, began + at - time.monotonic()))
        if job == "pause":
            site.spawn("watchbill", "pause", "--queue", queue)
        elif site.framework == "celery":
            app.send_task(f"staged.{job}", (seconds, queue), queue=queue)
        else:
            target.enqueue(f"staged.{job}", seconds, queue, retry=Retry(5, 1), result_ttl=0)
    status = read_status(project)
    return diagnose_queue(project, next(row for row in status.queues if row.queue == queue), status)


def run(rounds):
    rng, table = random.Random(SEED), Counter()
    for _ in range(BATCHES):
        batches = {name: [generate(rng, cause, f"q{n}") for n, cause in enumerate(CAUSES)] for name in ("celery", "rq")}
        with ThreadPoolExecutor(2) as threads:
            for framework, results in zip(batches, threads.map(stage, batches, batches.values()), strict=True):
                for incident, found in results:
                    table[incident.cause, found.cause] += 1
                    if found.cause != incident.cause:
                        yield f"  {incident.cause} on {framework} was called {found.cause}", found.evidence, None
    for cause in CAUSES:
        yield f"  {cause}", ", ".join(f"{n} {named}" for (caused, named), n in table.items() if caused == cause), None
    right = sum(table[cause, cause] for cause in CAUSES)
    yield "Diagnosis", f"{right} of {table.total()} right, seed {SEED}; target 90%", right >= 0.9 * table.total()
