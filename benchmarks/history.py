"""Searching 100,000 jobs that have really run, the bytes that each takes, and what the history costs in throughput."""

import statistics
import time

from support.waiting import until
from support.web import serving

from benchmarks.bench import marks, project, ratio, spread
from benchmarks.failed import slowest_ms, watch_calls

JOBS, STEP, DRAINED = 100_000, 10_000, 5000
CASES = [
    ("Celery", "celery", False, DRAINED),
    ("RQ, a fork for each job", "rq", False, 1000),
    ("RQ", "rq", True, DRAINED),
]
ORDERS = "def charge(order_id, email, amount, token): pass\n"


def order(number):
    return 10_000_000 + number, f"customer{number}@example.com", 19.99, f"tok_{number}"


def configure(site, reuse, history=""):
    task = "from celery_site import app\napp.task(charge)" if site.framework == "celery" else ""
    site.add_module("orders", ORDERS + task)
    site.configure(history, min_processes=2, max_processes=2, reuse_processes=reuse)


def drain(framework, reuse, jobs, history, job):
    with project(framework) as site:
        configure(site, reuse, history)
        key = "q" if framework == "celery" else "rq:queue:q"
        site.send("tiny.mark")
        site.send_many(job, [order(n) if job == "orders.charge" else () for n in range(jobs)])
        site.send("tiny.mark")
        site.redis.rename(key, "backlog")
        site.start()
        time.sleep(1)
        site.redis.rename("backlog", key)
        first, last = until(lambda: len(marks(site)) == 2 and marks(site), timeout=300, step=0.2)
        return jobs / (last - first)


def timed(web, path, expected):
    began = time.perf_counter()
    page = web.get(path).raise_for_status().text
    assert expected in page, path
    return (time.perf_counter() - began) * 1000


def searching(framework):
    with project(framework) as site:
        configure(site, reuse=True)
        fleet, ids = site.start(), []
        for step in range(JOBS // STEP):
            ids += site.send_many("orders.charge", [order(n) for n in range(step * STEP, (step + 1) * STEP)])
            site.send("tiny.mark")
            until(lambda step=step: len(marks(site)) > step, timeout=300, step=0.2)
        fleet.terminate()
        fleet.wait()
        size = sum(
            site.redis.memory_usage(key, samples=0) for key in site.redis.scan_iter("watchbill:history:*", 10_000)
        )
        asked = {
            f"/search?q={order(0)[0]}": ids[0],
            f"/search?q={order(JOBS // 2)[0]}": ids[JOBS // 2],
            "/search?q=absent": "No job matches",
            "/search?q=charge": "More jobs match",
            "/search?q=42": "customer42@",
            f"/job?id={ids[0]}": "Succeeded",
        }
        with serving(site.project()) as web:
            web.get("/search?q=warm")
            watch_calls(site)
            history = max(statistics.median(timed(web, *each) for _ in range(5)) for each in asked.items())
            slowest = slowest_ms(site)
            site.send_many("orders.charge", [order(n) for n in range(JOBS, 2 * JOBS)])
            site.redis.slowlog_reset()  # the producer's calls are not ours
            backlog = max(statistics.median(timed(web, *each) for _ in range(5)) for each in list(asked.items())[:2])
            return size / JOBS, history, backlog, max(slowest, slowest_ms(site))


def run(rounds):
    for name, framework, reuse, jobs in CASES:
        for job, target in (("tiny.empty", 0.9), ("orders.charge", None)):
            pairs = [
                [drain(framework, reuse, jobs, history, job) for history in ("[history]\nmax_mb = 0", "")]
                for _ in range(rounds)
            ]
            off, on = zip(*pairs, strict=True)
            figures = f"off {spread(off)}, on {spread(on)} jobs/s: {ratio(on, off):.2f} times; target {target}"
            yield f"History's cost, {name}, {job}", figures, target and ratio(on, off) >= target
    for framework in ("celery", "rq"):
        each, history, backlog, slowest = searching(framework)
        held = 64 * 2**20 / each
        yield f"Bytes a job, {framework}", f"{each:.0f}, so 64 MB holds {held:,.0f}; target {JOBS:,}", held >= JOBS
        figures = f"{history:.0f} ms, and {backlog:.0f} with as many waiting; slowest call {slowest:.1f} ms"
        met = max(history, backlog) < 1000 and slowest < 10
        yield f"The slowest search of {JOBS:,} jobs, {framework}", f"{figures}; targets 1,000 and 10", met
