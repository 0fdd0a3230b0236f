"""The cost of `delay` on a Celery app after `watchbill.install`. RQ's producers need no change."""

import json
import sys

from benchmarks.bench import commands, project, ratio, spread

JOBS = 2000
# Stamping hangs on a signal that the whole process shares, so each side has a process of its own.
PRODUCER = f"""
import sys, time
from celery_site import app
if sys.argv[1] == "watchbill":
    import watchbill
    watchbill.install(app)
task, times = app.tasks["jobs.quick"], []
for _ in range({JOBS}):
    began = time.perf_counter()
    task.delay("j")
    times.append(time.perf_counter() - began)
print(sorted(times)[len(times) // 2] * 1e6)
"""


def run(rounds):
    times, calls = {"stock": [], "watchbill": []}, {}
    with project("celery") as site:
        site.configure()
        for _ in range(rounds * 2 + 1):
            for kind in times:
                before = commands(site.redis)[1]
                times[kind].append(json.loads(site.run(sys.executable, "-c", PRODUCER, kind).stdout))
                calls[kind] = (commands(site.redis)[1] - before) / JOBS
    cost = ratio(times["watchbill"], times["stock"])
    figures = f"stock {spread(times['stock'])}, installed {spread(times['watchbill'])} us: {cost:.2f} times"
    trips = f"{calls['stock']:.2f} and {calls['watchbill']:.2f} commands a job"
    yield "Dispatch", f"{figures}; {trips}; target 1.10", cost <= 1.1 and calls["watchbill"] <= calls["stock"] + 0.001
