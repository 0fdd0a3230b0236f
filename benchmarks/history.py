"""Searching 100,000 jobs that have really run, the bytes that each takes, and what the history costs in throughput."""

import statistics
import time
from functools import partial

from support.waiting import until
from support.web import serving

from benchmarks.bench import compared, marks, project
from benchmarks.bursts import Side, between_marks, speeds
from benchmarks.failed import slowest_ms, watch_calls

JOBS, STEP, DRAINED = 100_000, 10_000, 700
CASES = [
    ("Celery", "celery", False, DRAINED),
    ("RQ, a fork for each job", "rq", False, 60),
    ("RQ", "rq", True, DRAINED),
]
ORDERS = "def charge(order_id, email, amount, token): pass\n"


def order(number):
    return 10_000_000 + number, f"customer{number}@example.com", 19.99, f"tok_{number}"


def configure(site, reuse, history=""):
    task = "from celery_site import app\napp.task(charge)" if site.framework == "celery" else ""
    site.add_module("orders", ORDERS + task)
    site.configure(history, min_processes=2, max_processes=2, reuse_processes=reuse)


def off_and_on(framework, reuse, jobs, job, rounds):
    send = partial(between_marks, job=job, arguments=order) if job == "orders.charge" else None
    with project(framework) as off, project(framework) as on:
        sides = [Side(site, jobs, rounds, send) for site in (off, on)]
        for site, history in ((off, "[history]\nmax_mb = 0"), (on, "")):
            configure(site, reuse, history)
            site.start()
        return speeds(sides, rounds)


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
    for name, *case in CASES:
        for job in ("tiny.empty", "orders.charge"):
            title, figures, met = compared(f"History on over off, {name}, {job}", *off_and_on(*case, job, rounds), 0.9)
            yield title, figures, met if job == "tiny.empty" else None
    for framework in ("celery", "rq"):
        each, history, backlog, slowest = searching(framework)
        held = 64 * 2**20 / each
        yield f"Bytes a job, {framework}", f"{each:.0f}, so 64 MB holds {held:,.0f}; target {JOBS:,}", held >= JOBS
        figures = f"{history:.0f} ms, and {backlog:.0f} with as many waiting; slowest call {slowest:.1f} ms"
        met = max(history, backlog) < 1000 and slowest < 10
        yield f"The slowest search of {JOBS:,} jobs, {framework}", f"{figures}; targets 1,000 and 10", met
