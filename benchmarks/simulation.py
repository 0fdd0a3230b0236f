"""Whether `simulate` predicts a real fleet's waits, and how the `wait` strategy compares with Horizon's rule."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from celery import Celery  # noqa: F401 - threads that import it at once can find it half made
from support.bursts import bursty
from support.waiting import until

from benchmarks.bench import project, start
from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.scaling.capacity.comparison import compare, percentile
from watchbill.core.scaling.capacity.traffic import Recipe, Shape, synthetic

PROCESSES = 8
SHAPES = [
    Recipe(Shape.BURST, rate=4, runtime_s=0.5, duration_s=45, factor=4, cv2=0.5),
    Recipe(Shape.RAMP, rate=2, runtime_s=1, duration_s=45, factor=6, cv2=0.5),
    Recipe(Shape.SLOWDOWN, rate=4, runtime_s=0.5, duration_s=45, factor=6, cv2=0.5),
]


def real_p95(framework, jobs):
    with project(framework) as site:
        start(site, "watchbill", processes=PROCESSES, floor=1)
        time.sleep(3)
        app, queue, began, sent = site.celery(), site.queue(), time.monotonic(), {}
        for number, job in enumerate(jobs):
            time.sleep(max(0, began + job.at - time.monotonic()))
            sent[tag := f"j{number}"] = time.time()
            if framework == "celery":
                app.send_task("jobs.sleep", (tag, job.runtime_s), queue="q")
            else:
                queue.enqueue("jobs.sleep", tag, job.runtime_s)
        until(lambda: len(site.events("start", "j")) == len(jobs), timeout=120, step=0.5)
        return percentile(sorted(row["at"] - sent[row["tag"]] for row in site.events("start", "j")), 0.95)


def predictions():
    settings = SupervisorSettings(queues=("q",), max_processes=PROCESSES)
    for recipe in SHAPES:
        jobs = synthetic(recipe, ["q"])
        predicted = compare({"wait": settings}, jobs)[0].wait_p95_s
        with ThreadPoolExecutor(2) as threads:
            celery, rq = threads.map(real_p95, ["celery", "rq"], [jobs, jobs])
        error = max(abs(predicted / real - 1) for real in (celery, rq))
        figures = f"simulated {predicted:.2f} s; Celery {celery:.2f}, RQ {rq:.2f}: off by {error:.0%}; target 25%"
        yield f"p95 wait, {recipe.shape}", figures, error <= 0.25


def against_horizon():
    for queues in (("q",), ("a", "b", "c")):
        settings = SupervisorSettings(queues=queues, max_processes=20)
        pairs = [compare({"wait": settings}, bursty(seed, queues)) for seed in range(10)]
        won = sum(
            ours.wait_p95_s < its.wait_p95_s and ours.process_seconds <= its.process_seconds for ours, its in pairs
        )
        figures = "; ".join(
            f"{side[0].rule} p95 {statistics.median(each.wait_p95_s for each in side):.1f} s "
            f"on {statistics.median(each.process_seconds for each in side):,.0f} process-seconds"
            for side in zip(*pairs, strict=True)
        )
        yield f"Simulated bursts on {len(queues)} queue(s)", f"{figures}; better on both in {won} of 10", won == 10


def run(rounds):
    yield from against_horizon()
    yield from predictions()
